# Published margins, other targets, subgroups and treatments.

#' A target known from a published table
#'
#' Pass the result as `target` to [cqr()] or [retarget()]. The source is raked to these margins,
#' and is taken to be like the target in all else.
#'
#' @param table A list named by some variables of the formula. A number has its mean, as `27.5`,
#'   or `c(mean = 41.2, sd = 12)`. A factor has a share or a count for each level, as
#'   `c(f = 0.52, m = 0.48)` or a one-way [table()].
#' @param n The size of the sample behind the table, which standard errors allow for. `NULL` means
#'   that the table is exact.
#' @return An object of class `cqr_margins`.
#' @examplesIf pycqr_available()
#' cars_sold <- margins(list(wt = 3, cyl = c(`4` = 0.5, `6` = 0.3, `8` = 0.2)), n = 400)
#' fit <- cqr(mpg ~ wt + factor(cyl), data = mtcars, target = cars_sold, method = "linear")
#' population_quantiles(fit)
#' @export
margins <- function(table, n = NULL) {
  table <- as.list(table)
  if (!length(table) || !all(nzchar(names(table) %||% "")) || anyDuplicated(names(table))) {
    abort("`table` must be a list that names each variable once, with its mean or its shares.")
  }
  structure(list(table = Map(as_margin, table, names(table)), n = n), class = "cqr_margins")
}

as_margin <- function(entry, name) {
  values <- if (is.list(entry)) unlist(entry) else c(entry)
  is_named <- all(nzchar(names(values) %||% ""))
  if (!is.numeric(values) || !length(values) || (length(values) > 1 && !is_named)) {
    abort("The margin of '", name, "' must be a mean, or numbers named `mean`, `sd` or by level.")
  }
  values
}

is_margins <- function(x) {
  inherits(x, "cqr_margins")
}

# The target needs no treatment, but the formula reads one. Python sets its values aside.
pack_target <- function(spec, target, aimed = list(), role = "target") {
  if (is_margins(target)) {
    entries <- lapply(unname(target$table), function(x) {
      list(levels = pack_text(names(x)), values = as.list(as.double(x)))
    })
    names <- pack_text(names(target$table))
    return(list(pycqr_margins = list(names = names, entries = entries, n = target$n)))
  }
  if (!is.null(target) && !is.null(spec$treatment)) {
    target <- as_data(target, role)
    target[[spec$treatment]] <- rep(NA, NROW(target[[1]]))
  }
  more <- do.call(c, unname(lapply(aimed, as_column)))
  if (!is.null(aimed$target_counts)) { # any label may mark a row of totals
    others <- setdiff(names(target), c(names(spec$variables), names(more)))
    more <- c(more, Filter(function(x) is.character(x) || is.factor(x), as.list(target)[others]))
  }
  pack_later(spec, target, role, more = more)
}

# The name of a column, given bare, quoted or in a variable.
column_name <- function(expr, data, caller, name) {
  if (is.null(expr)) {
    return(NULL)
  }
  is_bare <- is.symbol(expr) && (deparse1(expr) %in% names(data) || !has_value(expr, caller))
  column <- if (is_bare) deparse1(expr) else evaluate_argument(expr, data, caller, caller, name)
  if (!is.null(column)) {
    if (!is.character(column) || length(column) != 1) abort("`", name, "` must name a column.")
    require_column(column, data, "data")
  }
  column
}

# A column may be named like a function, such as `t` or `rank`.
has_value <- function(name, caller) {
  exists(deparse1(name), caller) && !is.function(get(deparse1(name), caller))
}

with_term <- function(formula, name) {
  if (!is.null(name) && !name %in% all.vars(without_offsets(formula))) {
    formula[[3]] <- call("+", formula[[3]], as.name(name))
  }
  formula
}

# The frames in which `by` is evaluated stay in the session, so that saveRDS() writes no column
# from outside the formula. The fit keeps the `rows` of the source that Python was sent.
record_frames <- function(handle, data, rows, target) {
  has_target <- !is.null(target) && !is_margins(target)
  assign(handle$token, list(data = data, target = if (has_target) deep_copy(target)), session$open)
  list(rows = rows, has_target = has_target, is_aimed = !is.null(target))
}

