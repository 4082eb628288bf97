#' The density ratio of target to source
#'
#' With a one-sided formula, this estimates the ratio: the first stage of [cqr()] alone. With a
#' fit, it gives the untempered ratio at new rows. Its mean over the source is 1.
#'
#' @inheritParams cqr
#' @param x A one-sided formula, or a fit. For `print()`, an estimated ratio.
#' @param source The source's covariates.
#' @param method `"net"` or `"paper"`.
#' @param object An estimated ratio.
#' @param newdata A data frame of covariates.
#' @param ... `truncate`, `unlabeled`, `seed`, `device`, `n_jobs`, `progress` and `control`,
#'   as in [cqr()].
#' @return From a formula, an object for `predict()`, `weights()` and [shift_report()]. Its
#'   weights are cross-fitted. From a fit, a value for each row of `newdata`.
#' @examplesIf pycqr_available()
#' engel <- cqr_data("engel")
#' ratio <- density_ratio(~income, engel$source, engel$target)
#' head(weights(ratio))
#' predict(ratio, data.frame(income = c(500, 1500)))
#' @export
density_ratio <- function(x, ...) {
  UseMethod("density_ratio")
}

#' @rdname density_ratio
#' @export
density_ratio.formula <- function(x, source, target, ..., method = "net", survey_weights = NULL,
                                  target_weights = NULL, cluster = NULL, missing = NULL,
                                  target_counts = NULL) {
  caller <- parent.frame()
  formula <- as_formula(x, caller, "no response, as in ~ x1 + x2", sides = 1)
  exprs <- as.list(substitute(list(
    survey_weights = survey_weights, target_weights = target_weights, cluster = cluster,
    target_counts = target_counts
  )))[-1]
  if (!is_design(target)) target <- as_data(target, "target")
  options <- list(target = target, method = method, ...)
  policy <- missing_policy(stats::na.exclude, missing %||% "keep", method)
  if (!is_design(source)) source <- as.data.frame(as_data(source, "source"), optional = TRUE)
  fit <- fit_formula(formula, source, exprs, caller, options, policy, NULL, TRUE)
  structure(fit, class = "cqr_ratio")
}

#' @rdname density_ratio
#' @export
density_ratio.cqr <- function(x, newdata, ...) {
  refuse_unknown(...)
  newdata <- as_data(newdata, "newdata")
  known <- per_row(NULL, x$spec$weight_function, newdata, "weights", "newdata")
  if (!is.null(known)) known$column <- x$spec$columns$weights
  frame <- pack_later(x$spec, newdata, "newdata", more = as_column(known))
  stats::setNames(member(x, "density_ratio", newdata = frame), row_labels(newdata, frame$rows))
}

#' @rdname density_ratio
#' @export
predict.cqr_ratio <- function(object, newdata, ...) {
  density_ratio.cqr(object, newdata, ...)
}

#' @rdname density_ratio
#' @export
weights.cqr_ratio <- function(object, ...) {
  weights.cqr(object, ...)
}

#' @rdname density_ratio
#' @export
print.cqr_ratio <- function(x, ...) {
  warn_unused(...)
  cat("Density ratio for ", deparse1(x$formula), "\n", sep = "")
  print(shift_report(x))
  invisible(x)
}
