# The plots other than the process, from the tables that Python prepares.

series_key <- function(names, colours = inks, ...) {
  list(legend = names, col = rep_len(colours, length(names)), ...)
}

variable_axis <- function(spread) {
  levels <- as.character(spread$levels)
  if (length(levels)) {
    graphics::axis(1, seq_along(levels) - 1, levels)
  } else if (spread$is_date) {
    graphics::axis.Date(1, .Date(graphics::par("usr")[1:2]))
  } else {
    graphics::axis(1)
  }
}

draw_outline <- function(bins, colour, base = 0, height = 1, fill = NA) {
  x <- c(bins$left[1], rbind(bins$left, bins$right), bins$right[nrow(bins)])
  y <- base + height * c(0, rep(bins$share, each = 2), 0)
  graphics::polygon(x, y, border = colour, col = fill, lwd = 1.5)
}

by_name <- function(table, names) {
  split(table, factor(names, unique(names)))
}

sample_inks <- c(source = "grey45", `weighted source` = "#0072B2", target = "#D55E00")

draw_fit <- function(data) {
  panels <- data$support$panel
  samples <- by_name(data$spread$shares, data$spread$shares$sample)
  key <- series_key(names(samples), sample_inks[names(samples)], lwd = 2)
  bands <- if (!is.null(data$confidence)) sprintf("Bands are %g%%.", 100 * data$confidence)
  shape <- rev(grDevices::n2mfrow(length(panels)))
  mar <- c(3.4, 3.6, 2, 2.6)
  with_panels(shape, caption = paste(bands, data$caption), key = key, mar = mar, draw = function() {
    for (k in seq_along(panels)) {
      tables <- lapply(data[c("curves", "points", "support")], function(table) {
        table[table$panel == panels[k], ]
      })
      draw_rows(data, tables$points, tables$support, samples)
      draw_curves(by_name(tables$curves, tables$curves$tau), as.character(data$labels),
                  is_factor = length(data$spread$levels) > 0)
    }
  })
}

draw_rows <- function(data, points, support, samples) {
  is_factor <- length(data$spread$levels) > 0
  limits <- unlist(data$y_limits)
  base <- limits[1] - 0.16 * diff(limits)
  empty_panel(c(data$curves$x, data$spread$shares$left, data$spread$shares$right), c(base, limits),
              xaxt = "n", xlab = data$spread$variable, ylab = data$y_label, main = support$panel)
  variable_axis(data$spread)
  if (!is_factor) graphics::abline(v = c(support$low, support$high), col = "grey70", lty = 3)
  # An even scatter, since jitter() would move the user's random numbers.
  x <- points$x + is_factor * ((seq_along(points$x) * 0.618) %% 1 - 0.5) / 2
  graphics::points(x, points$y, pch = ifelse(points$censored %||% FALSE, 3, 20),
                   cex = 0.6, col = faint("grey30", 0.35))
  for (name in names(samples)) {
    height <- 0.13 * diff(limits) / max(data$spread$shares$share)
    draw_outline(samples[[name]], sample_inks[name], base, height, faint(sample_inks[name]))
  }
}

# Labels stand in the margin, where they cover no curve.
draw_curves <- function(curves, labels, is_factor) {
  colours <- grDevices::hcl.colors(length(curves) + 1, "viridis")[seq_along(curves)]
  for (k in seq_along(curves)) {
    curve <- curves[[k]]
    is_known <- is.finite(curve$std_error)
    if (is_factor) {
      graphics::rect(curve$x - 0.3, ifelse(is_known, curve$conf_low, NA), curve$x + 0.3,
                     curve$conf_high, col = faint(colours[k]), border = NA)
      graphics::segments(curve$x - 0.3, curve$quantile, curve$x + 0.3, col = colours[k], lwd = 2)
    } else {
      draw_band(curve$x, curve$conf_low, curve$conf_high, is_known, colours[k])
      graphics::lines(curve$x, curve$quantile, col = colours[k], lwd = 2)
    }
  }
  listed <- unique(round(seq(1, length(curves), length.out = 9)))
  ends <- vapply(curves, function(curve) rev(c(NA, stats::na.omit(curve$quantile)))[1], 0)
  listed <- listed[order(ends[listed], na.last = NA)]
  if (!length(listed)) {
    return()
  }
  steps <- 1.3 * graphics::strheight("0", cex = 0.8) * seq_along(listed)
  graphics::text(graphics::par("usr")[2], stats::isoreg(ends[listed] - steps)$yf + steps,
                 labels[listed], col = colours[listed], cex = 0.8, pos = 4, offset = 0.2, xpd = NA)
}

draw_shift <- function(data) {
  has_target <- nrow(data$balance) > 0
  key <- if (has_target) series_key(names(sample_inks), sample_inks, lwd = 2)
  count <- 1 + has_target + !is.null(data$spread)
  with_panels(c(1, count), caption = data$caption, key = key, draw = function() {
    if (has_target) draw_balance(data$balance)
    if (!is.null(data$spread)) draw_spread(data$spread)
    bins <- data$weights
    bins[c("left", "right")] <- log10(bins[c("left", "right")])
    empty_panel(c(bins$left, bins$right), c(0, bins$share), main = "Weights", xaxt = "n",
                xlab = "weight (log scale)", ylab = "share of source rows")
    ticks <- grDevices::axisTicks(graphics::par("usr")[1:2], log = TRUE)
    graphics::axis(1, log10(ticks), prettyNum(ticks))
    draw_outline(bins, inks[1], fill = faint(inks[1]))
  })
}

