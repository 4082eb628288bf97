#' Means, shares, tails and inequality
#'
#' `population_statistics()` gives the response's mean, standard deviation and other statistics over
#' the whole target. `treatment_effects()` gives them under each arm, minus those under the first.
#' `statistics()` gives the three parts of a decomposition's gap in each. Limits are longer on the
#' side of a heavy tail.
#'
#' @inheritParams effects.cqr
#' @param object A fit from [cqr()], or for `statistics()` the result of [decompose()].
#' @param below For each of these values, the `"share_below"` or on it, and the `"poverty_gap"`: the
#'   mean distance below it, as a share of it.
#' @param shortfall For each of these levels, the mean beyond that quantile, in the nearer tail.
#' @param inequality Add the `"gini"` coefficient, from 0 to 1, and the `"quintile_ratio"` of the
#'   top fifth's mean to the bottom fifth's.
#' @param of A named list of functions `f(y, rows)`, whose means to add. Each gets responses and a
#'   data frame with as many rows, and must treat each row on its own. After [readRDS()], the frame
#'   has only the formula's variables.
#' @param transform An increasing function to apply to the response first, such as `exp`.
#' @param horizon A cap on the response, after any `transform`.
#' @return A data frame with `statistic`, `at`, `estimate`, `std_error`, `conf_low` and `conf_high`.
#'   Differences also have a `p_value`. It is also a model; see [cqr_estimates].
#' @examplesIf pycqr_available()
#' fit <- cqr(mag ~ stations, data = quakes, target = margins(list(stations = 45)),
#'            method = "linear")
#' population_statistics(fit, below = 4.5, shortfall = 0.9)
#' treatment_effects(cqr(len ~ dose, data = ToothGrowth, method = "linear", treatment = supp))
#' @export
population_statistics <- function(object, below = NULL, shortfall = NULL, inequality = FALSE,
                                  of = NULL, transform = NULL, horizon = NULL, by = NULL,
                                  level = 0.95) {
  by <- pack_by(object, substitute(by), parent.frame())
  ask_statistics(object, "population_statistics", environment(), by = by)
}

#' @rdname population_statistics
#' @export
treatment_effects <- function(object, below = NULL, shortfall = NULL, inequality = FALSE, of = NULL,
                              transform = NULL, horizon = NULL, by = NULL, level = 0.95) {
  by <- pack_by(object, substitute(by), parent.frame())
  ask_statistics(object, "treatment_effects", environment(), by = by)
}

#' @rdname population_statistics
#' @export
statistics <- function(object, below = NULL, shortfall = NULL, inequality = FALSE, of = NULL,
                       transform = NULL, horizon = NULL, level = 0.95) {
  if (!inherits(object, "cqr_decomposition")) {
    abort("statistics() needs the result of decompose(). For a fit, use population_statistics().")
  }
  ask_statistics(object, "statistics", environment())
}

ask_statistics <- function(fit, name, given, ...) {
  transform <- given$transform
  if (is.function(transform)) transform <- as_callback(function(x) given$transform(x$y))
  estimates_table(
    fit, name, below = given$below, shortfall = given$shortfall, inequality = given$inequality,
    of = pack_row_functions(fit, given$of), transform = transform, horizon = given$horizon,
    level = given$level, ...
  )
}

as_callback <- function(answer) {
  function(request) {
    tryCatch(
      list(value = array(as.double(answer(unpack(request))))),
      error = function(error) list(error = conditionMessage(error))
    )
  }
}

pack_row_functions <- function(fit, of) {
  if (!length(of)) {
    return(NULL)
  }
  if (!is.list(of) || !all(vapply(of, is.function, NA), nzchar(names(of) %||% ""))) {
    abort("`of` must be a list that gives each name a function of the response and the rows.")
  }
  frames <- session_frames(fit)
  frames$source <- frame_rows(frames$data, fit$frames$rows)
  if (inherits(fit, "cqr_decomposition")) frames$target <- frames$source
  functions <- lapply(unname(of), function(f) {
    as_callback(function(request) f(request$y, asked_rows(request, frames, fit$spec)))
  })
  list(names = pack_text(names(of)), functions = functions,
       kept = pack_text(names(Filter(length, frames))))
}

# Unlike `[`, this spends no time on making repeated row names unique.
frame_rows <- function(frame, rows) {
  if (length(frame)) {
    structure(lapply(frame, take_rows, rows), class = "data.frame", row.names = seq_along(rows))
  }
}

asked_rows <- function(request, frames, spec) {
  if (is.null(request[["role"]])) {
    rows <- request$rows
    known <- Filter(function(x) all(x$columns %in% names(rows)), spec$variables)
    rows[names(known)] <- lapply(known, restore_variable, rows)
    return(rows)
  }
  rows <- frame_rows(frames[[request$role]], request$at)
  if (!is.null(request$donor)) {
    rows[[spec$treatment]] <- frames$source[[spec$treatment]][request$donor]
  }
  rows
}
