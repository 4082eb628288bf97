# What a fit says about the target population.

#' Effects and quantiles in the target population
#'
#' `effects()` gives each raw variable's effect on each quantile, averaged over the target, for
#' any method. A number's effect is per unit (per day for dates), and a factor's is a contrast
#' with its first level. `population_quantiles()` gives quantiles of the response over the whole
#' target.
#'
#' @inheritParams summary.cqr
#' @param level The probability of the confidence limits.
#' @param tau Levels. By default, the fitted ones.
#' @param by Groups to answer for, in a leading column: a column of the target, in the formula or
#'   not, or an expression evaluated there. If the target has no rows, it is read in `data`.
#'   A group's own source rows correct the model, and `note` says if it has none.
#' @param band Add `band_low` and `band_high`, which hold all the levels at once.
#' @return A data frame with `tau`, `estimate`, `std_error`, `conf_low` and `conf_high`. Effects
#'   also have `term`, `p_value` and a `note` that says why a standard error is missing.
#'   Population quantiles are also a model; see [cqr_estimates].
#' @examplesIf pycqr_available()
#' fit <- cqr(dist ~ poly(speed, 2), data = cars, method = "linear")
#' effects(fit)
#' population_quantiles(fit, tau = c(0.25, 0.75))
#' @export
effects.cqr <- function(object, tau = NULL, level = 0.95, se = NULL, ..., by = NULL) {
  by <- pack_by(object, substitute(by), parent.frame())
  se <- errors_for(object, se, ...)
  as_table(member(object, "effects", tau = tau, level = level, se = se, by = by))
}

#' @rdname effects.cqr
#' @export
population_quantiles <- function(object, tau = NULL, level = 0.95, by = NULL, band = FALSE) {
  by <- pack_by(object, substitute(by), parent.frame())
  estimates_table(object, "population_quantiles", tau = tau, level = level, by = by, band = band)
}

#' Compare a fit with simpler ones
#'
#' Scores the fit, its unweighted twin, and weighted and unweighted linear fits, at each level.
#'
#' @param object A fit from [cqr()].
#' @param test Labelled target rows. Without them, the score is the cross-fitted loss, weighted
#'   towards the target.
#' @param baseline Who fits the unweighted linear model: `"auto"`, `"exact"` (our solver),
#'   `"quantreg"` or `"statsmodels"`.
#' @param x A comparison.
#' @param ... Passed to the method for data frames.
#' @return A data frame with `model`, `tau`, `loss`, `std_error`, `coverage`, `difference`
#'   (positive when this fit is better) and `difference_std_error`. Its attribute `verdict` says
#'   the result in a sentence.
#' @examplesIf pycqr_available()
#' engel <- cqr_data("engel")
#' fit <- cqr(foodexp ~ income, data = engel$source, target = engel$target, method = "linear")
#' compare(fit, test = engel$target)
#' @export
compare <- function(object, test = NULL, baseline = "auto") {
  test <- pack_later(object$spec, test, "test", response = TRUE)
  found <- ask(object, "compare", test = test, baseline = pack_baseline(baseline))
  classes <- c("cqr_comparison", "cqr_table", "data.frame")
  structure(found$table, verdict = found$verdict, class = classes)
}

pack_baseline <- function(baseline) {
  if (!isTRUE(baseline %in% c("quantreg", "rq"))) {
    return(baseline)
  }
  if (!requireNamespace("quantreg", quietly = TRUE)) {
    abort("This baseline needs install.packages('quantreg').", class = "pycqr_setup_error")
  }
  solve_with_quantreg
}

solve_with_quantreg <- function(x, y, tau) {
  array(quantreg::rq.fit(x, as.vector(y), tau, method = "fn")$coefficients)
}

#' @rdname compare
#' @export
print.cqr_comparison <- function(x, ...) {
  NextMethod()
  writeLines(strwrap(attr(x, "verdict")))
  invisible(x)
}

#' Report on the shift
#'
#' How the target differs from the source, and how far weighting repairs it.
#'
#' @param object The result of [cqr()] or [density_ratio()].
#' @param x A report.
#' @param ... Not used, with a warning.
#' @return A list: the effective sample size `ess`; the `auc` of telling the samples apart; the
#'   share of weights `truncated`; a `balance` table of means; `unsupported`, which marks the
#'   target rows that the source has none like; and the variables that are its `causes`. With a
#'   treatment, `arms` and `arm_balance` compare each arm with the population.
#' @examplesIf pycqr_available()
#' engel <- cqr_data("engel")
#' shift_report(density_ratio(~income, engel$source, engel$target))
#' @export
shift_report <- function(object) {
  found <- ask(object, "shift")
  found$causes <- unlist(found$causes)
  structure(found, class = "cqr_report")
}

#' @rdname shift_report
#' @export
print.cqr_report <- function(x, ...) {
  warn_unused(...)
  writeLines(x$text)
  invisible(x)
}

#' Use labelled target rows
#'
#' `check_fit()` tests the assumption that only the covariates have shifted. `recalibrate()` gives
#' a new fit whose quantiles and intervals follow the labelled rows; its effects still describe
#' the source's model.
#'
#' @param object A fit from [cqr()].
#' @param labelled A random sample of target rows with their responses, or a survey design of them.
#'   A warning says if their covariates are unlike the target's.
#' @param target_weights Their design weights, given as in [cqr()]. By default, the fit's column of
#'   target weights if they have it, or without target rows its column of survey weights.
#' @return `check_fit()` gives a list with `statistic`, `df`, `p_value`, `rejected` (at 5%) and a
#'   `table` of expected and observed coverage. `recalibrate()` gives a fit.
#' @examplesIf pycqr_available()
#' fit <- cqr(mag ~ stations, data = quakes[1:800, ], method = "linear")
#' labelled <- transform(quakes[801:1000, ], mag = mag + 0.3)
#' check_fit(fit, labelled)
#' predict(recalibrate(fit, labelled), data.frame(stations = 30))
#' @export
check_fit <- function(object, labelled, target_weights = NULL) {
  found <- ask_labelled(object, "check", labelled, substitute(target_weights), parent.frame())
  structure(found, class = "cqr_report")
}

ask_labelled <- function(fit, question, labelled, expr, caller) {
  design <- read_design(labelled, "labelled")
  labelled <- as_data(design$data, "labelled")
  value <- evaluate_argument(expr, labelled, caller, caller, "target_weights")
  given <- per_row(expr, value, labelled, "target_weights", "labelled")
  given <- design_weights(design, given, "target_weights")
  packed <- pack_later(fit$spec, labelled, "labelled", response = TRUE, more = as_column(given))
  ask(fit, question, labelled = with_design(packed, design), target_weights = given$column)
}

#' @rdname check_fit
#' @export
recalibrate <- function(object, labelled, target_weights = NULL) {
  held <- ask_labelled(object, "recalibrate", labelled, substitute(target_weights), parent.frame())
  parts <- held_parts(held)
  frames <- session_frames(object)
  frames$labelled <- deep_copy(as_data(read_design(labelled, "labelled")$data, "labelled"))
  assign(parts$handle$token, frames, session$open)
  object[names(parts)] <- parts
  object
}
