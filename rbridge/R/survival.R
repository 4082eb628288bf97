# Surv(time, event) on the left of a formula. Python reads the event's coding, so that later rows
# are read as the source's were.

# The response as a `call` that gives times and events, and its `kind` of censoring, if it has any.
read_censoring <- function(expr, scope) {
  parts <- switch(call_name(expr), Surv = surv_parts(expr, scope), Curv = curv_parts(expr, scope))
  value <- if (is.symbol(expr)) look_up(deparse1(expr), scope)
  if (call_name(expr) %in% extractors) value <- evaluate_in_data(expr, scope)
  if (inherits(value, "Surv")) {
    parts <- list(kind = attr(value, "type"), columns = lapply(seq_len(ncol(value)), function(j) {
      bquote(.(expr)[, .(j)])
    }))
  }
  if (is.null(parts)) {
    return(list(call = expr))
  }
  py("require_kind", kind = parts$kind, columns = length(parts$columns))
  columns <- c(parts$columns, call("==", parts$columns[[1]], parts$columns[[1]]))[1:2]
  values <- lapply(columns, evaluate_in_data, scope)
  if (is.factor(values[[2]]) && nlevels(values[[2]]) > 2) {
    py("require_kind", kind = "mstate", columns = 2)
  }
  if (any(vapply(values, function(x) is.factor(x) || is.character(x), NA))) {
    abort("In ", deparse1(expr), ", the time must be a number and the event a number or a ",
          "logical. Compare text with the value that marks an event, as in status == 'dead'.")
  }
  list(call = as.call(c(quote(cbind), columns)), kind = parts$kind)
}

surv_parts <- function(expr, scope) {
  given <- matched_arguments(expr, function(time, time2, event, type) NULL)
  list(kind = kind_of_censoring(given$type %||% "right", scope),
       columns = unname(given[among(c("time", "time2", "event"), names(given))]))
}

# quantreg's form, for a limit that every row has.
curv_parts <- function(expr, scope) {
  given <- matched_arguments(expr, function(y, yc, ctype) NULL)
  kind <- kind_of_censoring(given$ctype %||% "left", scope)
  is_seen <- call(if (kind == "left") ">" else "<", given[["y"]], given$yc)
  list(kind = kind, columns = list(given[["y"]], is_seen))
}

matched_arguments <- function(expr, usage) {
  given <- tryCatch(as.list(match.call(usage, expr))[-1], error = function(error) NULL)
  if (!names(formals(usage))[1] %in% names(given)) {
    abort(call_name(expr), "() takes ", toString(names(formals(usage))), ".")
  }
  given
}

kind_of_censoring <- function(expr, scope) {
  as.character(eval(expr, scope$env))[1]
}
