#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment

#' Tidy a fit
#'
#' With these, `modelsummary::modelsummary()` tabulates fits. For a fit at several levels, give it
#' `shape = term ~ model + tau`.
#'
#' @param x A fit from [cqr()].
#' @param conf.int Add confidence limits.
#' @param conf.level Their probability.
#' @param se.type As `se` in [summary.cqr()].
#' @param newdata Rows to add predictions to. By default, the source rows.
#' @param ... Not used.
#' @return A data frame. `tidy()` has a row for each term and level. `glance()` has one row, with
#'   the held-out check `loss` and `pseudo.r.squared` averaged over the levels, a single level's
#'   `coverage`, and the effective sample size `ess`. `augment()` repeats each row for each level,
#'   and adds `.tau`, `.fitted` and, for the source rows, `.resid`.
#' @examples
#' fit <- cqr(dist ~ speed, tau = c(0.25, 0.75), data = cars, method = "linear")
#' tidy(fit, conf.int = TRUE)
#' glance(fit)
#' head(augment(fit))
#' @export
tidy.cqr <- function(x, conf.int = FALSE, conf.level = 0.95, se.type = NULL, ...) {
  options <- list(level = conf.level %||% 0.95, se = errors_for(x, se.type))
  table <- ask(x, "estimates", options = options)
  names(table) <- chartr("_", ".", names(table))
  columns <- c("term", "estimate", "std.error", "statistic", "p.value",
               if (conf.int) c("conf.low", "conf.high"), "tau")
  `row.names<-`(table[order(table$tau), columns], NULL)
}

#' @rdname tidy.cqr
#' @export
glance.cqr <- function(x, ...) {
  table <- ask(x, "glance")
  names(table)[names(table) == "pseudo_r2"] <- "pseudo.r.squared"
  table
}

#' @rdname tidy.cqr
#' @export
augment.cqr <- function(x, newdata = NULL, ...) {
  rows <- if (is.null(newdata)) stats::model.frame(x) else as.data.frame(newdata)
  long <- rows[rep(seq_len(nrow(rows)), each = length(x$tau)), , drop = FALSE]
  long <- structure(long, row.names = seq_len(nrow(long)), terms = NULL, na.action = NULL)
  long$.tau <- rep(x$tau, nrow(rows))
  if (is.null(newdata)) long$.resid <- as.vector(t(residual_values(x)))
  fitted <- if (is.null(newdata)) fitted_values(x) else stats::predict(x, newdata)
  long$.fitted <- as.vector(t(fitted))
  long
}
