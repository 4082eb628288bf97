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
#' @param exponentiate Give `exp()` of the estimates and limits, as for a logged response.
#' @param what The table: `"coefficients"`, or that of [population_quantiles()] (`"population"`),
#'   [population_statistics()] (`"statistics"`), `"quantile_effects"`, `"treatment_effects"` or
#'   `"effects"`.
#' @param by Groups for all but the first, as in [population_quantiles()].
#' @param data The source's own rows, to add columns to. By default, the model frame.
#' @param newdata Other rows to add predictions to.
#' @param interval `"confidence"` or `"prediction"` adds `.lower` and `.upper`.
#' @param ... For `tidy()`, the options of `se.type`. For `augment()`, those of [predict.cqr()].
#' @return A data frame. `tidy()` has a row for each term and level. Several levels are also named
#'   in `component`, by which `mice::pool()` keeps them apart. `glance()` has a row for each `tau`,
#'   with the held-out check `loss`, `pseudo.r.squared` and `coverage`, and the effective sample
#'   size `ess`. `augment()` repeats each row for each level,
#'   and adds `.tau`, `.fitted` and, for the source rows, `.resid`.
#' @examplesIf pycqr_available()
#' fit <- cqr(dist ~ speed, tau = c(0.25, 0.75), data = cars, method = "linear")
#' tidy(fit, conf.int = TRUE)
#' glance(fit)
#' head(augment(fit))
#' @export
tidy.cqr <- function(x, conf.int = FALSE, conf.level = 0.95, se.type = NULL, ...,
                     exponentiate = FALSE, what = "coefficients", by = NULL) {
  tables <- c("population", "statistics", "quantile_effects", "treatment_effects", "effects")
  what <- choose_one(what, c("coefficients", tables), "what")
  by <- pack_by(x, substitute(by), parent.frame())
  if (what != "coefficients") {
    if (exponentiate || !is.null(se.type)) abort("`exponentiate` and `se.type` need coefficients.")
    warn_unused(..., .known = from_table_makers)
    return(tidy_population(x, what, by, conf.int, conf.level))
  }
  if (!is.null(by)) abort("Coefficients have no groups. With `by`, choose `what`.")
  is_option <- (...names() %||% character(...length())) %in% unlist(error_options)
  do.call(warn_unused, c(list(...)[!is_option], list(.known = from_table_makers)))
  se <- do.call(errors_for, c(list(x, se.type, .limits = TRUE), list(...)[is_option]))
  table <- ask(x, "estimates", options = list(level = conf.level %||% 0.95, se = se))
  names(table) <- chartr("_", ".", names(table))
  scaled <- c("estimate", "conf.low", "conf.high")
  if (exponentiate) table[scaled] <- exp(table[scaled])
  if (length(x$tau) > 1) table$component <- tau_labels(x$tau)[match(table$tau, x$tau)]
  columns <- c("term", "estimate", if (!is_rank(se)) c("std.error", "statistic", "p.value"),
               if (conf.int || is_rank(se)) c("conf.low", "conf.high"), "tau", "component")
  `row.names<-`(table[order(table$tau), among(columns, names(table))], NULL)
}

# mice and modelsummary pass these to every model.
from_table_makers <- c("effects", "parametric")

#' @rdname tidy.cqr
#' @export
glance.cqr <- function(x, ...) {
  warn_unused(..., .known = from_table_makers)
  table <- ask(x, "glance")
  names(table)[names(table) == "pseudo_r2"] <- "pseudo.r.squared"
  table
}

# modelsummary asks here first, and takes one row for a fit. So several taus' statistics have the
# tau in their names.
#' @exportS3Method performance::model_performance
model_performance.cqr <- function(model, ...) { # nolint: object_name_linter.
  table <- glance.cqr(model)
  if (nrow(table) == 1) {
    return(table[names(table) != "tau"]) # which modelsummary would rename "estimate" here
  }
  statistics <- table[c("pseudo.r.squared", "loss", "coverage")]
  labels <- paste0(rep(names(statistics), each = nrow(table)), " (", tau_labels(table$tau), ")")
  cbind(list2DF(stats::setNames(as.list(unlist(statistics)), labels)), table[1, c("nobs", "ess")])
}

