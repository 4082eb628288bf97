# The offset() terms of a formula.

# terms() takes one that is subtracted or crossed for one that is added, and stats::offset() for a
# covariate, all without a word.
offset_terms <- function(formula) {
  refuse_offset(if (length(formula) == 3) formula[[2]])
  added_offsets(formula[[length(formula)]])
}

added_offsets <- function(expr) {
  name <- call_name(expr)
  if (name %in% c("+", "(")) {
    return(unlist(lapply(as.list(expr)[-1], added_offsets)))
  }
  if (name == "-" && length(expr) == 3) {
    refuse_offset(call("-", expr[[3]]))
    return(added_offsets(expr[[2]]))
  }
  if (is.call(expr) && identical(expr[[1]], quote(offset)) && length(expr) == 2) {
    refuse_offset(expr[[2]])
    return(list(expr))
  }
  refuse_offset(expr)
}

refuse_offset <- function(expr) {
  if (calls_offset(expr)) {
    abort(
      deparse1(expr), " is not supported in a formula. An offset has no coefficient, so it cannot ",
      "be in an interaction or a transform, or be subtracted. Add it alone, as + offset(z)."
    )
  }
}

calls_offset <- function(expr) {
  is.call(expr) && (call_name(expr) == "offset" || any(vapply(as.list(expr)[-1], calls_offset, NA)))
}

without_offsets <- function(expr) {
  if (!calls_offset(expr)) {
    return(expr)
  }
  if (call_name(expr) == "offset") 1 else as.call(lapply(as.list(expr), without_offsets))
}

# model.offset() finds the offsets by their places among a frame's columns.
with_offsets_placed <- function(terms, spec, columns) {
  `attr<-`(terms, "offset", if (length(spec$offsets)) match(spec$offsets, names(columns)))
}
