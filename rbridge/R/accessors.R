#' The parts of a fit
#'
#' These have the shapes and labels of their counterparts in 'quantreg': a vector for one level,
#' and a matrix with a column for each level for several. `fit$coefficients`, `fit$fitted.values`,
#' `fit$residuals`, `fit$weights`, `fit$model`, `fit$rho` and `fit$sol` work too, and are computed
#' when asked for. `fit$temper` is the power of the density ratio that training used.
#'
#' A network's coefficients are the effects of the raw variables, averaged over the target. The
#' weights are those that were given, or else the training weights, with mean 1.
#'
#' @param object,x,formula A fit from [cqr()].
#' @param name A component's name.
#' @param digits Significant digits.
#' @param ... Not used.
#' @return As for [lm()].
#' @examples
#' fit <- cqr(Ozone ~ Wind, c(0.25, 0.75), airquality, na.action = na.exclude, method = "linear")
#' coef(fit)
#' head(residuals(fit))
#' nobs(fit)
#' @importFrom stats anova coef confint effects fitted formula logLik model.frame nobs predict
#' @importFrom stats residuals vcov weights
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
  found <- ask(object, "coefficients")
  by_level(found$values, as.character(found$terms), object$tau)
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
  as.vector(evaluate_block(fit$spec$blocks[[1]], rows$values, fit$spec$env)) - fitted_values(fit)
}

weight_values <- function(fit) {
  rows <- .subset2(fit, "rows")
  if (!is.null(rows$weights) || fit$weighting == "none") {
    return(unname(rows$weights))
  }
  weights <- member(fit, "weights")
  if (is.null(rows$used)) weights else replace(numeric(length(rows$labels)), rows$used, weights)
}

#' @rdname cqr-methods
#' @export
fitted.cqr <- function(object, ...) {
  stats::napredict(object$na.action, fitted_values(object))
}

#' @rdname cqr-methods
#' @export
residuals.cqr <- function(object, ...) {
  stats::naresid(object$na.action, residual_values(object))
}

#' @rdname cqr-methods
#' @export
weights.cqr <- function(object, ...) {
  weights <- weight_values(object)
  if (!is.null(weights)) stats::napredict(object$na.action, weights)
}

#' @rdname cqr-methods
#' @export
nobs.cqr <- function(object, ...) {
  object$nobs
}

#' @rdname cqr-methods
#' @export
formula.cqr <- function(x, ...) {
  if (is.null(x$terms)) x$formula else stats::formula(x$terms)
}

#' @rdname cqr-methods
#' @export
model.frame.cqr <- function(formula, ...) {
  fit <- formula
  rows <- kept_rows(fit)
  if (is.null(fit$terms)) {
    return(structure(ask(fit, "source_rows"), row.names = rows$labels))
  }
  columns <- lapply(fit$spec$blocks, evaluate_block, rows$values, fit$spec$env)
  columns <- lapply(columns, function(x) if (has_unused_levels(x)) droplevels(x) else x)
  columns[["(weights)"]] <- rows$weights
  structure(
    columns,
    class = "data.frame", row.names = rows$labels, terms = fit$terms, na.action = fit$na.action
  )
}

has_unused_levels <- function(x) {
  is.factor(x) && !all(tabulate(x, nlevels(x)) > 0)
}

objective <- function(fit) {
  rows <- kept_rows(fit)
  ask(fit, "objective", unit = mean(take_rows(rows$weights, rows$used) %||% 1))
}

#' @rdname cqr-methods
#' @export
logLik.cqr <- function(object, ...) {
  if (object$method != "linear") {
    abort("A network has no likelihood. Use compare() or glance() for its held-out loss.")
  }
  df <- NROW(stats::coef(object))
  structure(objective(object)$likelihood, df = df, nobs = object$nobs, class = "logLik")
}

process_table <- function(fit) {
  found <- objective(fit)
  table <- rbind(tau = fit$tau, Qbar = found$mean, Obj.Fun = found$rho, as.matrix(stats::coef(fit)))
  `colnames<-`(table, NULL)
}

#' @rdname cqr-methods
#' @export
`$.cqr` <- function(x, name) {
  if (name %in% names(x)) {
    return(.subset2(x, name))
  }
  # Scripts for rq() read these, often by a prefix. A network's would cost as much as its fit.
  computed <- list(
    coefficients = stats::coef, fitted.values = fitted_values, residuals = residual_values,
    weights = weight_values, model = function(x) if (!is.null(x$rows)) stats::model.frame(x),
    rho = function(x) objective(x)$rho, sol = process_table, shift = shift_report,
    temper = function(x) member(x, "temper")
  )
  found <- pmatch(name, names(computed))
  if (!is.na(found)) computed[[found]](x)
}

#' @rdname cqr-methods
#' @export
print.cqr <- function(x, digits = getOption("digits"), ...) {
  print_call(x$call)
  if (x$method != "linear" || x$weighting == "pretrain" || is.null(x$call)) {
    cat(ask(x, "brief"), "\n", sep = "")
  }
  if (x$method == "linear") {
    estimates <- stats::coef(x)
    cat(if (x$weighting == "pretrain" || is.null(x$call)) "\n", "Coefficients:\n", sep = "")
    print(estimates, digits = digits)
    cat("\nDegrees of freedom:", x$nobs, "total;", x$nobs - NROW(estimates), "residual\n")
  }
  if (!is.null(x$na.action)) cat("(", stats::naprint(x$na.action), ")\n", sep = "")
  invisible(x)
}

print_call <- function(call) {
  if (!is.null(call)) cat("Call:", deparse(call, nlines = 10), "", sep = "\n")
}
