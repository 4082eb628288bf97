# Whole distributions: the quantile process, step functions and densities.

# The breakpoints grow with the rows, and each costs a pass over them.
most_exact_rows <- 5000

is_exact_process <- function(fit) {
  isTRUE(.subset2(fit, "is_process")) && !is.null(fit$rows) && fit$nobs <= most_exact_rows &&
    fit$method == "linear"
}

process_table <- function(fit) {
  found <- if (is_exact_process(fit)) ask(fit, "process") else objective(fit)
  coefficients <- found$coefficients %||% as.matrix(coefficient_values(fit))
  table <- rbind(found$tau %||% fit$tau, found$mean, found$rho, coefficients)
  `dimnames<-`(table, list(c("tau", "Qbar", "Obj.Fun", unlist(ask(fit, "terms"))), NULL))
}

process_duals <- function(fit) {
  if (is_exact_process(fit)) ask(fit, "process_duals")
}

row_distributions <- function(fit, rows, type, tau, ...) {
  found <- if (is.null(tau) && is_exact_process(fit)) {
    ask(fit, "process_quantiles", newdata = rows$frame)
  } else {
    member(fit, "predict", newdata = rows$frame, tau = tau)
  }
  fewest <- if (type == "fhat") 3 else 2
  if (length(found$tau) < fewest) {
    abort("A distribution needs several levels. Fit or predict with more in `tau`.")
  }
  build <- switch(type, Qhat = quantile_steps, Fhat = probability_steps, fhat = smooth_density)
  functions <- lapply(seq_along(rows$labels), function(row) {
    if (!anyNA(found$values[row, ])) build(found$tau, found$values[row, ], ...)
  })
  if (length(functions) == 1) functions[[1]] else stats::setNames(functions, rows$labels)
}

quantile_steps <- function(tau, values, ...) {
  refuse_unknown(...)
  stats::stepfun(tau, c(values[1], values))
}

probability_steps <- function(tau, values, ...) {
  refuse_unknown(...)
  # A breakpoint's quantile holds up to the next one, which is then its probability.
  if (tau[1] == 0) tau <- c(tau[-1], 1)
  stats::stepfun(sort(values), c(0, tau), ties = max)
}

smooth_density <- function(tau, values, ..., h = NULL, alpha = 0.5) {
  refuse_unknown(...)
  found <- py("density", tau = array(tau), values = array(values), width = h, power = alpha)
  stats::approxfun(found[[1]], found[[2]])
}
