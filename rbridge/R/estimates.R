#' Population results as models
#'
#' The tables of [population_quantiles()], [population_statistics()], [quantile_effects()],
#' [treatment_effects()] and [statistics()] are data frames that also answer as a model does. So
#' does the result of [decompose()]. `modelsummary::modelsummary()` tabulates them, and
#' `mice::pool()` pools them over imputations. A table holds none of the fit's rows.
#'
#' @name cqr_estimates
#' @param object,x Such a table.
#' @param parm The estimates to give limits for, by name or number.
#' @param level,conf.level The probability of the limits. They are not symmetric, so it must be the
#'   `level` that the table was made with, which is the default.
#' @param conf.int Add the limits.
#' @param exponentiate Give `exp()` of the estimates and limits, as for a logged response.
#' @param ... Not used.
#' @return Each estimate is named by its labels, as in `"female, share_below 10"`. `tidy()` has that
#'   name as its `term`. `vcov()` is `NA` off the diagonal for a table of over 300 rows, or from a
#'   fit that holds no rows.
#' @examplesIf pycqr_available()
#' fit <- cqr(mag ~ stations, data = quakes, method = "linear")
#' shares <- population_statistics(fit, below = c(4.5, 5))
#' coef(shares)
#' vcov(shares)
#' tidy(shares, conf.int = TRUE)
NULL

estimates_table <- function(.fit, .name, ...) {
  answer <- ask(.fit, "estimates_table", name = .name, options = list(...))
  table <- answer$table
  labels <- estimate_labels(table)
  correlation <- if (!is.null(answer$correlation)) {
    `dimnames<-`(answer$correlation, list(labels, labels))
  }
  model <- c(answer[c("nobs", "df")], list(level = list(...)$level, correlation = correlation))
  structure(table, model = model, class = c("cqr_estimates", "data.frame"))
}

label_columns <- function(table) {
  as.data.frame(table)[seq_len(match("estimate", names(table), 1) - 1)]
}

estimate_labels <- function(table) {
  labels <- label_columns(table)
  if (!length(labels)) abort("This needs a table with labels and an `estimate`.")
  if ("tau" %in% names(labels)) labels$tau <- paste("tau", labels$tau)
  if ("at" %in% names(labels)) {
    labels$statistic <- paste0(labels$statistic, ifelse(is.na(labels$at), "", paste("", labels$at)))
    labels$at <- NULL
  }
  make.unique(do.call(paste, c(unname(lapply(labels, as.character)), sep = ", ")))
}

require_level <- function(table, level) {
  own <- attr(table, "model")$level
  if (!is.null(level) && !isTRUE(all.equal(level, own))) {
    abort("This table has limits at ", own, ". Make it again with level = ", level, ".")
  }
  own
}

#' @rdname cqr_estimates
#' @export
coef.cqr_estimates <- function(object, ...) {
  stats::setNames(object$estimate, estimate_labels(object))
}

#' @rdname cqr_estimates
#' @export
vcov.cqr_estimates <- function(object, ...) {
  labels <- estimate_labels(object)
  known <- attr(object, "model")$correlation
  at <- match(labels, rownames(known))
  correlation <- (known %||% matrix(NA_real_))[at, at, drop = FALSE]
  diag(correlation) <- 1
  `dimnames<-`(correlation * outer(object$std_error, object$std_error), list(labels, labels))
}

#' @rdname cqr_estimates
#' @export
confint.cqr_estimates <- function(object, parm = NULL, level = NULL, ...) {
  warn_unused(...)
  labels <- estimate_labels(object)
  limits <- cbind(object$conf_low, object$conf_high)
  dimnames(limits) <- list(labels, limit_labels(require_level(object, level)))
  limits[choose_terms(parm, labels), , drop = FALSE]
}

#' @rdname cqr_estimates
#' @export
tidy.cqr_estimates <- function(x, conf.int = FALSE, conf.level = NULL, ..., exponentiate = FALSE) {
  warn_unused(..., .known = from_table_makers)
  if (conf.int) require_level(x, conf.level)
  table <- tidy_curves(as.data.frame(x), conf.int, exponentiate)
  names(table)[names(table) == "statistic"] <- "measure" # to broom, a statistic is a test's
  names(table)[names(table) == "term"] <- "contrast"
  cbind(term = estimate_labels(x), table)
}

#' @rdname cqr_estimates
#' @export
glance.cqr_estimates <- function(x, ...) {
  data.frame(nobs = stats::nobs(x), df.residual = stats::df.residual(x))
}

#' @rdname cqr_estimates
#' @export
nobs.cqr_estimates <- function(object, ...) {
  attr(object, "model")$nobs
}

#' @rdname cqr_estimates
#' @export
df.residual.cqr_estimates <- function(object, ...) {
  attr(object, "model")$df
}

#' @rdname cqr_estimates
#' @export
as.data.frame.cqr_estimates <- function(x, ...) {
  as.data.frame(structure(x, model = NULL, class = "data.frame"), ...)
}
