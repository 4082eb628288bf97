# From a formula to its specification: the terms, the raw variables and the learned blocks.

# `reserved` names the columns of weights and clusters, which a dot leaves out, as it does offsets.
read_formula <- function(formula, data, reserved) {
  reserved <- c(reserved, unlist(lapply(offset_terms(formula), symbols)))
  columns <- names(data)[!names(data) %in% reserved]
  if ("." %in% all.vars(formula)) {
    for (name in columns[duplicated(columns)]) require_column(name, data, "data")
  }
  empty <- list2DF(stats::setNames(rep(list(logical()), length(columns)), columns))
  tryCatch(
    stats::terms(formula, data = if (length(columns)) empty, simplify = FALSE),
    error = function(error) abort("Cannot read the formula: ", conditionMessage(error))
  )
}

find_variables <- function(terms, scope) {
  refuse_specials(terms, scope)
  exprs <- as.list(attr(terms, "variables"))[-1]
  names(exprs) <- vapply(exprs, deparse1, "")
  pattern <- attr(terms, "factors")
  if (!length(pattern)) pattern <- matrix(0L, length(exprs), 0)
  written <- stats::setNames(rownames(pattern) %||% names(exprs), names(exprs))
  rownames(pattern) <- names(exprs)
  response <- names(exprs)[attr(terms, "response")]
  labels <- names(exprs)[rowSums(pattern) > 0]
  if (!length(labels) && !attr(terms, "intercept")) {
    abort("The formula has no terms. For quantiles of the response, use `~ 1`.")
  }
  offsets <- names(exprs)[attr(terms, "offset")]
  labels <- among(names(exprs), c(labels, offsets))

  censoring <- if (length(response)) read_censoring(exprs[[1]], scope)
  if (length(response)) exprs[[1]] <- censoring$call
  state <- random_state()
  outcome <- if (length(response)) evaluate_in_data(exprs[[1]], scope)
  if (is.function(outcome)) require_column(response, scope$data, "data")
  if (inherits(outcome, "Surv")) abort("Write Surv() as the whole left side of the formula.")
  scope$rows <- NROW(outcome %||% scope$data)
  scope$names <- names(outcome)
  # A response such as dither(y) is drawn once, and is then data like any other.
  drawn <- if (!identical(state, random_state())) add_variable(exprs[[1]], outcome, scope)
  calls <- lapply(exprs[c(if (is.null(drawn)) response, labels)], lift_block, scope)
  if (!is.null(drawn)) calls <- c(stats::setNames(list(drawn), response), calls)
  if (length(response) && is.call(calls[[1]])) {
    # Python finds a missing response by its variables. If that would mislead, it gets the result.
    inputs <- scope$values[among(symbols(calls[[1]]), names(scope$values))]
    if (any(is_incomplete(inputs, scope$rows) != is_incomplete(list(outcome), scope$rows))) {
      calls[[1]] <- add_variable(exprs[[1]], outcome, scope)
    }
  }
  list(
    response = response, calls = calls, written = written, pattern = pattern, offsets = offsets,
    intercept = attr(terms, "intercept") == 1, censoring = censoring$kind,
    variables = declare_factors(scope$variables, calls),
    unused = exprs[setdiff(names(exprs), names(calls))]
  )
}

# `rows` gives the rows that the `response` and the `covariates` each learn from.
learn_spec <- function(found, scope, rows, contrasts) {
  spec <- found[c("response", "pattern", "intercept", "variables", "offsets")]
  spec$censoring <- found$censoring
  spec$blocks <- Map(
    function(call, label) {
      values <- scope$values[among(symbols(call), names(scope$values))]
      chosen <- rows[[if (label %in% spec$response) "response" else "covariates"]]
      if (is.call(call)) values <- lapply(values, take_rows, chosen)
      c(learn_block(call, values, spec, scope), written = found$written[[label]])
    },
    found$calls, names(found$calls)
  )
  inputs <- lapply(spec$blocks, `[[`, "inputs")
  is_response <- seq_along(inputs) == length(spec$response)
  spec$outputs <- as.character(unlist(inputs[is_response]))
  spec$inputs <- as.character(unique(unlist(inputs[!is_response])))
  if (length(spec$outputs) && all(spec$outputs %in% spec$inputs)) {
    abort("'", spec$outputs[1], "' is on both sides of the formula. Drop it from the right.")
  }
  spec$variables <- spec$variables[unique(c(spec$outputs, spec$inputs))]
  spec$env <- capture_constants(spec, scope$env)
  spec$contrasts <- check_contrasts(contrasts, spec$blocks)
  spec$default_contrasts <- getOption("contrasts")
  spec
}

check_contrasts <- function(contrasts, blocks) {
  factors <- names(Filter(function(block) is_categorical(block$prototype), blocks))
  is_named <- is.list(contrasts) && !is.null(names(contrasts))
  if (length(contrasts) && !(is_named && all(names(contrasts) %in% factors))) {
    abort("`contrasts` must be a list named by the formula's factors: ", toString(factors), ".")
  }
  contrasts
}

# A saved fit carries the constants and functions that its formula names, and nothing else.
capture_constants <- function(spec, env) {
  exprs <- c(lapply(spec$blocks, `[[`, "call"), lapply(spec$variables, `[[`, "expr"))
  per_row <- c(names(spec$variables), unlist(lapply(spec$variables, `[[`, "needs")))
  constants <- setdiff(unlist(lapply(exprs, symbols)), per_row)
  captured <- new.env(parent = globalenv())
  for (name in unique(unlist(lapply(Filter(is.call, exprs), all.names)))) {
    value <- get0(name, env, mode = if (name %in% constants) "any" else "function")
    if (is.null(value) || identical(value, get0(name, baseenv()))) next
    captured[[name]] <- deep_copy(value)
  }
  captured
}

pack_formula <- function(spec, text, is_linear) {
  columns <- function(block) {
    pack_text(unlist(lapply(spec$variables[block$inputs], `[[`, "columns")))
  }
  # Python counts time in days, and a linear coefficient must be in the column's own unit.
  is_bare <- function(block) {
    is.symbol(block$call) && !is.matrix(block$prototype) &&
      !(is_linear && inherits(block$prototype, c("POSIXct", "difftime")))
  }
  is_numbered <- function(block) {
    numbers <- as_numbers(levels(block$prototype))
    length(numbers) && !anyNA(numbers) && !anyDuplicated(numbers) &&
      is.numeric(spec$variables[[block$inputs[1]]]$prototype)
  }
  is_response <- names(spec$blocks) %in% spec$response
  bare <- Filter(is_bare, spec$blocks)
  packed <- list(
    text = text,
    response = c(spec$response, "")[1],
    response_variables = if (any(is_response)) columns(spec$blocks[[1]]) else list(),
    uses = lapply(spec$blocks[!is_response], columns),
    factors = pack_text(names(Filter(function(x) x$declared, spec$variables))),
    bare = pack_text(names(bare)[names(bare) %in% names(spec$variables)]),
    numbered = pack_text(names(Filter(is_numbered, spec$blocks))),
    callback = formula_callback(spec)
  )
  if (length(spec$offsets)) packed$offset_labels <- pack_text(spec$offsets)
  packed$censoring <- spec$censoring
  packed
}
