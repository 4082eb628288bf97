# Checks of arguments. None is ever ignored without a word.

choose_one <- function(value, choices, name) {
  tryCatch(match.arg(value, choices), error = function(error) {
    abort("`", name, "` must be one of ", toString(sQuote(choices, FALSE)), ".")
  })
}

refuse_unknown <- function(...) {
  if (...length()) abort("There is no argument '", (...names() %||% "(unnamed)")[1], "'.")
}

# `.known` are those that R's own functions pass along, and that cannot change the answer.
warn_unused <- function(..., .known = character()) {
  unused <- setdiff(sub("^$", "(unnamed)", ...names() %||% character(...length())), .known)
  if (length(unused)) {
    text <- paste0("Not used: ", toString(sQuote(unused, FALSE)), ".")
    warning(warningCondition(text, class = c("pycqr_argument_warning", "pycqr_warning")))
  }
}
