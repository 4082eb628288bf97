# Methods for emmeans, which serves linear fits.

#' @exportS3Method emmeans::recover_data
recover_data.cqr <- function(object, data = NULL, # nolint: object_name_linter.
                             params = "pi", ...) {
  if (object$method != "linear") {
    # emmeans raises a text as its error.
    return("emmeans needs a linear fit. For a network, use marginaleffects::avg_predictions().")
  }
  require_r_formula(object)
  terms <- stats::delete.response(learned_terms(object))
  constants <- setdiff(all.vars(terms), unlist(lapply(object$spec$variables, `[[`, "needs")))
  call <- object$call
  call$weights <- NULL
  emmeans::recover_data(
    call, terms, object$na.action,
    data = data %||% raw_frame(object), params = c(params, constants),
    pwts = given_weights(object), ...
  )
}

# Terms whose transforms carry what they learned, since emmeans evaluates them on its grid.
learned_terms <- function(fit) {
  intercept <- if (fit$spec$intercept) "1" else "0"
  labels <- c(attr(fit$terms, "term.labels"), fit$spec$offsets, intercept)
  terms <- stats::terms(stats::reformulate(labels, fit$formula[[2]], env = environment(fit$terms)))
  sources <- lapply(fit$spec$variables, `[[`, "expr")
  calls <- lapply(as.list(attr(terms, "variables"))[-1], function(expr) {
    do.call(substitute, list(fit$spec$blocks[[deparse1(expr)]]$call, sources))
  })
  structure(terms, predvars = as.call(c(quote(list), calls)))
}

#' @exportS3Method emmeans::emm_basis
emm_basis.cqr <- function(object, trms, xlev, grid, # nolint: object_name_linter.
                          tau = object$tau, se = NULL, mode = NULL, ...) {
  options <- list(...)[among(...names(), unlist(error_options))]
  se <- do.call(errors_for, c(list(object, se %||% partner_errors(object)), options))
  frame <- pack_later(object$spec, grid, "at")
  basis <- ask(object, "linear_basis", newdata = frame, tau = tau, se = se)
  list(
    X = basis$matrix, bhat = basis$values, nbasis = matrix(NA),
    V = basis$covariance, dffun = function(k, dfargs) dfargs$df, dfargs = list(df = basis$df),
    misc = tau_factor(basis$tau, for_ggeffects = !is.null(mode))
  )
}

# ggemmeans(), which alone passes a `mode`, averages over every factor but the focal terms and those
# that they are nested in. Of the latter it shows only one called response.level.
tau_factor <- function(tau, for_ggeffects) {
  if (!for_ggeffects || length(tau) == 1) {
    return(list(ylevs = list(tau = tau)))
  }
  list(ylevs = list(response.level = tau_labels(tau)), postGridHook = nest_in_taus)
}

nest_in_taus <- function(grid, ...) {
  for (name in grid@roles$predictors) {
    grid@model.info$nesting[[name]] <- c(grid@model.info$nesting[[name]], "response.level")
  }
  grid
}
