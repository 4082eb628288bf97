# A block is one evaluated factor of the formula, such as `x`, `poly(x, 2)` or `factor(g)`.
# Its transforms learn their state once, on the source, and Python asks for it on any rows after.

factor_makers <- c("factor", "as.factor", "ordered", "as.ordered")
stateful <- c("scale", "poly", "ns", "bs")

# The names that an expression uses other than by calling them a factor.
measured <- function(expr) {
  if (!is.call(expr)) {
    return(symbols(expr))
  }
  parts <- as.list(expr)[-1]
  if (call_name(expr) %in% c(factor_makers, "interaction")) parts <- Filter(is.call, parts)
  unlist(lapply(parts, measured))
}

declare_factors <- function(variables, calls) {
  bare <- vapply(Filter(is.symbol, calls), as.character, "")
  numbers <- unlist(lapply(calls, measured))
  for (name in names(variables)) {
    x <- variables[[name]]$prototype
    is_time <- inherits(x, c("Date", "POSIXct", "difftime"))
    variables[[name]]$declared <- !name %in% (if (is.character(x)) bare else numbers) && !is_time
  }
  variables
}

learn_block <- function(call, values, spec, scope) {
  rows <- NROW(values[[1]])
  withCallingHandlers(
    {
      call <- freeze(call, values, spec, scope$env)
      value <- if (is.symbol(call)) values[[as.character(call)]]
      if (is.null(value)) {
        found <- evaluate_present(call, values, scope$env)
        value <- found$value
        rows <- length(found$rows %||% seq_len(rows))
        call <- stats::makepredictcall(value, call)
      }
    },
    error = function(error) explain_failure(call, error, scope)
  )
  if (!is.atomic(value) || NROW(value) != rows) {
    abort(deparse1(call), " must give one value, or one row of values, for each row.")
  }
  list(
    call = call,
    inputs = among(symbols(call), names(spec$variables)),
    prototype = take_rows(as_variable(value), integer())
  )
}

# R remembers only the outermost transform, and no factor's levels. This remembers the rest.
freeze <- function(expr, values, spec, env, is_inner = FALSE) {
  if (!is.call(expr) || call_name(expr) %in% c("function", "::", "~")) {
    return(expr)
  }
  name <- call_name(expr)
  expr <- as.call(c(expr[[1]], lapply(as.list(expr)[-1], freeze, values, spec, env, TRUE)))
  if (name %in% stateful && is_inner) {
    return(stats::makepredictcall(evaluate_present(expr, values, env)$value, expr))
  }
  if (name %in% factor_makers) freeze_levels(expr, values, spec) else expr
}

freeze_levels <- function(expr, values, spec) {
  maker <- sub("^as\\.", "", call_name(expr))
  matched <- match.call(factor, expr)
  name <- if (is.symbol(matched$x)) as.character(matched$x) else ""
  x <- values[[name]]
  is_kept <- is.factor(x) && maker != call_name(expr) # as.factor() drops no level of a factor
  if (!isTRUE(spec$variables[[name]]$declared) || !is.null(matched$levels) || is_kept) {
    return(expr)
  }
  matched[[1]] <- as.name(maker)
  matched$levels <- as.vector(sort(unique(x), na.last = TRUE))
  matched
}

# poly() refuses missing values, so a transform that fails is tried on the complete rows.
evaluate_present <- function(call, values, env) {
  values <- values[among(symbols(call), names(values))]
  if (!anyNA(values, recursive = TRUE)) {
    return(list(value = eval(call, values, env)))
  }
  tryCatch(list(value = eval(call, values, env)), error = function(error) {
    rows <- which(!is_incomplete(values, NROW(values[[1]])))
    list(value = if (length(rows)) eval(call, lapply(values, take_rows, rows), env), rows = rows)
  })
}

evaluate_block <- function(block, values, env) {
  values <- values[block$inputs]
  rows <- NROW(values[[1]])
  if (rows == 1) { # poly(x, z) would read a single z as its degree
    return(take_rows(evaluate_block(block, lapply(values, take_rows, c(1, 1)), env), 1))
  }
  found <- if (rows) suppressWarnings(evaluate_present(block$call, values, env))
  value <- as_variable(found$value %||% block$prototype)
  if (is.null(found$rows)) value else take_rows(value, match(seq_len(rows), found$rows))
}

# Python holds times as days, and text as a factor. The formula must see what the user gave.
restore_variable <- function(variable, table) {
  x <- table[[variable$columns[1]]]
  like <- variable$prototype
  if (is.matrix(like)) {
    x <- do.call(cbind, unname(table[variable$columns]))
    colnames(x) <- colnames(like)
  } else if (is.factor(like)) {
    x <- match(levels(x), unlist(pack_text(levels(like))))[x]
    attributes(x) <- attributes(unname(like))
  } else if (inherits(like, c("Date", "POSIXct", "difftime"))) {
    if (inherits(like, "POSIXct")) x <- round(x * 86400, 6)
    if (inherits(like, "difftime")) x <- as.numeric(.difftime(x, "days"), units = units(like))
    attributes(x) <- attributes(unname(like))
  } else if (!is.numeric(like) || variable$declared) {
    x <- as.vector(x, typeof(like))
  }
  x
}

pack_blocks <- function(spec, request) {
  blocks <- spec$blocks[unlist(request$labels)]
  inputs <- unique(unlist(lapply(blocks, `[[`, "inputs")))
  values <- lapply(spec$variables[inputs], restore_variable, request$table)
  packed <- Map(
    function(block, label) {
      value <- withCallingHandlers(
        evaluate_block(block, values, spec$env),
        error = function(error) abort("Cannot evaluate ", label, ": ", conditionMessage(error))
      )
      if (NROW(value) != NROW(values[[1]])) {
        abort(label, " depends on the other rows in the frame: it must give a value for each row.")
      }
      if (!is_categorical(block$prototype)) {
        value <- structure(as.double(value), dim = dim(value))
      }
      pack_vector(value, label)
    },
    blocks, names(blocks)
  )
  unname(packed)
}

is_categorical <- function(x) {
  is.factor(x) || is.character(x) || (is.logical(x) && !is.matrix(x))
}

# Python keeps this function alive, so it must not be able to reach the fit that would release it.
formula_callback <- function(spec) {
  force(spec)
  function(question, request) {
    answer <- switch(question, blocks = pack_blocks, terms = pack_terms)
    tryCatch(
      list(value = answer(spec, unpack(request))),
      error = function(error) list(error = conditionMessage(error))
    )
  }
}
