# Which rows a fit sees: `subset`, `na.action`, and the arguments that give a value for each row.

# As in rq(), the data come first and then the formula's environment. The caller is a last resort.
evaluate_argument <- function(expr, data, env, caller, name) {
  is_known <- vapply(symbols(expr), function(x) x %in% names(data) || exists(x, env), NA)
  withCallingHandlers(
    evaluate_with_na(expr, new_scope(data, if (all(is_known)) env else caller)),
    error = function(error) abort("Cannot evaluate `", name, "`: ", conditionMessage(error))
  )
}

# The `values` of a per-row argument, and the `column` that they are sent to Python as.
per_row <- function(expr, value, data, name, role = "data") {
  if (is.null(value)) {
    return(NULL)
  }
  if (inherits(value, "formula") && length(value) == 2) { # as the survey package writes them
    expr <- value[[2]]
    if (call_name(expr) == "+") abort("`", name, "` must name one variable, as in ~w.")
    value <- evaluate_argument(expr, data, environment(value), environment(value), name)
  }
  column <- if (is.symbol(expr) && deparse1(expr) %in% names(data)) deparse1(expr)
  if (is.null(column) && is.character(value) && length(value) == 1) {
    require_column(value, data, role)
    column <- value
  }
  if (is.function(value) && name == "weights") value <- call_weights(value, data)
  values <- as_variable(if (is.null(column)) value else data[[column]])
  # `weights = d$w` is still the column w to a dot.
  reserved <- column %||% if (call_name(expr) == "$") as.character(expr[[3]])
  if (is.null(column) && isTRUE(reserved %in% names(data)) && identical(value, data[[reserved]])) {
    column <- reserved
  }
  if (is.null(column) || column %in% c("none", "pretrain")) column <- private_column(name, data)
  list(values = values, column = column, reserved = reserved)
}

# A name such as `.cluster`, unless a column of the user's has it.
private_column <- function(name, data) {
  utils::tail(make.unique(c(names(data), paste0(".", name))), 1)
}

as_column <- function(given) {
  if (!is.null(given)) stats::setNames(list(given$values), given$column)
}

call_weights <- function(weights, data) {
  withCallingHandlers(weights(with_true_na(data)), error = function(error) {
    abort("The `weights` function failed on the frame: ", conditionMessage(error))
  })
}

require_length <- function(given, rows) {
  for (name in names(given)) {
    x <- given[[name]]$values
    if (!is.atomic(x) || length(x) != rows) {
      abort(
        "`", name, "` must be a column or one value for each of the ", rows,
        " rows of `data`, but it is a ", class(x)[1], " of length ", length(x), "."
      )
    }
  }
}

# What `na.action` means to Python, whether omitted rows are padded, and any action of the user's.
missing_policy <- function(action, missing, method) {
  is_given <- !is.null(action)
  action <- match.fun(action %||% getOption("na.action") %||% stats::na.omit)
  meanings <- c(na.omit = "drop", na.exclude = "drop", na.fail = "raise", na.pass = "keep")
  name <- Find(function(x) identical(action, getExportedValue("stats", x)), names(meanings))
  meaning <- if (is.null(name)) "drop" else meanings[[name]]
  if (!is_given && meaning == "drop" && !identical(method, "linear")) meaning <- "keep"
  list(
    missing = missing %||% meaning,
    class = if (identical(name, "na.exclude")) "exclude" else "omit",
    own = if (is.null(name)) action
  )
}

choose_subset <- function(subset, labels) {
  if (is.null(subset)) {
    return(NULL)
  }
  if (is.character(subset)) {
    return(match(subset, labels))
  }
  if (!(is.numeric(subset) || is.logical(subset)) || (is.logical(subset) &&
                                                        length(subset) > length(labels))) {
    abort("`subset` must be row numbers, or TRUE or FALSE for each row of `data`.")
  }
  seq_along(labels)[subset]
}

# An action of the user's own sees the raw variables, and may fill them in or drop rows.
apply_action <- function(action, values, rows) {
  frame <- structure(values, class = "data.frame", row.names = seq_len(rows))
  acted <- action(frame)
  kept <- match(seq_len(rows), as.integer(row.names(acted)))
  list(values = lapply(acted, take_rows, kept), dropped = is.na(kept))
}

