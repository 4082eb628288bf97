#' Plot a fit or its summary
#'
#' The plots of the Python package, drawn with R's own graphics.
#'
#' * `"process"`: each coefficient or effect across levels, with least squares beside it.
#'   `simultaneous = TRUE` adds a band that holds all levels at once.
#' * `"fit"`: quantile curves over one `variable`, with bands, in a panel for each level of `by`.
#'   Other variables are held at the values in the list `at`, or else averaged over.
#' * `"shift"`: the balance of the covariates, one `variable` in each sample, and the weights.
#' * `"calibration"`: coverage against level, on held-out rows or on `test`.
#' * `"compare"`: the extra loss of the models of [compare()].
#' * `"distribution"`: the source's and the target's distribution functions, with a band.
#' * `"survival"`: one minus those, with the source's Kaplan-Meier curve if it is censored.
#' * `"sites"`: the shifts, scales and held-out coverages of [sites()].
#' * `"training"`: held-out loss by step.
#' * `"population"`, `"quantile_effects"`: those tables across levels, with limits and bands.
#'
#' The plot of a summary is the process at the fitted levels, with the summary's standard errors.
#'
#' @param x A fit from [cqr()], or its summary. The result of [density_ratio()] has the shift plot.
#' @param kind One of the above.
#' @param parm The terms of a process plot, by name or number.
#' @param ols Whether a process plot shows least squares.
#' @param by A variable whose levels each get a panel.
#' @param test Labelled target rows.
#' @param level The probability of the bands. By default, that of the summary.
#' @param ... Options of the plot: `variable`, `tau`, `at`, `level`, `simultaneous` and
#'   `baseline`. A process plot also takes
#'   `mfrow`, `mar`, `main`, `xlab`, `ylab`, `ylim`, `col`, `pch` and `cex`.
#' @return The tables that were drawn, invisibly.
#' @examplesIf pycqr_available()
#' fit <- cqr(dist ~ speed, tau = 1:9 / 10, data = cars, method = "linear")
#' plot(summary(fit))
#' plot(fit, "fit", tau = c(0.1, 0.5, 0.9))
#' @export
plot.cqr <- function(x, kind = "process", ..., parm = NULL, ols = TRUE, test = NULL, by = NULL) {
  options <- list(...)
  is_style <- names(options) %in% style_options & identical(kind, "process")
  style <- options[is_style]
  options[names(style)] <- NULL
  data <- plot_tables(x, kind, options, parm, test, substitute(by), parent.frame())
  switch(kind,
    process = draw_process(data, ols, style),
    fit = draw_fit(data),
    shift = draw_shift(data),
    calibration = draw_calibration(data),
    compare = draw_compare(data),
    training = draw_training(data),
    sites = draw_sites(data),
    survival = ,
    distribution = draw_distribution(data),
    draw_across_levels(data)
  )
  invisible(data)
}

plot_tables <- function(fit, kind, options, parm, test, by, caller) {
  is_curves <- isTRUE(kind %in% c("population", "quantile_effects"))
  options$by <- if (is_curves) pack_by(fit, by, caller) else eval(by, caller)
  options$test <- pack_later(fit$spec, test, "test", response = TRUE)
  if (length(options$at)) options$at <- pack_frame(as.list(options$at), max(lengths(options$at)))
  if (!is.null(options$baseline)) options$baseline <- pack_baseline(options$baseline)
  if (is.numeric(parm)) parm <- choose_terms(parm, as.character(ask(fit, "terms")))
  if (!is.null(parm)) options$terms <- pack_text(parm)
  ask(fit, "plot_data", kind = kind, options = options)
}

#' @rdname plot.cqr
#' @export
plot.cqr_ratio <- function(x, ...) {
  data <- ask(x, "plot_data", kind = "shift", options = list(...))
  draw_shift(data)
  invisible(data)
}

#' @rdname plot.cqr
#' @export
plot.summary.cqrs <- function(x, parm = NULL, level = NULL, ols = TRUE, ...) {
  fit <- attr(x, "fit")
  report <- attr(x, "report")
  if (is.null(fit)) abort("Plot the whole summary, not one level of it.")
  level <- level %||% report$confidence
  estimates <- ask(fit, "estimates", options = list(level = level, se = report$se))
  terms <- unique(estimates$term)
  terms <- if (is.null(parm)) utils::head(terms, 36) else choose_terms(parm, terms)
  data <- list(label = report$estimand)
  if (!is.null(fit$rows)) { # the rivals are fitted to the rows
    options <- list(terms = pack_text(terms), tau = fit$tau, level = level)
    data <- ask(fit, "plot_data", kind = "process", options = options)
  }
  data[c("terms", "estimates", "confidence")] <- list(terms, estimates, level)
  draw_process(data, ols, list(...))
  invisible(data)
}

#' @rdname plot.cqr
#' @export
plot.summary.cqr <- plot.summary.cqrs

