#' Add a fit's curves to a plot
#'
#' Draws a curve for each level, over the source's range of the formula's one variable. It serves
#' where `abline()` cannot: for networks, transforms and several levels.
#'
#' @param x A fit from [cqr()] with one numeric variable on the right.
#' @param tau Levels. By default, the fitted ones.
#' @param lty,col,... As in [matlines()].
#' @return The points that were joined, invisibly.
#' @examplesIf pycqr_available()
#' plot(dist ~ speed, cars)
#' lines(cqr(dist ~ poly(speed, 2), c(0.25, 0.75), cars, method = "linear"))
#' @importFrom graphics lines
#' @export
lines.cqr <- function(x, tau = NULL, lty = 1, col = 1, ...) {
  require_r_formula(x)
  values <- kept_rows(x)$values[x$spec$inputs]
  if (length(values) != 1 || is_categorical(values[[1]]) || is.matrix(values[[1]])) {
    abort("lines() needs a formula with one numeric variable. Use plot(fit, 'fit').")
  }
  ends <- range(values[[1]], na.rm = TRUE)
  grid <- list2DF(stats::setNames(list(seq(ends[1], ends[2], length.out = 200)), names(values)))
  heights <- stats::predict(x, grid, tau = tau)
  graphics::matlines(grid[[1]], heights, lty = lty, col = col, ...)
  invisible(list(x = grid[[1]], y = heights))
}

# abline() is not generic. It asks for coef(), and would take a network's effects for a line.
refuse_abline <- function(fit, caller) {
  if (fit$method != "linear" && identical(caller, graphics::abline)) {
    abort("abline() cannot draw a network, which is not a line. Use lines(fit).")
  }
}
