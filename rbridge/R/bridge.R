# Calls into Python, the conditions that come back, and the fits that Python holds open.

session <- new.env(parent = emptyenv())
session$open <- new.env(parent = emptyenv())
session$released <- character()

py <- function(.name, ...) {
  arguments <- list(...)
  # Calling Python starts R's generator, and future would warn that a worker drew random numbers.
  if (is.null(random_state())) on.exit(restore_random_state(NULL))
  invoke <- getOption("pycqr.host") %||% connect()
  released <- session$released
  session$released <- character()
  reply <- invoke(.name, arguments, as.list(released))
  for (raised in reply$warnings) {
    classes <- c(condition_class(raised$kind), "pycqr_warning")
    warning(warningCondition(raised$message, class = classes))
  }
  if (!is.null(reply$error)) {
    abort(reply$error$message, class = condition_class(reply$error$kind))
  }
  unpack(reply$value)
}

ask <- function(.fit, .name, ...) {
  py(.name, fit = live(.fit), ...)
}

member <- function(.fit, .name, ...) {
  ask(.fit, "member", name = .name, options = list(...))
}

# OverlapWarning becomes pycqr_overlap_warning.
condition_class <- function(kind) {
  paste0("pycqr", tolower(gsub("([A-Z])", "_\\1", kind)))
}

abort <- function(..., class = "pycqr_input_error") {
  stop(errorCondition(paste0(...), class = c(class, "pycqr_error")))
}

# A token names a live Python object. After readRDS() it is unknown, and the bytes are read again.
live <- function(fit) {
  if (!inherits(fit, c("cqr", "cqr_ratio", "cqr_decomposition"))) {
    abort("This needs a fit from cqr(), not a ", class(fit)[1], ".")
  }
  handle <- fit$handle
  if (!exists(handle$token, session$open, inherits = FALSE)) {
    callback <- if (!is.null(fit$spec$blocks)) formula_callback(fit$spec)
    hold(py("reopen", content = fit$bytes, callback = callback), handle)
  }
  list(pycqr_fit = handle$token)
}

hold <- function(token, handle = new.env(parent = emptyenv())) {
  handle$token <- token
  assign(token, list(), session$open)
  reg.finalizer(handle, release)
  handle
}

# A finalizer may run in the middle of a Python call, so Python hears of it with the next one.
release <- function(handle) {
  if (exists(handle$token, session$open, inherits = FALSE)) {
    rm(list = handle$token, envir = session$open)
    session$released <- c(session$released, handle$token)
  }
}
