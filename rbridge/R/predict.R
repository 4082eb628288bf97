#' Predict conditional quantiles
#'
#' @param object A fit from [cqr()].
#' @param newdata A data frame that holds every variable of the formula's right side. By default,
#'   the source rows.
#' @param type With `stepfun`, `"Qhat"` for quantile functions or `"Fhat"` for distribution
#'   functions.
#' @param interval `"prediction"` adds bounds that hold `level` of the target's responses.
#'   `"confidence"` adds limits for the quantile itself, for a linear fit at one level.
#' @param level The probability of an interval.
#' @param na.action What to do with rows of `newdata` that have missing values. By default each
#'   row gets an answer, which is `NA` where the fit has no basis for one.
#' @param stepfun Return a [stepfun()] over the levels for each row.
#' @param tau Levels other than the fitted ones. `method = "paper"` cannot give them.
#' @param se For `interval = "confidence"`, as in [summary.cqr()].
#' @param ... Not used.
#' @return A vector for one level, or a matrix with a column for each. An interval adds the columns
#'   `lower` and `higher`, and calls a single level's column `fit`.
#' @examples
#' fit <- cqr(dist ~ speed, tau = c(0.25, 0.5, 0.75), data = cars, method = "linear")
#' new <- data.frame(speed = c(10, 20))
#' predict(fit, new)
#' predict(fit, new, interval = "prediction", level = 0.8)
#' predict(fit, new, stepfun = TRUE)[[1]](0.6)
#' @export
predict.cqr <- function(object, newdata = NULL, type = "Qhat",
                        interval = c("none", "prediction", "confidence"), level = 0.95,
                        na.action = stats::na.pass, stepfun = FALSE, tau = NULL, se = NULL, ...) {
  interval <- choose_one(interval, c("none", "prediction", "confidence"), "interval")
  refuse_unknown(...)
  if (is.null(newdata) && is.null(tau) && interval == "none" && !stepfun) {
    return(stats::fitted(object))
  }
  rows <- prediction_rows(object, newdata, match.fun(na.action))
  found <- member(object, "predict", newdata = rows$frame, tau = tau)
  if (stepfun) {
    return(step_functions(found, rows$labels, choose_one(type, c("Qhat", "Fhat"), "type")))
  }
  values <- by_level(found$values, rows$labels, found$tau)
  if (interval != "none") {
    ends <- interval_ends(object, rows$frame, interval, level, se, tau)
    values <- cbind(fit = values, lower = ends[, 1], higher = ends[, 2])
  }
  stats::napredict(rows$omitted, values)
}

prediction_rows <- function(fit, newdata, na.action) {
  if (is.null(newdata)) {
    rows <- kept_rows(fit)
    frame <- pack_later(fit$spec, rows$values, "data")
    return(list(frame = frame, labels = rows$labels, omitted = fit$na.action))
  }
  newdata <- as_data(newdata, "newdata")
  frame <- pack_later(fit$spec, newdata, "newdata")
  labels <- row_labels(newdata, frame$rows)
  if (identical(na.action, stats::na.pass)) {
    return(list(frame = frame, labels = labels))
  }
  values <- read_variables(fit$spec, fit$spec$inputs, newdata, "newdata")
  acted <- na.action(structure(values, class = "data.frame", row.names = labels))
  list(
    frame = pack_later(fit$spec, acted, "newdata"),
    labels = attr(acted, "row.names"),
    omitted = attr(acted, "na.action")
  )
}

interval_ends <- function(fit, frame, interval, level, se, tau) {
  if (interval == "prediction") {
    ends <- member(fit, "predict_interval", newdata = frame, level = level)
    return(cbind(ends$lower, ends$upper))
  }
  if (!is.null(tau)) abort("interval = 'confidence' is for the fitted level. Leave `tau` out.")
  ask(fit, "confidence_band", newdata = frame, level = level, se = se)
}

step_functions <- function(found, labels, type) {
  tau <- found$tau
  if (length(tau) < 2) abort("`stepfun` needs several levels. Fit or predict with more in `tau`.")
  steps <- lapply(seq_along(labels), function(row) {
    values <- found$values[row, ]
    if (anyNA(values)) {
      NULL
    } else if (type == "Qhat") {
      stats::stepfun(tau, c(values[1], values))
    } else {
      stats::stepfun(sort(values), c(0, tau), ties = max)
    }
  })
  if (length(steps) == 1) steps[[1]] else stats::setNames(steps, labels)
}

choose_one <- function(value, choices, name) {
  tryCatch(match.arg(value, choices), error = function(error) {
    abort("`", name, "` must be one of ", toString(sQuote(choices, FALSE)), ".")
  })
}

refuse_unknown <- function(...) {
  if (...length()) abort("There is no argument '", (...names() %||% "(unnamed)")[1], "'.")
}

#' The conditional distribution function
#'
#' @inheritParams predict.cqr
#' @param newdata A data frame of covariates.
#' @param y One value, a value for each row, or the name of a column of `newdata`.
#' @return For each row, the probability that the response is at most `y`.
#' @examples
#' fit <- cqr(dist ~ speed, data = cars, method = "linear")
#' cdf(fit, data.frame(speed = c(10, 20)), y = 40)
#' @export
cdf <- function(object, newdata, y) {
  newdata <- as_data(newdata, "newdata")
  if (is.numeric(y) && length(y) == 1) {
    frame <- pack_later(object$spec, newdata, "newdata")
  } else {
    given <- per_row(NULL, y, newdata, "y", "newdata")
    y <- given$column
    frame <- pack_later(object$spec, newdata, "newdata", more = as_column(given))
  }
  stats::setNames(member(object, "cdf", newdata = frame, y = y), row_labels(newdata, frame$rows))
}
