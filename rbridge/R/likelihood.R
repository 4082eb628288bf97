#' The likelihood of a linear fit
#'
#' The asymmetric Laplace likelihood, as in 'quantreg', with a value for each level. Known
#' `weights` shape the fit but do not enter the sum. Design weights and estimated weights enter it
#' with mean 1. With `extractAIC()`, [step()] chooses the terms of a fit at one level.
#'
#' @param object,fit A linear fit from [cqr()].
#' @param k The penalty for each coefficient. Below zero it means `log(n)`, as does 0 in `AIC()`.
#' @param scale Must be 0: the scale is always estimated.
#' @param ... For `AIC()`, more fits, which gives a table. Otherwise not used, with a warning.
#' @return As for [lm()].
#' @examplesIf pycqr_available()
#' fit <- cqr(stack.loss ~ ., data = stackloss, method = "linear")
#' AIC(fit)
#' step(fit, trace = 0)
#' @export
logLik.cqr <- function(object, ...) {
  warn_unused(...)
  if (object$method != "linear") {
    abort("A network has no likelihood. Use compare() or glance() for its held-out loss.")
  }
  df <- NROW(coefficient_values(object))
  rows <- object$nobs
  structure(objective(object)$likelihood, n = rows, df = df, nobs = rows, class = "logLik")
}

objective <- function(fit) {
  kept_rows(fit)
  ask(fit, "objective")
}

#' @rdname logLik.cqr
#' @export
AIC.cqr <- function(object, ..., k = 2) {
  if (k <= 0) k <- log(object$nobs)
  if (...length()) {
    lapply(list(object, ...), require_one_level, "A table of AIC")
    return(NextMethod(k = k))
  }
  likelihood <- stats::logLik(object)
  structure(stats::AIC(likelihood, k = k), edf = attr(likelihood, "df"))
}

#' @rdname logLik.cqr
#' @export
extractAIC.cqr <- function(fit, scale = 0, k = 2, ...) {
  # step() hands on its own arguments.
  warn_unused(..., .known = "trace")
  require_one_level(fit, "extractAIC()")
  if (scale != 0) abort("`scale` must be 0: a quantile regression has no known error variance.")
  likelihood <- stats::logLik(fit)
  c(attr(likelihood, "df"), stats::AIC(likelihood, k = if (k < 0) log(fit$nobs) else k))
}

require_one_level <- function(fit, what) {
  if (length(fit$tau) > 1) abort(what, " needs a fit at one level. Refit with a single `tau`.")
}
