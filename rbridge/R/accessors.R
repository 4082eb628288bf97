#' The parts of a fit
#'
#' These have the shapes and labels of their counterparts in 'quantreg': a vector for one level,
#' and a matrix with a column for each level for several. `fit$coefficients`, `fitted.values`,
#' `residuals`, `weights`, `model`, `x`, `y`, `xlevels`, `df.residual`, `rho`, `sol` and `dsol` work
#' too, with `$` or `[[`, and are computed when asked for. `fit$temper` is the power of the density
#' ratio that training used.
#'
#' A network's coefficients are the effects of the raw variables, averaged over the target. The
#' weights are known weights times design weights. Without known weights, they carry the source to
#' the target and have mean 1, however far training used them.
#'
#' @param object,x A fit from [cqr()].
#' @param name A component's name.
#' @param exact Whether a prefix of the name is not enough.
#' @param digits Significant digits.
#' @param ... Not used, with a warning.
#' @return As for [lm()].
#' @examplesIf pycqr_available()
#' fit <- cqr(Ozone ~ Wind, c(0.25, 0.75), airquality, na.action = na.exclude, method = "linear")
#' coef(fit)
#' head(residuals(fit))
#' nobs(fit)
#' @importFrom stats anova coef confint effects fitted formula logLik model.frame nobs predict
#' @importFrom stats AIC extractAIC model.matrix residuals vcov weights
#' @name cqr-methods
NULL

# rq()'s labels, with more digits where three would not tell the levels apart.
tau_labels <- function(tau) {
  digits <- Find(function(d) !anyDuplicated(round(c(0, tau, 1), d)), 3:12)
  paste("tau=", format.default(round(tau, digits), digits = digits))
}

by_level <- function(values, labels, tau) {
  if (length(tau) == 1) {
    return(stats::setNames(as.vector(values), labels))
  }
  dimnames(values) <- list(labels, tau_labels(tau))
  values
}

kept_rows <- function(fit) {
  .subset2(fit, "rows") %||%
    abort("This needs the rows of the data, and the fit holds none. Refit with model = TRUE.")
}

#' @rdname cqr-methods
#' @export
coef.cqr <- function(object, ...) {
  warn_unused(..., .known = "complete")
  refuse_abline(object, sys.function(sys.parent()))
  .subset2(object, "coefficients") %||% coefficient_values(object)
}

coefficient_values <- function(fit) {
  found <- ask(fit, "coefficients")
  by_level(found$values, as.character(found$terms), fit$tau)
}

fitted_values <- function(fit) {
  rows <- kept_rows(fit)
  values <- member(fit, "fittedvalues")$values
  if (!is.null(rows$used)) {
    values <- values[match(seq_along(rows$labels), rows$used), , drop = FALSE]
    values[-rows$used, ] <- predict_unweighted(fit, lapply(rows$values, take_rows, -rows$used))
  }
  by_level(values, rows$labels, fit$tau)
}

# A row of weight zero may hold a level, or an infinite value, that the fit never saw.
predict_unweighted <- function(fit, values) {
  rows <- kept_rows(fit)
  for (name in fit$spec$inputs) {
    x <- values[[name]]
    is_discrete <- is_categorical(x) || fit$spec$variables[[name]]$declared
    is.na(values[[name]]) <- if (is_discrete) !x %in% rows$values[[name]][rows$used] else
      is.infinite(x)
  }
  member(fit, "predict", newdata = pack_later(fit$spec, values, "data"))$values
}

residual_values <- function(fit) {
  rows <- kept_rows(fit)
  if (is.null(rows$used)) {
    return(by_level(member(fit, "resid")$values, rows$labels, fit$tau))
  }
  response <- evaluate_block(fit$spec$blocks[[1]], rows$values, fit$spec$env)
  as.vector(as.matrix(response)[, 1]) - fitted_values(fit)
}

# Known weights times design weights, which rq() would take as its `weights`.
given_weights <- function(fit) {
  rows <- .subset2(fit, "rows")
  factors <- Filter(length, list(rows[["weights"]], rows[["design_weights"]]))
  if (length(factors)) unname(Reduce(`*`, factors, 1))
}

