#' The model frame and the model matrix
#'
#' On new `data`, transforms keep what they learned from the source and factors keep its levels.
#'
#' @param formula,object A fit from [cqr()].
#' @param data Other rows. The response may be absent, and rows with missing values are dropped.
#' @param contrasts.arg As in [model.matrix()]. By default, the fit's.
#' @param ... Not used, with a warning.
#' @return As for [lm()].
#' @examplesIf pycqr_available()
#' fit <- cqr(breaks ~ tension, data = warpbreaks, method = "linear")
#' model.matrix(fit, data.frame(tension = "H"))
#' @export
model.frame.cqr <- function(formula, data = NULL, ...) {
  warn_unused(...)
  fit <- formula
  if (is.null(fit$terms)) {
    if (!is.null(data)) require_r_formula(fit)
    return(structure(ask(fit, "source_rows"), row.names = kept_rows(fit)$labels))
  }
  if (is.null(data)) source_frame(fit) else later_frame(fit, as_data(data, "data"))
}

source_frame <- function(fit) {
  rows <- deep_copy(kept_rows(fit))
  columns <- lapply(fit$spec$blocks, evaluate_block, rows$values, fit$spec$env)
  columns <- lapply(columns, function(x) if (has_unused_levels(x)) droplevels(x) else x)
  columns[["(weights)"]] <- given_weights(fit)
  structure(
    columns,
    class = "data.frame", row.names = rows$labels,
    terms = with_offsets_placed(fit$terms, fit$spec, columns), na.action = fit$na.action
  )
}

has_unused_levels <- function(x) {
  is.factor(x) && !all(tabulate(x, nlevels(x)) > 0)
}

later_frame <- function(fit, data) {
  spec <- fit$spec
  has_response <- all(unlist(lapply(spec$variables[spec$outputs], `[[`, "needs")) %in% names(data))
  names <- unique(c(if (has_response) spec$outputs, spec$inputs))
  values <- read_variables(spec, names, data, "data")
  blocks <- if (has_response) spec$blocks else spec$blocks[-1]
  columns <- lapply(blocks, evaluate_block, values, spec$env)
  for (name in names(like <- Filter(is.factor, source_factors(fit)))) {
    columns[[name]] <- as_source_factor(columns[[name]], like[[name]], name)
  }
  terms <- if (has_response) fit$terms else stats::delete.response(fit$terms)
  stats::na.omit(structure(
    columns,
    class = "data.frame", row.names = row_labels(data, NROW(c(values, data)[[1]])),
    terms = with_offsets_placed(terms, spec, columns)
  ))
}

source_factors <- function(fit) {
  columns <- Filter(is_categorical, source_frame(fit)[-1])
  lapply(columns, function(x) if (is.character(x)) factor(x) else x)
}

as_source_factor <- function(x, like, name) {
  if (length(new <- setdiff(as.character(x), c(levels(like), NA)))) {
    abort("'", name, "' has levels in `data` that the source lacks: ", toString(new), ".")
  }
  `attributes<-`(match(as.character(x), levels(like)), attributes(unname(like)))
}

#' @rdname model.frame.cqr
#' @export
model.matrix.cqr <- function(object, data = NULL, contrasts.arg = NULL, ...) {
  warn_unused(...)
  require_r_formula(object)
  frame <- stats::model.frame(object, data)
  old <- options(contrasts = object$spec$default_contrasts %||% getOption("contrasts"))
  on.exit(options(old))
  chosen <- utils::modifyList(as.list(object$spec$contrasts), as.list(contrasts.arg))
  stats::model.matrix(used_terms(attr(frame, "terms")), frame, if (length(chosen)) chosen)
}

# A variable that the formula subtracts is in its terms, but not in the frame.
used_terms <- function(terms) {
  pattern <- attr(terms, "factors")
  is_used <- seq_len(length(attr(terms, "variables")) - 1) == attr(terms, "response")
  if (length(pattern)) {
    is_used <- is_used | rowSums(pattern) > 0
    attr(terms, "factors") <- pattern[is_used, , drop = FALSE]
  }
  `attr<-`(terms, "variables", attr(terms, "variables")[c(TRUE, is_used)])
}

require_r_formula <- function(fit) {
  if (is.null(fit$terms)) abort("This needs a fit that was made in R. This one was made in Python.")
}