draw_balance <- function(balance) {
  rows <- rev(seq_len(nrow(balance)))
  names <- strtrim(balance$variable, 24)
  width <- max(graphics::strwidth(names, "inches")) / graphics::par("csi")
  old <- graphics::par(mar = replace(graphics::par("mar"), 2, width + 1.5))
  on.exit(graphics::par(old))
  empty_panel(c(0, balance$smd_before, balance$smd_after), c(-0.5, rows + 0.5), yaxt = "n",
              main = "Balance", xlab = "standardised difference", ylab = "")
  graphics::axis(2, rows, names, las = 1)
  graphics::abline(v = 0, col = sample_inks["target"])
  graphics::segments(balance$smd_before, rows, balance$smd_after, col = "grey80")
  graphics::points(balance$smd_before, rows, col = sample_inks["source"])
  graphics::points(balance$smd_after, rows, col = sample_inks["weighted source"], pch = 19)
  graphics::legend("bottomright", c("before weighting", "after"), pch = c(1, 19), cex = 0.8,
                   col = sample_inks[c("source", "weighted source")], bg = faint("white", 0.7),
                   box.lty = 0)
}

draw_spread <- function(spread) {
  shares <- spread$shares
  empty_panel(c(shares$left, shares$right), c(0, shares$share), xaxt = "n", main = "Distribution",
              xlab = spread$variable, ylab = "share of rows")
  variable_axis(spread)
  for (bins in by_name(shares, shares$sample)) draw_outline(bins, sample_inks[bins$sample[1]])
}

# Estimates with their limits, by level, each series set a little aside from the others.
draw_intervals <- function(series, caption, ylab) {
  with_panels(c(1, 1), caption = caption, draw = function() {
    heights <- c(0, unlist(lapply(series, `[`, -1)))
    room <- max(heights, na.rm = TRUE) + 0.08 * length(series) * diff(range(heights, na.rm = TRUE))
    empty_panel(0:1, c(heights, room), xlab = "tau", ylab = ylab)
    graphics::abline(h = 0, col = "grey60")
    for (k in seq_along(series)) {
      x <- series[[k]][[1]] + 0.012 * (k - (length(series) + 1) / 2)
      graphics::segments(x, series[[k]][[3]], y1 = series[[k]][[4]], col = inks[k], lwd = 1.5)
      graphics::points(x, series[[k]][[2]], col = inks[k], pch = 19)
    }
    key <- series_key(names(series), pch = 19, bty = "n", cex = 0.8)
    do.call(graphics::legend, c("topleft", key))
  })
}

draw_calibration <- function(data) {
  table <- data$coverage[c("tau", "coverage", "conf_low", "conf_high")]
  table[-1] <- table[-1] - table$tau
  draw_intervals(by_name(table, data$coverage$sample), data$caption, "coverage minus tau")
}

draw_compare <- function(data) {
  series <- by_name(data$scores[c("tau", "excess", "excess_low", "excess_high")], data$scores$model)
  draw_intervals(series[-1], data$caption, "extra loss over this fit (%)")
}

draw_training <- function(data) {
  stages <- by_name(data$losses, data$losses$stage)
  with_panels(c(1, length(stages)), caption = data$caption, draw = function() {
    for (stage in stages) {
      runs <- by_name(stage, stage$run)
      key <- series_key(names(runs), lwd = 2, bty = "n", cex = 0.8)
      empty_panel(stage$step, stage$loss, main = stage$stage[1], xlab = "step",
                  ylab = "held-out loss")
      for (k in seq_along(runs)) {
        run <- runs[[k]][c("step", "loss")]
        graphics::lines(run, col = key$col[k])
        graphics::points(run[which.min(run$loss), ], col = key$col[k], pch = 19)
      }
      if (length(runs) > 1) do.call(graphics::legend, c("topright", key))
    }
  })
}

as_steps <- function(curve) {
  steps <- curve[rep(seq_len(nrow(curve)), each = 2), ]
  steps$x <- c(steps$x[-1], max(steps$x))
  steps
}

draw_distribution <- function(data) {
  curves <- by_name(data$curves, data$curves$sample)
  has_band <- vapply(curves, function(curve) !all(is.na(curve$band_low)), NA)
  colours <- replace(rep("grey45", length(curves)), has_band, rep_len(inks, sum(has_band)))
  key <- series_key(names(curves), colours, lwd = 2)
  with_panels(c(1, 1), caption = data$caption, key = key, draw = function() {
    empty_panel(data$curves$x, 0:1, xlab = data$x_label, ylab = data$y_label)
    for (k in seq_along(curves)) {
      steps <- as_steps(curves[[k]])
      draw_band(steps$x, steps$band_low, steps$band_high, !is.na(steps$band_low), colours[k])
      graphics::lines(steps$x, steps$estimate, col = colours[k], lwd = 1.5)
    }
  })
}
