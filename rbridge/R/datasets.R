#' Real data with a source and a target
#'
#' @param name `"births"`, `"concrete"`, `"engel"`, `"flights"`, `"randhie"`, `"wages"` or
#'   `"weather"`.
#' @return A list with the data frames `source` and `target`, a first `formula`, and the data's
#'   `description`, `shift`, `origin`, `licence`, `citation`, `cluster` and `columns`. The target's
#'   response is there only for scoring.
#' @examplesIf pycqr_available()
#' engel <- cqr_data("engel")
#' engel$formula
#' summary(engel$target)
#' @export
cqr_data <- function(name) {
  found <- py("dataset", name = name)
  found$formula <- stats::as.formula(found$formula, parent.frame())
  found$columns <- unlist(found$columns)
  found
}

#' Simulations whose truth is known
#'
#' `cqr_simulate()` draws from one of the paper's designs. `cqr_study()` fits estimators to
#' repeated draws and scores them against the truth.
#'
#' @param design A design's name. A wrong one gives an error that lists them.
#' @param n Labelled source rows.
#' @param seed By default it is drawn from R's generator.
#' @param ... For `cqr_simulate()`, the sizes `n_target`, `n_unlabeled` and `n_test`. For
#'   `cqr_study()`, the arguments of `pycqr.study` in Python, such as `designs`, `sizes`,
#'   `estimators`, `repeats` and `tau`.
#' @param control Options for every fit, from [cqr_control()].
#' @return `cqr_simulate()` gives a list with the data frames `source`, `target`, `unlabeled` and
#'   `test`, a `formula`, and the true functions `ratio(frame)` and `quantile(frame, tau)`.
#'   `cqr_study()` gives a data frame with a row for each design, size, repeat, estimator and level.
#' @examplesIf pycqr_available()
#' draw <- cqr_simulate("univariate_bounded", 200, seed = 1)
#' head(draw$quantile(draw$test, c(0.1, 0.9)))
#' @export
cqr_simulate <- function(design, n, seed = NULL, ...) {
  options <- whole_numbers(list(design = design, n = n, seed = choose_seed(seed), ...))
  draw <- py("simulate", options = options)
  draw$formula <- stats::as.formula(draw$formula, parent.frame())
  c(draw, true_functions(design))
}

true_functions <- function(design) {
  force(design)
  truth <- function(frame, ...) {
    frame <- as.data.frame(frame)
    py("truth", design = design, frame = pack_frame(frame, nrow(frame)), ...)
  }
  list(
    ratio = function(frame) truth(frame),
    quantile = function(frame, tau) {
      found <- truth(frame, tau = tau)
      by_level(found$values, row.names(frame), found$tau)
    }
  )
}

#' @rdname cqr_simulate
#' @export
cqr_study <- function(..., seed = NULL, control = NULL) {
  options <- whole_numbers(list(..., seed = choose_seed(seed)))
  options$control <- pack_control(control)
  as_table(py("study", options = options))
}

# R writes 200 as a double, and Python counts with integers.
whole_numbers <- function(options) {
  is_whole <- function(x) is.double(x) && isTRUE(all(x == round(x) & abs(x) < 2^31))
  lapply(options, function(x) if (is_whole(x)) as.integer(x) else x)
}