session_frames <- function(fit) {
  live(fit)
  session$open[[fit$handle$token]]
}

# `by` as one named column, with a value for each row that Python was sent of the population.
pack_by <- function(fit, expr, caller) {
  role <- if (isTRUE(fit$frames$has_target)) "target" else "data"
  frame <- session_frames(fit)[[role]]
  is_name <- is.symbol(expr) && !deparse1(expr) %in% names(frame) && !has_value(expr, caller)
  value <- if (is_name) deparse1(expr) else evaluate_argument(expr, frame, caller, caller, "by")
  if (is.null(value) || (is.null(frame) && is.character(value) && length(value) == 1)) {
    return(value)
  }
  given <- per_row(expr, value, frame, "by", role)
  if (role == "data" && length(frame)) require_length(list(by = given), NROW(frame[[1]]))
  values <- take_rows(given$values, if (role == "data") fit$frames$rows)
  name <- given$reserved %||% "group"
  packed <- pack_column(values, name)
  is_column <- role == "target" && identical(given$column, name)
  in_source <- if (is_column) session_frames(fit)$data[[name]]
  if (is.null(in_source)) {
    return(packed)
  }
  in_source <- take_rows(as_variable(in_source), fit$frames$rows)
  list(pycqr_shared = list(population = packed, source = pack_column(in_source, name)))
}

pack_column <- function(values, name) {
  list(pycqr_column = pack_frame(stats::setNames(list(values), name), length(values)))
}

#' The same source, for another target
#'
#' Gives the fit for that target, and keeps what it can of the training.
#'
#' @inheritParams cqr
#' @param object A fit from [cqr()] that holds its rows.
#' @param target_weights The design weights of the target's rows, as in [cqr()].
#' @param weights `"pretrain"` or `"none"`. By default, as in the fit.
#' @return A fit.
#' @examplesIf pycqr_available()
#' fit <- cqr(mag ~ stations, data = quakes, method = "linear")
#' population_quantiles(retarget(fit, margins(list(stations = 45))))
#' @export
retarget <- function(object, target, target_weights = NULL, target_counts = NULL, weights = NULL) {
  caller <- parent.frame()
  design <- read_design(target, "target")
  target <- as_data(design$data, "target")
  exprs <- list(target_weights = substitute(target_weights),
                target_counts = substitute(target_counts))
  aimed <- Map(function(expr, name) {
    per_row(expr, evaluate_argument(expr, target, caller, caller, name), target, name, "target")
  }, exprs, names(exprs))
  aimed$target_weights <- design_weights(design, aimed$target_weights, "target_weights")
  aimed <- Filter(length, aimed)
  columns <- lapply(aimed, `[[`, "column")
  object$spec$columns[names(exprs)] <- NULL
  object$spec$columns[names(columns)] <- columns
  packed <- with_design(pack_target(object$spec, target, aimed), design)
  options <- c(columns, weights = weights)
  parts <- held_parts(ask(object, "retarget", target = packed, options = options))
  data <- session_frames(object)$data
  object$frames <- record_frames(parts$handle, data, object$frames$rows, target)
  object[names(parts)] <- parts
  if (!is.null(object$call)) {
    given <- as.list(match.call())[-1]
    object$call <- object$call[!names(object$call) %in% names(exprs)]
    for (name in setdiff(names(given), "object")) object$call[[name]] <- given[[name]]
  }
  object
}

