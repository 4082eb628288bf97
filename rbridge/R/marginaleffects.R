# Methods for marginaleffects. Several levels become its `group`.
#
# It finds standard errors by nudging each parameter and predicting again.
# nolint start: object_name_linter.

#' @exportS3Method marginaleffects::get_coef
get_coef.cqr <- function(model, ...) {
  values <- as.matrix(coefficient_values(model))
  prefixes <- if (length(model$tau) > 1) paste0(colnames(values)[col(values)], ":")
  stats::setNames(as.vector(values), paste0(prefixes, rownames(values)))
}

#' @exportS3Method marginaleffects::set_coef
set_coef.cqr <- function(model, coefs, ...) {
  model$nudge <- matrix(coefs - get_coef.cqr(model), ncol = length(model$tau))
  model
}

#' @exportS3Method marginaleffects::get_vcov
get_vcov.cqr <- function(model, vcov = NULL, ...) {
  if (is.function(vcov)) vcov <- vcov(model)
  if (isFALSE(vcov) || is.matrix(vcov)) {
    return(if (is.matrix(vcov)) vcov)
  }
  if (is.null(vcov) || isTRUE(vcov)) vcov <- partner_errors(model)
  if (is.language(vcov)) abort("`vcov` cannot be a formula. Give `cluster` to cqr().")
  covariance <- ask(model, "joint_estimates", se = errors_for(model, vcov))$covariance
  `dimnames<-`(covariance, rep(list(names(get_coef.cqr(model))), 2))
}

#' @exportS3Method marginaleffects::get_predict
get_predict.cqr <- function(model, newdata = insight::get_data(model), type = "response", ...) {
  choose_one(type, "response", "type")
  frame <- pack_later(model$spec, newdata, "newdata")
  values <- member(model, "predict", newdata = frame)$values
  if (!is.null(model$nudge)) {
    values <- values + ask(model, "design_matrix", newdata = frame) %*% model$nudge
  }
  found <- data.frame(estimate = as.vector(values))
  if (length(model$tau) > 1) found$group <- rep(get_group_names.cqr(model), each = nrow(values))
  found$rowid <- rep(newdata[["rowid"]], length(model$tau))
  found
}

#' @exportS3Method marginaleffects::get_group_names
get_group_names.cqr <- function(model, ...) {
  if (length(model$tau) > 1) tau_labels(model$tau) else "main_marginaleffect"
}

# hypotheses() reads the nudged parameters from here.
#' @exportS3Method insight::get_parameters
get_parameters.cqr <- function(x, ...) {
  values <- get_coef.cqr(x) + as.vector(x$nudge %||% 0)
  data.frame(Parameter = names(values), Estimate = unname(values))
}
# nolint end