style_options <- c("mfrow", "mar", "main", "xlab", "ylab", "ylim", "col", "pch", "cex")
inks <- c("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

faint <- function(colour, alpha = 0.2) {
  grDevices::adjustcolor(colour, alpha)
}

# Lay out panels above a strip for the legend and the caption, and put the settings back after.
# A single panel takes its place in the user's own layout.
with_panels <- function(shape, draw, caption = NULL, key = NULL, mar = c(3.4, 3.6, 2, 0.8)) {
  is_nested <- prod(shape) == 1 && prod(graphics::par("mfrow")) > 1
  lines <- strwrap(caption, 13 * graphics::par("din")[1])
  lines <- lines[nzchar(lines)]
  old <- graphics::par(c(if (!is_nested) c("mfrow", "oma", "cex"), "mar", "mgp", "tcl"))
  on.exit(graphics::par(old))
  strip <- 0.17 * length(lines) + 0.25 * !is.null(key)
  if (!is_nested) graphics::par(mfrow = shape, omi = c(strip + 0.05, 0, 0, 0))
  graphics::par(mar = mar, mgp = c(2.1, 0.6, 0), tcl = -0.3)
  draw()
  if (!is_nested) draw_strip(lines, key, strip)
}

draw_strip <- function(lines, key, height) {
  x <- graphics::grconvertX(0.5, "ndc")
  at <- function(inches) graphics::grconvertY(inches, "inches")
  size <- 0.75 / graphics::par("cex")
  if (!is.null(key)) {
    place <- list(x, at(height - 0.07), xjust = 0.5, yjust = 0.5, horiz = TRUE, bty = "n",
                  xpd = NA, cex = size, text.width = NA)
    key$legend <- paste0(key$legend, "   ")
    do.call(graphics::legend, c(place, key))
  }
  if (length(lines)) {
    graphics::text(x, at(0.17 * rev(seq_along(lines)) - 0.03), lines, xpd = NA, cex = size)
  }
}

empty_panel <- function(x, y, ...) {
  span <- function(values) range(if (any(is.finite(values))) values else 0, finite = TRUE)
  graphics::plot(span(x), span(y), type = "n", ...)
}

# A point with no standard error breaks the band.
draw_band <- function(x, low, high, is_known, colour, alpha = 0.2) {
  for (run in split(which(is_known), cumsum(!is_known)[is_known])) {
    graphics::polygon(c(x[run], rev(x[run])), c(low[run], rev(high[run])),
                      col = faint(colour, alpha), border = if (length(run) == 1) colour else NA)
  }
}

draw_process <- function(data, ols, style) {
  unknown <- setdiff(names(style), style_options)
  if (length(unknown)) abort("The plot has no option '", unknown[1], "'.")
  terms <- as.character(data$terms)
  if (!ols) data$least_squares <- NULL
  colour <- c(style$col, inks)[1]
  shown <- c(TRUE, NROW(data$linear) > 0, NROW(data$least_squares) > 0)
  key <- list(
    legend = c(sprintf("%s, %g%% band", data$label, 100 * data$confidence),
               "Linear quantile regression", "Least squares")[shown],
    col = c(colour, inks[3], inks[2])[shown], lty = c(1, 2, 1)[shown], lwd = 2
  )
  if (!is.null(data$estimates$band_low)) {
    data$caption <- paste("The paler band holds all levels at once.", data$caption)
  }
  titles <- rep_len(style$main %||% terms, length(terms))
  shape <- style$mfrow %||% rev(grDevices::n2mfrow(length(terms)))
  mar <- style$mar %||% if (length(terms) > 16) c(2, 2, 1.5, 0.5) else c(3.4, 3.6, 2, 0.8)
  with_panels(shape, caption = data$caption, key = key, mar = mar, draw = function() {
    for (k in seq_along(terms)) {
      tables <- lapply(data[c("estimates", "linear", "least_squares")], function(table) {
        table[table$term == terms[k], ]
      })
      ylab <- if ((k - 1) %% shape[2] == 0) data$y_label
      labels <- list(main = titles[k], xlab = style$xlab %||% "tau", ylab = style$ylab %||% ylab)
      draw_term(tables[[1]], tables[[2]], tables[[3]], labels, colour, style)
    }
  })
}

draw_term <- function(own, linear, mean, labels, colour, style) {
  heights <- c(own$estimate, own$conf_low, own$conf_high, own$band_low, own$band_high,
               linear$estimate, mean$conf_low, mean$conf_high)
  empty_panel(if (nrow(own) > 1) own$tau else 0:1, style$ylim %||% heights, main = labels$main,
              xlab = labels$xlab, ylab = labels$ylab %||% "")
  graphics::abline(h = 0, col = "grey70")
  graphics::abline(h = c(mean$estimate, mean$conf_low, mean$conf_high), col = inks[2],
                   lty = c(1, 3, 3))
  is_known <- is.finite(own$conf_low) & is.finite(own$conf_high)
  draw_band(own$tau, own$conf_low, own$conf_high, is_known, colour)
  if (!is.null(own$band_low)) draw_band(own$tau, own$band_low, own$band_high, is_known, colour, 0.1)
  graphics::lines(linear$tau, linear$estimate, col = inks[3], lty = 2, lwd = 1.5)
  graphics::lines(own$tau, own$estimate, type = "o", col = colour, lwd = 1.5,
                  pch = ifelse(is_known, style$pch %||% 20, 1), cex = style$cex %||% 0.8)
}
