#' Predict conditional quantiles
#'
#' @param object A fit from [cqr()].
#' @param newdata A data frame that holds every variable of the formula's right side. By default,
#'   the source rows.
#' @param type With `stepfun`, `"Qhat"` for quantile functions or `"Fhat"` for distribution
#'   functions. `"fhat"` gives density functions, from the fitted levels. For a linear fit's
#'   confidence limits, `"percentile"` takes them from a bootstrap's draws, and `"direct"` from the
#'   fits at nearby levels.
#' @param interval `"prediction"` adds bounds that hold `level` of the target's responses.
#'   `"confidence"` adds limits for the quantile itself.
#' @param level The probability of an interval.
#' @param na.action What to do with rows of `newdata` that have missing values. By default each
#'   row gets an answer, which is `NA` where the fit has no basis for one.
#' @param stepfun Return a [stepfun()] over the levels for each row.
#' @param tau Levels other than the fitted ones. `method = "paper"` cannot give them.
#' @param se For a linear fit's confidence limits and `se.fit`, as in [summary.cqr()]. Limits are
#'   then those of `predict.rq()`. Without it they keep to `bounds`, and are open where the source
#'   has too few rows.
#' @param se.fit Add the quantiles' standard errors.
#' @param side `"lower"` or `"upper"` gives one bound of a prediction interval; the other is open.
#' @param ... The options of `se`. For `"fhat"`, the kernels' width `h` and adaptivity `alpha`.
#' @return A vector for one level, or a matrix with a column for each. An interval adds the columns
#'   `lower` and `higher`, and calls a single level's column `fit`; confidence limits at several
#'   levels are a list of such matrices. With `se.fit`, a list of that as `fit`, and `se.fit`.
#' @examplesIf pycqr_available()
#' fit <- cqr(dist ~ speed, tau = c(0.25, 0.5, 0.75), data = cars, method = "linear")
#' new <- data.frame(speed = c(10, 20))
#' predict(fit, new)
#' predict(fit, new, interval = "prediction", level = 0.8)
#' predict(fit, new, stepfun = TRUE)[[1]](0.6)
#' @export
predict.cqr <- function(object, newdata = NULL, type = "Qhat",
                        interval = c("none", "prediction", "confidence"), level = 0.95,
                        na.action = stats::na.pass, stepfun = FALSE, tau = NULL, se = NULL, ...,
                        se.fit = FALSE, side = "both") {
  interval <- choose_one(interval, c("none", "prediction", "confidence"), "interval")
  type <- prediction_type(type, interval, stepfun, se.fit)
  has_errors <- se.fit || interval == "confidence"
  is_distribution <- stepfun || type == "fhat"
  if (!has_errors && !is_distribution) refuse_unknown(...)
  is_unused <- c(
    se = !has_errors && !is.null(se), side = interval != "prediction" && !missing(side),
    level = interval == "none" && !missing(level) && missing(se.fit), # ggplot2 always gives both
    na.action = is.null(newdata) && !missing(na.action)
  )
  do.call(warn_unused, as.list(is_unused[is_unused]))
  if (is.null(newdata) && is.null(tau) && interval == "none" && !se.fit && !is_distribution) {
    return(stats::fitted(object))
  }
  rows <- prediction_rows(object, newdata, match.fun(na.action))
  if (is_distribution) {
    return(row_distributions(object, rows, type, tau, ...))
  }
  band <- if (has_errors) {
    se <- errors_for(object, se %||% if (type == "percentile") "boot", ...)
    kind <- if (type != "Qhat") type
    ask(object, "confidence_band", newdata = rows$frame, tau = tau, level = level, se = se,
        kind = kind)
  }
  bounds <- if (interval == "prediction") {
    member(object, "predict_interval", newdata = rows$frame, level = level, side = side)
  }
  found <- band %||% member(object, "predict", newdata = rows$frame, tau = tau)
  fit <- label_predictions(found, rows, interval, bounds)
  if (!se.fit) {
    return(fit)
  }
  errors <- stats::napredict(rows$omitted, by_level(band$errors, rows$labels, band$tau))
  list(fit = fit, se.fit = errors)
}

prediction_type <- function(type, interval, stepfun, se.fit) {
  plain <- c("Qhat", "none", "response")
  type <- choose_one(type, c(plain, "Fhat", "fhat", "percentile", "direct"), "type")
  if (type %in% plain) type <- "Qhat"
  if ((stepfun || type == "fhat") && (interval != "none" || se.fit)) {
    abort("Step functions and densities have no `interval` or `se.fit`.")
  }
  needs <- switch(type,
    Fhat = if (!stepfun) "stepfun = TRUE",
    fhat = if (stepfun) "stepfun = FALSE",
    percentile = ,
    direct = if (interval != "confidence") "interval = 'confidence'"
  )
  if (!is.null(needs)) abort("type = '", type, "' needs ", needs, ".")
  type
}

label_predictions <- function(found, rows, interval, bounds) {
  padded <- function(values) stats::napredict(rows$omitted, values)
  values <- by_level(found$values, rows$labels, found$tau)
  switch(interval,
    none = padded(values),
    prediction = padded(cbind(fit = values, lower = bounds$lower, higher = bounds$upper)),
    confidence = one_or_list(tau = found$tau, lapply(seq_along(found$tau), function(k) {
      table <- cbind(fit = found$values[, k], lower = found$lower[, k], higher = found$upper[, k])
      padded(`rownames<-`(table, rows$labels))
    }))
  )
}

prediction_rows <- function(fit, newdata, na.action) {
  if (is.null(newdata)) {
    rows <- kept_rows(fit)
    frame <- pack_later(fit$spec, c(rows$values, rows$sites), "data")
    return(list(frame = frame, labels = rows$labels, omitted = fit$na.action))
  }
  newdata <- as_data(newdata, "newdata")
  frame <- pack_later(fit$spec, newdata, "newdata")
  labels <- row_labels(newdata, frame$rows)
  if (identical(na.action, stats::na.pass)) {
    return(list(frame = frame, labels = labels))
  }
  values <- read_variables(fit$spec, fit$spec$inputs, newdata, "newdata")
  sites <- among(unlist(fit$spec$columns[c("site", "period")]), names(newdata))
  values[sites] <- lapply(as.list(newdata)[sites], as_variable)
  acted <- na.action(structure(values, class = "data.frame", row.names = labels))
  list(
    frame = pack_later(fit$spec, acted, "newdata"),
    labels = attr(acted, "row.names"),
    omitted = attr(acted, "na.action")
  )
}

#' The conditional distribution function
#'
#' @inheritParams predict.cqr
#' @param newdata A data frame of covariates.
#' @param y One value, a value for each row, or the name of a column of `newdata`.
#' @return For each row, the probability that the response is at most `y`.
#' @examplesIf pycqr_available()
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
