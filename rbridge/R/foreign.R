#' Open a fit that Python saved
#'
#' The fit can be summarised, plotted and used to predict. Its formula stays Python's, so
#' `formula()` gives text and `update()` does not apply. To save any fit from R, use [saveRDS()].
#'
#' @param path A file written by the `save()` method of a Python fit.
#' @return An object of class `cqr`.
#' @examplesIf pycqr_available()
#' path <- tempfile(fileext = ".pycqr")
#' invisible(cqr_data("engel")) # starts Python
#' engel <- reticulate::import("pycqr", convert = FALSE)$datasets$load("engel")
#' reticulate::import("pycqr")$cqr(engel$formula, engel$source, method = "linear")$save(path)
#' predict(read_cqr(path), data.frame(income = 1000))
#' @export
read_cqr <- function(path) {
  if (!is.character(path) || length(path) != 1 || !file.exists(path)) {
    abort("`path` must name a file that exists.")
  }
  adopt(py("load", path = normalizePath(path)))
}

# Python evaluates such a fit's formula, so R has only to pass it the right columns.
adopt <- function(held) {
  inputs <- as.character(held$variables)
  outputs <- as.character(held$response)
  variables <- lapply(stats::setNames(nm = union(outputs, inputs)), function(x) list(columns = x))
  spec <- list(variables = variables, inputs = inputs, outputs = outputs, columns = held$columns)
  spec$treatment <- held$treatment
  labels <- held$labels %||% held$used %||% seq_len(held$nobs)
  parts <- list(
    formula = held$formula, spec = spec, rows = if (held$has_rows) list(labels = labels),
    call = NULL, terms = NULL, na.action = NULL
  )
  class <- if (is.null(held$columns$group)) "cqr" else "cqr_decomposition"
  structure(c(held_parts(held), parts), class = class)
}
