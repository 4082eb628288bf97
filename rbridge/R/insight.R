# Methods for insight, through which marginaleffects and ggeffects learn about a model.
# nolint start: object_name_linter.

# The columns that the formula names, or NULL where the fit holds only what was made from them.
raw_frame <- function(fit) {
  is_column <- function(variable) is.symbol(variable$expr)
  if (!is.null(fit$rows$values) && all(vapply(fit$spec$variables, is_column, NA))) {
    deep_copy(structure(fit$rows$values, class = "data.frame", row.names = fit$rows$labels))
  }
}

#' @exportS3Method insight::get_data
get_data.cqr <- function(x, additional_variables = FALSE, ...) {
  frame <- raw_frame(x)
  if (is.null(frame)) {
    x$call$weights <- NULL
    return(NextMethod(source = "environment"))
  }
  if (isTRUE(additional_variables)) frame <- with_other_columns(frame, x)
  is_coded <- vapply(x$spec$variables, function(v) v$declared && is.numeric(v$prototype), NA)
  structure(frame, factors = if (any(is_coded)) names(which(is_coded)))
}

# For `by =`. The frame that the call names is used only if it still holds the fit's rows.
with_other_columns <- function(frame, fit) {
  data <- if (is.symbol(fit$call$data)) get0(deparse1(fit$call$data), environment(fit$formula))
  shared <- among(names(frame), names(data))
  if (!is.data.frame(data) || !length(shared)) {
    return(frame)
  }
  data <- as.data.frame(data)[match(row.names(frame), row.names(data)), , drop = FALSE]
  is_same <- identical(lapply(data[shared], as_variable), as.list(frame[shared]))
  if (is_same) cbind(frame, data[setdiff(names(data), shared)]) else frame
}

# The call's `weights` may be a word, such as "pretrain", and is never needed to predict.
#' @exportS3Method insight::find_weights
find_weights.cqr <- function(x, ...) {
  NULL
}

#' @exportS3Method insight::model_info
model_info.cqr <- function(x, ...) {
  insight::model_info(structure(list(call = x$call, terms = x$terms), class = "lm"), ...)
}

#' @exportS3Method insight::find_transformation
find_transformation.cqr <- function(x, ...) {
  insight::find_transformation(deparse1(stats::formula(x)[[2]]), ...)
}

#' @exportS3Method insight::link_inverse
link_inverse.cqr <- function(x, ...) {
  identity
}
# nolint end
