#' Plots as ggplot2 objects
#'
#' The plots of [plot.cqr()] and of a decomposition, to restyle or to add to. Of the shift plot, it
#' gives the balance.
#'
#' @inheritParams plot.cqr
#' @param object The result of [cqr()], [density_ratio()] or [decompose()].
#' @param kind As in `plot()`.
#' @param level The probability of the limits and bands.
#' @param ... The options of that kind of plot.
#' @return A ggplot.
#' @examplesIf pycqr_available() && requireNamespace("ggplot2", quietly = TRUE)
#' fit <- cqr(dist ~ speed, tau = 1:3 / 4, data = cars, method = "linear")
#' ggplot2::autoplot(fit, "fit") + ggplot2::theme_minimal()
#' @exportS3Method ggplot2::autoplot
autoplot.cqr <- function(object, kind = "process", ..., parm = NULL, # nolint: object_name_linter.
                         test = NULL, by = NULL) {
  data <- plot_tables(object, kind, list(...), parm, test, substitute(by), parent.frame())
  captioned(data, switch(kind,
    process = gg_process(data),
    fit = gg_fit(data),
    shift = gg_balance(data),
    calibration = gg_points(data$coverage, "tau", "coverage", "conf", "sample") +
      ggplot2::geom_abline(colour = "grey60"),
    compare = gg_points(data$scores, "tau", "excess", "excess", "model") +
      ggplot2::labs(y = "extra loss over this fit (%)"),
    sites = gg_sites(data),
    training = gg(data$losses, x = "step", y = "loss", colour = "run") + ggplot2::geom_line() +
      ggplot2::facet_wrap("stage", scales = "free"),
    survival = ,
    distribution = gg_distribution(data),
    gg_levels(data)
  ))
}

#' @rdname autoplot.cqr
#' @exportS3Method ggplot2::autoplot
autoplot.cqr_ratio <- function(object, ...) { # nolint: object_name_linter.
  data <- ask(object, "plot_data", kind = "shift", options = list(...))
  captioned(data, gg_balance(data))
}

#' @rdname autoplot.cqr
#' @exportS3Method ggplot2::autoplot
autoplot.cqr_decomposition <- function(object, kind = "parts", # nolint: object_name_linter.
                                       level = 0.95, ...) {
  warn_unused(...)
  data <- ask(object, "gap_plot", level = level, kind = kind)
  captioned(data, gg_levels(data))
}

# Aesthetics from the names of columns.
mapped <- function(...) {
  do.call(ggplot2::aes, lapply(list(...), as.name))
}

gg <- function(table, ...) {
  ggplot2::ggplot(in_order(table), mapped(...))
}

in_order <- function(table) {
  is_text <- vapply(table, is.character, NA)
  table[is_text] <- lapply(table[is_text], function(x) factor(x, unique(x)))
  table
}

captioned <- function(data, plot) {
  plot + ggplot2::labs(caption = paste(strwrap(data$caption, 65), collapse = "\n"))
}

gg_band <- function(kind, ..., alpha = 0.2) {
  ends <- mapped(ymin = paste0(kind, "_low"), ymax = paste0(kind, "_high"))
  ggplot2::geom_ribbon(ends, ..., alpha = alpha, colour = NA, na.rm = TRUE)
}

gg_curve <- function(table) {
  gg(table, x = "tau", y = "estimate") + gg_band("conf", fill = inks[1]) +
    list(if (!all(is.na(table$band_low))) gg_band("band", fill = inks[1], alpha = 0.12)) +
    ggplot2::geom_line(colour = inks[1], na.rm = TRUE) +
    ggplot2::geom_point(colour = inks[1], size = 1, na.rm = TRUE)
}

