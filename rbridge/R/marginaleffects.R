# Methods for marginaleffects. Several levels become its `group`.
#
# It finds standard errors by nudging each parameter and predicting again. A linear fit's are its
# coefficients. A network's are the weights of its replicates, each of which moves the predictions
# as another sample might have.
# nolint start: object_name_linter.

#' @exportS3Method marginaleffects::get_coef
get_coef.cqr <- function(model, ...) {
  counts <- unlist(ask(model, "nudge_counts"))
  labels <- paste0(rep(names(counts), counts), sequence(counts))
  c(
    if (model$method == "linear") stacked_coefficients(model),
    stats::setNames(rep(resting_value, length(labels)), labels)
  )
}

# Only the change matters, and one unit of it is about a standard error. A nudge is from 1e-8 of
# the value to Richardson's 1e-4: here, too large for rounding to drown, and too small for a ratio
# or a logarithm of the predictions to bend.
resting_value <- 1e3

stacked_coefficients <- function(fit) {
  values <- as.matrix(coefficient_values(fit))
  prefixes <- if (length(fit$tau) > 1) paste0(colnames(values)[col(values)], ":")
  stats::setNames(as.vector(values), paste0(prefixes, rownames(values)))
}

#' @exportS3Method marginaleffects::set_coef
set_coef.cqr <- function(model, coefs, ...) {
  model$nudge <- unname(coefs - get_coef.cqr(model))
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
  covariance <- ask(model, "nudge_covariance", se = errors_for(model, vcov))
  `dimnames<-`(covariance, rep(list(names(get_coef.cqr(model))), 2))
}

#' @exportS3Method marginaleffects::get_predict
get_predict.cqr <- function(model, newdata = insight::get_data(model), type = "response",
                            mfx = NULL, ...) {
  choose_one(type, "response", "type")
  frame <- pack_later(model$spec, newdata, "newdata")
  is_contrast <- is.null(mfx) || mfx@calling_function != "predictions"
  nudge <- if (!is.null(model$nudge)) array(model$nudge)
  values <- ask(model, "nudged_predictions", newdata = frame, is_contrast = is_contrast,
                nudge = nudge)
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
  if (x$method != "linear" && !is.null(x$nudge)) {
    abort("A network has no coefficients to test. Use avg_slopes(fit, hypothesis =).")
  }
  values <- stacked_coefficients(x)
  values <- values + (x$nudge[seq_along(values)] %||% 0)
  data.frame(Parameter = names(values), Estimate = unname(values))
}
# nolint end
