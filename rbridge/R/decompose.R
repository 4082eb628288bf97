#' Decompose the gap between two groups' quantiles
#'
#' The counterfactual population has the other group's covariates, and the reference group's law
#' of the response given them. Composition is its quantile minus the reference's, and structure is
#' the other group's minus its. A time series is passed on to [stats::decompose()].
#'
#' @inheritParams cqr
#' @param formula The response and the covariates, without the group.
#' @param data The rows of both groups.
#' @param group The column that tells the two apart, unquoted or by name.
#' @param reference The reference group. By default, the first level.
#' @param survey_weights,cluster,site,period As in [cqr()]. A cluster or a site may have rows in
#'   both groups.
#' @param tau Levels strictly between 0 and 1.
#' @param ... For `decompose()`, other arguments of [cqr()], such as `seed`. Otherwise not used.
#' @param x,object A decomposition. For `print()`, also its summary.
#' @param kind,what The `"parts"` of the gap, each variable's `"contributions"` to the
#'   composition, or the groups' and the counterfactual `"quantiles"`.
#' @param level,conf.level The probability of the limits and bands.
#' @param conf.int Add the limits, and the bands that hold all levels at once.
#' @return An object of class `cqr_decomposition`. It holds no rows, and survives [saveRDS()].
#'   `tidy()` gives its tables, and [shift_report()] compares the two groups.
#' @examplesIf pycqr_available()
#' gap <- decompose(Ozone ~ Wind, transform(airquality, late = Month > 6), group = late,
#'                  tau = 1:3 / 4, method = "linear")
#' tidy(gap, conf.int = TRUE)
#' plot(gap)
#' @export
decompose <- function(formula, data, group, reference = NULL, tau = 1:9 / 10, ..., subset,
                      method = "net", survey_weights = NULL, cluster = NULL, missing = NULL,
                      site = NULL, period = NULL) {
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
  fit <- fit_formula(formula, data, exprs, caller, options, policy, NULL, FALSE)
  structure(fit[c("tau", "bytes", "handle", "namespace", "spec")], class = "cqr_decomposition")
}

#' @rdname decompose
#' @export
tidy.cqr_decomposition <- function(x, what = "parts", conf.int = FALSE, conf.level = 0.95, ...) {
  warn_unused(..., .known = from_table_makers)
  what <- choose_one(what, c("parts", "contributions", "quantiles"), "what")
  name <- if (what == "parts") "table" else what
  tidy_curves(ask(x, "decomposed", name = name, level = conf.level), conf.int)
}

#' @rdname decompose
#' @export
plot.cqr_decomposition <- function(x, kind = "parts", level = 0.95, ...) {
  warn_unused(...)
  data <- ask(x, "decomposed", name = "plot", level = level, kind = kind)
  draw_across_levels(data)
  invisible(data)
}

#' @rdname decompose
#' @export
summary.cqr_decomposition <- function(object, level = 0.95, ...) {
  warn_unused(...)
  tables <- list(
    parts = ask(object, "decomposed", name = "table", level = level),
    contributions = ask(object, "decomposed", name = "contributions", level = level)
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
