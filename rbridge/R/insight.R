# Methods for insight, through which marginaleffects and ggeffects learn about a model.
# nolint start: object_name_linter.

#' @exportS3Method insight::get_data
get_data.cqr <- function(x, additional_variables = FALSE, source = "environment", ...) {
  frame <- raw_frame(x, additional_variables = isTRUE(additional_variables))
  if (is.null(frame)) {
    x$call$weights <- NULL
    return(with_true_na(NextMethod(source = "environment")))
  }
  if (!is.null(column <- find_weights.cqr(x))) frame[[column]] <- given_weights(x)
  is_coded <- vapply(x$spec$variables, function(v) v$declared && is.numeric(v$prototype), NA)
  coded <- among(names(which(is_coded)), names(frame))
  # ggeffects holds a column with this mark at a level, and any other number at its mean.
  if (source != "environment") frame[coded] <- lapply(frame[coded], structure, factor = TRUE)
  structure(frame, factors = if (length(coded)) coded)
}

# The call's `weights` may be a word, such as "pretrain", so the fit's own are named.
#' @exportS3Method insight::find_weights
find_weights.cqr <- function(x, ...) {
  columns <- x$spec$columns[among(c("weights", "survey_weights"), names(x$spec$columns))]
  if (!is.null(given_weights(x))) if (length(columns) == 1) columns[[1]] else "(weights)"
}

# Other packages average over the source, so an estimated ratio has no place in their weights.
#' @exportS3Method insight::get_weights
get_weights.cqr <- function(x, ...) {
  given_weights(x)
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