gg_process <- function(data) {
  rivals <- list(
    if (nrow(data$linear)) {
      ggplot2::geom_line(data = in_order(data$linear), colour = inks[3], linetype = 2)
    },
    if (nrow(data$least_squares)) {
      ggplot2::geom_hline(mapped(yintercept = "estimate"), in_order(data$least_squares),
                          colour = inks[2])
    }
  )
  key <- c("Dashed: linear quantile regression.", "Orange: least squares.")[lengths(rivals) > 0]
  gg_curve(data$estimates) + rivals + ggplot2::facet_wrap("term", scales = "free_y") +
    ggplot2::labs(y = data$y_label, subtitle = paste(key, collapse = " "))
}

gg_levels <- function(data) {
  gg_curve(data$curves) + ggplot2::labs(y = data$y_label) +
    list(if (any(nzchar(data$curves$panel))) ggplot2::facet_wrap("panel"),
         if (data$is_difference) ggplot2::geom_hline(yintercept = 0, colour = "grey60"))
}

gg_fit <- function(data) {
  curves <- data$curves
  curves$tau <- factor(curves$tau)
  levels <- as.character(data$spread$levels)
  points <- if (is.null(data$points$censored)) {
    mapped(x = "x", y = "y")
  } else {
    mapped(x = "x", y = "y", shape = "censored")
  }
  gg(curves, x = "x", y = "quantile", colour = "tau", fill = "tau") +
    ggplot2::geom_point(points, in_order(data$points), inherit.aes = FALSE, colour = "grey50",
                        alpha = 0.4, size = 1) +
    gg_band("conf") + ggplot2::geom_line(na.rm = TRUE) +
    ggplot2::scale_shape_manual(values = c(16, 3)) +
    ggplot2::coord_cartesian(ylim = unlist(data$y_limits)) +
    ggplot2::labs(x = data$spread$variable, y = data$y_label) +
    list(
      if (any(nzchar(curves$panel))) ggplot2::facet_wrap("panel"),
      if (length(levels)) {
        ggplot2::scale_x_continuous(breaks = seq_along(levels) - 1, labels = levels)
      },
      if (data$spread$is_date) ggplot2::scale_x_continuous(labels = function(x) format(.Date(x)))
    )
}

gg_balance <- function(data) {
  balance <- data$balance[rev(seq_len(nrow(data$balance))), ]
  if (!nrow(balance)) abort("There is no balance to show without a target.")
  table <- data.frame(variable = balance$variable, gap = c(balance$smd_before, balance$smd_after),
                      weighting = rep(c("before", "after"), each = nrow(balance)))
  gg(table, x = "gap", y = "variable", colour = "weighting") + ggplot2::geom_point() +
    ggplot2::geom_vline(xintercept = 0, colour = "grey60") +
    ggplot2::labs(x = "standardised difference", y = NULL)
}

gg_points <- function(table, x, y, limits, series) {
  gg(table, x = x, y = y, ymin = paste0(limits, "_low"), ymax = paste0(limits, "_high"),
     colour = series) +
    ggplot2::geom_pointrange(position = ggplot2::position_dodge(0.02), size = 0.3, na.rm = TRUE)
}

gg_sites <- function(data) {
  table <- data$sites
  table$place <- seq_len(nrow(table))
  is_named <- !is.na(table$label) & nzchar(table$label)
  gg(table, x = "place", y = "shift", ymin = "shift_low", ymax = "shift_high") +
    ggplot2::geom_pointrange(colour = inks[1], size = 0.3) +
    ggplot2::scale_x_continuous(data$x_label, table$place[is_named], labels = table$label[is_named],
                                guide = ggplot2::guide_axis(angle = 90)) +
    ggplot2::labs(y = data$shift_label)
}

gg_distribution <- function(data) {
  steps <- do.call(rbind, lapply(by_name(data$curves, data$curves$sample), as_steps))
  gg(steps, x = "x", y = "estimate", colour = "sample") +
    gg_band("band", data = function(table) table[!is.na(table$band_low), ], show.legend = FALSE) +
    ggplot2::geom_path() + ggplot2::labs(x = data$x_label, y = data$y_label)
}
