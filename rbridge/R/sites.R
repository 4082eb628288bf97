#' How sites or periods differ
#'
#' For a fit with `site` or `period`. `fit$sites` is the same, and `plot(fit, "sites")` draws it.
#'
#' @param object A fit from [cqr()].
#' @return A data frame with a row for each site or period: its `rows`; its `shift`, in the
#'   response's units from an average one, and its `scale`, a factor on the spread, both shrunken
#'   and with 95% limits; and the check `loss` and the `coverage` of 90% intervals when it was
#'   predicted from the other sites, or from the earlier periods.
#' @examplesIf pycqr_available()
#' fit <- cqr(uptake ~ log(conc) + (1 | Plant), data = CO2, method = "linear")
#' sites(fit)
#' plot(fit, "sites")
#' @export
sites <- function(object) {
  as_table(member(object, "sites"))
}

# Later frames are read by the column's name, so an expression would leave them all new.
site_column <- function(exprs, data, caller, name) {
  column <- unique(unlist(lapply(exprs, column_name, data, caller, name)))
  if (length(column) > 1) abort("The formula's (1 | site) differs from `site`. Give only one.")
  if (length(column)) list(values = as_variable(data[[column]]), column = column, reserved = column)
}

draw_sites <- function(data) {
  table <- data$sites
  x <- seq_len(nrow(table))
  is_named <- !is.na(table$label) & nzchar(table$label)
  labels <- c(shift = data$shift_label, scale = "Scale", coverage = "Held-out coverage")
  usual <- c(shift = 0, scale = 1, coverage = data$coverage)
  with_panels(c(3, 1), caption = data$caption, mar = c(4.4, 3.6, 0.2, 0.8), draw = function() {
    for (name in names(labels)) {
      low <- table[[paste0(name, "_low")]]
      high <- table[[paste0(name, "_high")]]
      empty_panel(x, c(table[[name]], low, high, usual[[name]]), xaxt = "n", ylab = labels[[name]],
                  xlab = "")
      is_last <- name == "coverage"
      graphics::axis(1, x[is_named], if (is_last) substr(table$label[is_named], 1, 10) else FALSE,
                     las = 2, cex.axis = 0.7)
      if (is_last) graphics::mtext(data$x_label, 1, 3.4, cex = graphics::par("cex"))
      graphics::abline(h = usual[[name]], col = "grey70")
      if (!is.null(low)) graphics::segments(x, low, x, high, col = faint(inks[1], 0.45), lwd = 2)
      graphics::points(x, table[[name]], pch = 20, col = inks[1])
    }
  })
}

# As a list of one column, or none.
site_values <- function(given, rows) {
  lapply(as_column(given$site %||% given$period), take_rows, rows)
}