weight_values <- function(fit) {
  rows <- .subset2(fit, "rows")
  if (!is.null(rows$weights) || (fit$weighting == "none" && !isTRUE(fit$frames$is_aimed))) {
    return(given_weights(fit))
  }
  weights <- member(fit, "weights")
  if (fit$weighting == "none" && all(weights == 1)) { # as for an unweighted rq()
    return(NULL)
  }
  if (is.null(rows$used)) weights else replace(numeric(length(rows$labels)), rows$used, weights)
}

#' @rdname cqr-methods
#' @export
fitted.cqr <- function(object, ...) {
  warn_unused(...)
  stats::napredict(object$na.action, fitted_values(object))
}

#' @rdname cqr-methods
#' @export
residuals.cqr <- function(object, ...) {
  warn_unused(...)
  stats::naresid(object$na.action, residual_values(object))
}

#' @rdname cqr-methods
#' @export
weights.cqr <- function(object, ...) {
  warn_unused(...)
  weights <- weight_values(object)
  if (!is.null(weights)) stats::napredict(object$na.action, weights)
}

#' @rdname cqr-methods
#' @export
nobs.cqr <- function(object, ...) {
  warn_unused(..., .known = "use.fallback")
  object$nobs
}

#' @rdname cqr-methods
#' @export
formula.cqr <- function(x, ...) {
  warn_unused(..., .known = "env")
  if (is.null(x$terms)) x$formula else stats::formula(x$terms)
}

# Scripts for rq() read these, often by a prefix. A network's would cost as much as its fit.
computed_parts <- list(
  coefficients = function(x) stats::coef(x),
  fitted.values = function(x) fitted_values(x),
  residuals = function(x) residual_values(x),
  weights = function(x) weight_values(x),
  model = function(x) if (!is.null(x$rows)) stats::model.frame(x),
  x = function(x) stats::model.matrix(x),
  y = function(x) stats::model.response(stats::model.frame(x)),
  xlevels = function(x) lapply(Filter(is.factor, source_factors(x)), levels),
  df.residual = function(x) ask(x, "residual_df"),
  rho = function(x) objective(x)$rho,
  sol = function(x) process_table(x),
  dsol = function(x) process_duals(x),
  shift = function(x) shift_report(x),
  sites = function(x) if (any(c("site", "period") %in% names(x$spec$columns))) sites(x),
  temper = function(x) member(x, "temper")
)

#' @rdname cqr-methods
#' @export
`$.cqr` <- function(x, name) {
  x[[name, exact = FALSE]]
}

#' @rdname cqr-methods
#' @export
`[[.cqr` <- function(x, name, exact = TRUE) {
  if (!is.character(name) || length(name) != 1 || name %in% names(x)) {
    return(.subset2(x, name))
  }
  found <- (if (isTRUE(exact)) match else pmatch)(name, names(computed_parts))
  if (!is.na(found)) computed_parts[[found]](x)
}

#' @rdname cqr-methods
#' @export
print.cqr <- function(x, digits = getOption("digits"), ...) {
  if (x$method != "linear") warn_unused(...)
  print_call(x$call)
  if (x$method != "linear" || x$weighting == "pretrain" || is.null(x$call)) {
    cat(ask(x, "brief"), "\n", sep = "")
  }
  if (x$method == "linear") {
    estimates <- stats::coef(x)
    cat(if (x$weighting == "pretrain" || is.null(x$call)) "\n", "Coefficients:\n", sep = "")
    print(estimates, digits = digits, ...)
    cat("\nDegrees of freedom:", x$nobs, "total;", x$nobs - NROW(estimates), "residual\n")
  }
  if (!is.null(x$na.action)) cat("(", stats::naprint(x$na.action), ")\n", sep = "")
  invisible(x)
}

print_call <- function(call) {
  if (!is.null(call)) cat("Call:", deparse(call, nlines = 10), "", sep = "\n")
}
