#' Decompose the gap between two groups' quantiles
#'
#' The counterfactual population has the other group's covariates, and the reference group's law
#' of the response given them. Composition is its quantile minus the reference's, and structure is
#' the other group's minus its. A time series is passed on to [stats::decompose()].
#'
#' @inheritParams cqr
#' @param formula The response and the covariates, without the group.
#' @param data The rows of both groups, or a survey design of them.
#' @param model With `TRUE` a saved result keeps its rows, which [statistics()] needs for `below`,
#'   `of`, `transform`, `horizon` and other levels of `shortfall`.
#' @param parm The parts to give limits for, by name or number.
#' @param group The column that tells the two apart, unquoted or by name.
#' @param reference The reference group. By default, the first level.
#' @param survey_weights,cluster,site,period As in [cqr()]. A cluster or a site may have rows in
#'   both groups.
#' @param tau Levels strictly between 0 and 1.
#' @param ... For `decompose()`, other arguments of [cqr()], such as `seed`. Otherwise not used.
#' @param x,object A decomposition. For `print()`, also its summary.
#' @param kind,what The `"parts"` of the gap, each variable's `"contributions"` to the
#'   composition or to the `"structure"`, or the groups' and the counterfactual `"quantiles"`.
#' @param level,conf.level The probability of the limits and bands.
#' @param exponentiate Give `exp()` of the estimates and limits, as for a logged response.
#' @param conf.int Add the limits, and the bands that hold all levels at once.
#' @return An object of class `cqr_decomposition`. It survives [saveRDS()], which by default
#'   writes no rows. `tidy()` gives its tables, [statistics()] splits the gap in means and other
#'   statistics, and [shift_report()] compares the two groups. It is also a model of its parts; see
#'   [cqr_estimates].
#' @examplesIf pycqr_available()
#' gap <- decompose(Ozone ~ Wind, transform(airquality, late = Month > 6), group = late,
#'                  tau = 1:3 / 4, method = "linear")
#' tidy(gap, conf.int = TRUE)
#' plot(gap)
#' @export
decompose <- function(formula, data, group, reference = NULL, tau = 1:9 / 10, ..., subset,
                      method = "net", survey_weights = NULL, cluster = NULL, missing = NULL,
                      site = NULL, period = NULL, model = FALSE) {
  caller <- parent.frame()
  if (base::missing(formula) || stats::is.ts(formula)) {
    call <- sys.call()
    call[[1]] <- quote(stats::decompose)
    return(eval(call, caller))
  }
  formula <- as_formula(formula, caller, "a response, as in y ~ x1 + x2", sides = 2)
  if (base::missing(group)) abort("`group` must name the column that tells the two groups apart.")
  exprs <- list(
    subset = if (!base::missing(subset)) substitute(subset), group = substitute(group),
    survey_weights = substitute(survey_weights), cluster = substitute(cluster),
    site = substitute(site), period = substitute(period)
  )
  if (is.factor(reference)) reference <- as.character(reference)
  options <- list(tau = tau, method = method, reference = reference, ...)
  policy <- missing_policy(NULL, missing, method)
  fit <- fit_formula(formula, data, exprs, caller, options, policy, NULL, isTRUE(model))
  kept <- fit[c("tau", "bytes", "handle", "namespace", "spec", "frames")]
  gap <- structure(kept, class = "cqr_decomposition")
  gap$parts <- estimates_table(gap, "table", level = 0.95)
  gap
}

# Its correlations need the rows, so the table at the usual level is kept from the start.
parts_table <- function(gap, level = 0.95) {
  (if (identical(level, 0.95)) gap$parts) %||% estimates_table(gap, "table", level = level)
}

#' @rdname decompose
#' @export
tidy.cqr_decomposition <- function(x, what = "parts", conf.int = FALSE, conf.level = 0.95, ...,
                                   exponentiate = FALSE) {
  warn_unused(..., .known = from_table_makers)
  level <- conf.level %||% 0.95
  table <- switch(choose_one(what, c("parts", "contributions", "structure", "quantiles"), "what"),
    parts = as.data.frame(parts_table(x, level)),
    contributions = member(x, "contributions", level = level),
    structure = member(x, "contributions", level = level, part = "structure"),
    quantiles = member(x, "quantiles", level = level)
  )
  cbind(tidy_curves(table, conf.int, exponentiate), term = estimate_labels(table))
}

#' @rdname decompose
#' @export
coef.cqr_decomposition <- function(object, ...) {
  stats::coef(parts_table(object), ...)
}

#' @rdname decompose
#' @export
vcov.cqr_decomposition <- function(object, ...) {
  stats::vcov(parts_table(object), ...)
}

#' @rdname decompose
#' @export
nobs.cqr_decomposition <- function(object, ...) {
  stats::nobs(parts_table(object), ...)
}

#' @rdname decompose
#' @export
df.residual.cqr_decomposition <- function(object, ...) {
  stats::df.residual(parts_table(object), ...)
}

#' @rdname decompose
#' @export
glance.cqr_decomposition <- function(x, ...) {
  glance(parts_table(x), ...)
}

#' @rdname decompose
#' @export
as.data.frame.cqr_decomposition <- function(x, ...) {
  as.data.frame(parts_table(x), ...)
}

#' @rdname decompose
#' @export
confint.cqr_decomposition <- function(object, parm = NULL, level = 0.95, ...) {
  stats::confint(parts_table(object, level), parm, ...)
}

#' @rdname decompose
#' @export
plot.cqr_decomposition <- function(x, kind = "parts", level = 0.95, ...) {
  warn_unused(...)
  data <- ask(x, "gap_plot", level = level, kind = kind)
  draw_across_levels(data)
  invisible(data)
}

#' @rdname decompose
#' @export
summary.cqr_decomposition <- function(object, level = 0.95, ...) {
  warn_unused(...)
  tables <- list(
    parts = member(object, "table", level = level),
    contributions = member(object, "contributions", level = level)
  )
  report <- list(confidence = level)
  structure(tables, report = report, fit = object, class = "summary.cqr_decomposition")
}

#' @rdname decompose
#' @export
print.summary.cqr_decomposition <- function(x, ...) {
  writeLines(format(x, ...))
  invisible(x)
}

#' @rdname decompose
#' @export
print.cqr_decomposition <- function(x, ...) {
  print(summary(x), ...)
  invisible(x)
}