#' Quantile effects of a treatment
#'
#' The population's quantiles under each arm, minus those under the first. The population is the
#' target, or else the source. The effects are causal if the covariates precede the treatment and
#' hold all that affects both it and the response, and if every kind of row could be in every arm.
#'
#' @inheritParams effects.cqr
#' @param object A fit from [cqr()] with a `treatment`.
#' @return A data frame with `term`, `tau`, `estimate`, `std_error`, `conf_low`, `conf_high`,
#'   `p_value`, the simultaneous `band_low` and `band_high`, and a `note` where there is no error.
#'   It is also a model; see [cqr_estimates].
#' @examplesIf pycqr_available()
#' fit <- cqr(len ~ dose, 1:3 / 4, ToothGrowth, method = "linear", treatment = supp)
#' quantile_effects(fit)
#' plot(fit, "quantile_effects", tau = 1:3 / 4)
#' @export
quantile_effects <- function(object, tau = NULL, level = 0.95, by = NULL) {
  by <- pack_by(object, substitute(by), parent.frame())
  estimates_table(object, "quantile_effects", tau = tau, level = level, by = by)
}

tidy_population <- function(fit, what, by, conf.int, conf.level) {
  level <- conf.level %||% 0.95
  tidy_curves(conf.int = conf.int, switch(what,
    population = member(fit, "population_quantiles", level = level, by = by, band = conf.int),
    statistics = member(fit, "population_statistics", level = level, by = by),
    member(fit, what, level = level, by = by)
  ))
}

tidy_curves <- function(table, conf.int, exponentiate = FALSE) {
  limits <- c("conf_low", "conf_high", "band_low", "band_high")
  scaled <- among(c("estimate", limits), names(table))
  if (exponentiate) table[scaled] <- exp(table[scaled])
  table <- table[setdiff(names(table), c("note", if (!conf.int) limits))]
  is_own <- names(table) %in% c("std_error", "p_value", limits)
  names(table)[is_own] <- chartr("_", ".", names(table)[is_own])
  table
}

draw_across_levels <- function(data) {
  panels <- by_name(data$curves, data$curves$panel)
  kinds <- c(conf = "limits", band = if (!all(is.na(data$curves$band_low))) "simultaneous band")
  key <- list(legend = sprintf("%g%% %s", 100 * data$confidence, kinds), border = NA,
              fill = c(faint(inks[1], 0.3), faint(inks[1], 0.12)))
  shape <- rev(grDevices::n2mfrow(length(panels)))
  mar <- if (length(panels) > 16) c(2, 2, 1.5, 0.5) else c(3.4, 3.6, 2, 0.8)
  with_panels(shape, caption = data$caption, key = key, mar = mar, draw = function() {
    for (k in seq_along(panels)) {
      own <- panels[[k]]
      empty_panel(0:1, unlist(data$y_limits), main = names(panels)[k], xlab = "tau",
                  ylab = if ((k - 1) %% shape[2] == 0) data$y_label else "")
      edges <- graphics::par("usr")[3:4]
      if (data$is_difference) graphics::abline(h = 0, col = "grey70")
      for (kind in names(kinds)) {
        low <- pmax(own[[paste0(kind, "_low")]], edges[1])
        high <- pmin(own[[paste0(kind, "_high")]], edges[2])
        draw_band(own$tau, low, high, !is.na(low), inks[1], if (kind == "conf") 0.2 else 0.12)
      }
      graphics::lines(own$tau, own$estimate, type = "o", col = inks[1], lwd = 1.5, pch = 20)
    }
  })
}

#' A whole summary as text, HTML or LaTeX
#'
#' The page that Python prints, with its facts, tables and notes. Names stay text.
#'
#' @param x The summary of a fit or of a decomposition.
#' @param form `"text"`, `"html"` or `"latex"`.
#' @param ... Not used, with a warning.
#' @return One string.
#' @examplesIf pycqr_available()
#' cat(format(summary(cqr(dist ~ speed, data = cars, method = "linear")), "latex"))
#' @export
format.summary.cqr <- function(x, form = "text", ...) {
  warn_unused(...)
  report <- attr(x, "report") %||% abort("Format the whole summary, not one level of it.")
  options <- c(list(level = report$confidence), report[among(c("se", "by"), names(report))])
  form <- choose_one(form, c("text", "html", "latex"), "form")
  ask(attr(x, "fit"), "marked_up", form = form, options = options)
}

#' @rdname format.summary.cqr
#' @export
format.summary.cqrs <- format.summary.cqr

#' @rdname format.summary.cqr
#' @export
format.summary.cqr_decomposition <- format.summary.cqr