# modelsummary rounds only the statistics that it knows.
#' @exportS3Method modelsummary::glance_custom
glance_custom.cqr <- function(x, ...) { # nolint: object_name_linter.
  table <- model_performance.cqr(x)
  unknown <- table[setdiff(names(table), c("pseudo.r.squared", "nobs", "ess"))]
  tau <- if (length(x$tau) == 1) x$tau
  list2DF(c(tau = tau, lapply(unknown, format, digits = 3), ess = sprintf("%.0f", table$ess)))
}

#' @rdname tidy.cqr
#' @export
augment.cqr <- function(x, newdata = NULL, ..., data = NULL, interval = "none") {
  interval <- choose_one(interval, c("none", "prediction", "confidence"), "interval")
  reshaping <- among(...names(), c("tau", "stepfun", "se.fit", "na.action"))
  if (length(reshaping)) abort("augment() does not take `", reshaping[1], "`. Use predict().")
  if (!is.null(newdata) && !is.null(data)) warn_unused(data = data)
  rows <- as.data.frame(newdata %||% own_rows(x, data))
  long <- rows[rep(seq_len(nrow(rows)), each = length(x$tau)), , drop = FALSE]
  long <- structure(long, row.names = seq_len(nrow(long)), terms = NULL, na.action = NULL)
  long$.tau <- rep(x$tau, nrow(rows))
  # A frame that still has the omitted rows gets NA in them.
  is_padded <- nrow(rows) > length(x$rows$labels)
  x$na.action <- if (is_padded && length(x$na.action)) `class<-`(x$na.action, "exclude")
  if (is.null(newdata)) long$.resid <- as.vector(t(stats::residuals(x)))
  found <- stats::predict(x, newdata, interval = interval, ...)
  columns <- switch(interval,
    none = list(found),
    prediction = lapply(list(seq_along(x$tau), "lower", "higher"), function(k) {
      found[, rep_len(k, length(x$tau))]
    }),
    confidence = lapply(1:3, function(k) {
      do.call(cbind, lapply(if (is.list(found)) found else list(found), function(x) x[, k]))
    })
  )
  long[c(".fitted", ".lower", ".upper")[seq_along(columns)]] <-
    lapply(columns, function(x) as.vector(t(x)))
  long
}

own_rows <- function(fit, data) {
  count <- length(kept_rows(fit)$labels)
  if (!is.null(data) && !NROW(data) %in% (count + c(0, length(fit$na.action)))) {
    abort("`data` must hold the ", count, " rows of the fit. Give other rows as `newdata`.")
  }
  data %||% stats::model.frame(fit)
}

#' Tidy any other table
#'
#' The tables of `effects()`, [sites()], [compare()], [cqr_study()], [shift_report()] and
#' [check_fit()], as plain data frames with broom's names, such as `std.error` and `conf.low`.
#'
#' @param x Such a table or report. For the result of [density_ratio()], it is the balance.
#' @param ... Not used.
#' @return A data frame.
#' @examplesIf pycqr_available()
#' tidy(effects(cqr(dist ~ speed, data = cars, method = "linear")))
#' @export
tidy.cqr_table <- function(x, ...) {
  list2DF(stats::setNames(as.list(x)[seq_along(x)], ifelse(
    grepl("^(std_error|p_value)$|_(low|high|std_error|before|after)$", names(x)),
    chartr("_", ".", names(x)), names(x)
  )))
}

#' @rdname tidy.cqr_table
#' @export
tidy.cqr_report <- function(x, ...) {
  tidy.cqr_table(x[["table"]] %||% x$balance)
}

#' @rdname tidy.cqr_table
#' @export
tidy.cqr_ratio <- function(x, ...) {
  tidy(shift_report(x))
}

as_table <- function(table) {
  structure(table, class = c("cqr_table", "data.frame"))
}