# rq() also drops a row for an NA weight, or an NA in a variable that the formula subtracts.
dropped_beforehand <- function(given, unused, missing, rows) {
  weights <- given$weights$values
  dropped <- logical(rows)
  if (is.numeric(weights) && anyNA(weights) && !identical(missing, "raise")) {
    dropped <- is.na(weights) & !is.nan(weights)
  }
  if (identical(missing, "drop")) dropped | is_incomplete(unused, rows) else dropped
}

has_no_weight <- function(given, rows) {
  zero <- logical(rows)
  for (x in given[among(names(given), c("weights", "survey_weights"))]) {
    zero <- zero | x$values %in% 0
  }
  zero
}

# A linear fit learns its transforms from every row, as rq() does, so that coefficients agree.
# A network learns them from the rows that it trains on, as in Python.
learning_rows <- function(found, scope, given, chosen, missing, is_linear) {
  usable <- !has_no_weight(given, scope$rows)
  if (is_linear) {
    return(list(response = if (!all(usable)) which(usable), covariates = NULL))
  }
  needed <- found$calls[if (identical(missing, "keep")) c(found$response, found$offsets) else TRUE]
  inputs <- among(unlist(lapply(needed, symbols)), names(scope$values))
  usable <- usable & !is_incomplete(scope$values[inputs], scope$rows)
  rows <- if (is.null(chosen)) which(usable) else chosen[usable[chosen] %in% TRUE]
  if (!length(rows) || (is.null(chosen) && all(usable))) rows <- NULL
  list(response = rows, covariates = rows)
}

# The source after `subset`: its `values`, `labels` and per-row arguments, and the rows to `send`.
source_rows <- function(spec, found, scope, given, chosen, labels, policy) {
  values <- lapply(scope$values[names(spec$variables)], take_rows, chosen)
  unused <- lapply(found$unused, function(x) take_rows(evaluate_in_data(x, scope), chosen))
  for (name in names(given)) given[[name]]$values <- take_rows(given[[name]]$values, chosen)
  labels <- take_rows(labels, chosen)
  if (!is.null(chosen) && (anyNA(chosen) || anyDuplicated(chosen))) {
    labels <- make.unique(unlist(pack_text(labels)))
  }
  dropped <- dropped_beforehand(given, unused, policy$missing, length(labels))
  if (!is.null(policy$own)) {
    acted <- apply_action(policy$own, values, length(labels))
    values <- acted$values
    dropped <- dropped | acted$dropped
  }
  list(values = values, labels = labels, given = given, send = if (any(dropped)) which(!dropped))
}

# Python drops rows of weight zero, but rq() keeps them among the fitted values and residuals.
record_rows <- function(spec, source, used, policy) {
  count <- length(source$labels)
  sent <- source$send %||% seq_len(count)
  used <- take_rows(sent, used)
  kept <- used
  if (length(used) < count) {
    zero <- intersect(which(has_no_weight(source$given, count)), sent)
    needed <- spec$blocks[if (policy$missing == "keep") c(spec$response, spec$offsets) else TRUE]
    blocks <- lapply(needed, evaluate_block, lapply(source$values, take_rows, zero), spec$env)
    kept <- sort(c(used, zero[!is_incomplete(blocks, length(zero))]))
  }
  omitted <- if (length(kept) < count) seq_len(count)[-kept]
  list(
    rows = deep_copy(list(
      values = lapply(source$values, take_rows, if (length(omitted)) kept),
      labels = take_rows(source$labels, if (length(omitted)) kept),
      weights = take_rows(source$given$weights$values, if (length(omitted)) kept),
      design_weights = take_rows(source$given$survey_weights$values, if (length(omitted)) kept),
      sites = site_values(source$given, if (length(omitted)) kept),
      used = if (length(used) < length(kept)) match(used, kept)
    )),
    na.action = if (length(omitted)) {
      structure(omitted, names = source$labels[omitted], class = policy$class)
    }
  )
}
