# The raw variables of a formula: which they are, and how they are read from a frame.
#
# A name with a value for each row is a raw variable. So is a piece such as `d$x` or
# `as.numeric(text)`, which cannot be rebuilt from plain columns. Any other value is a constant.

extractors <- c("$", "@", "[", "[[", "with", "get")
text_readers <- c("as.numeric", "as.double", "as.integer", "as.Date", "as.POSIXct", "nchar",
                  "substr", "substring", "sub", "gsub", "grepl", "strptime")

call_name <- function(expr) {
  head <- if (is.call(expr)) expr[[1]]
  if (is.call(head) && identical(head[[1]], quote(`::`))) head <- head[[3]]
  if (is.symbol(head)) as.character(head) else ""
}

# Unlike all.vars(), this leaves out the `x` of `d$x`.
symbols <- function(expr) {
  if (is.symbol(expr)) {
    return(as.character(expr)[nzchar(expr)])
  }
  if (!is.call(expr) || call_name(expr) %in% c("::", ":::")) {
    return(character())
  }
  parts <- if (call_name(expr) %in% c("$", "@")) list(expr[[2]]) else as.list(expr)[-1]
  unique(as.character(unlist(lapply(parts, symbols))))
}

# intersect() for names, without the type checks that cost more than a small fit can spare.
among <- function(names, known) {
  names[names %in% known]
}

require_column <- function(name, data, role) {
  if (sum(names(data) == name) != 1) {
    py("require_column", name = name, available = pack_text(names(data)), role = role)
  }
}

# `scope` holds the data, the formula's environment, the number of rows and the variables found.
new_scope <- function(data, env) {
  list2env(list(data = data, env = env, rows = NA, variables = list(), values = list()))
}

look_up <- function(name, scope) {
  if (name %in% names(scope$data)) scope$data[[name]] else get0(name, scope$env)
}

is_per_row <- function(value, scope) {
  (is.atomic(value) || inherits(value, "POSIXlt")) && isTRUE(NROW(value) == scope$rows)
}

evaluate_in_data <- function(expr, scope) {
  withCallingHandlers(
    evaluate_with_na(expr, scope),
    error = function(error) explain_failure(expr, error, scope)
  )
}

evaluate_with_na <- function(expr, scope) {
  values <- lapply(stats::setNames(nm = symbols(expr)), look_up, scope)
  classed <- lapply(Filter(is.object, values), with_true_na)
  eval(expr, c(classed, as.list(scope$data)), scope$env)
}

explain_failure <- function(expr, error, scope) {
  for (name in symbols(expr)) {
    value <- look_up(name, scope)
    if (is.null(value) || is.function(value)) require_column(name, scope$data, "data")
  }
  abort("Cannot evaluate ", deparse1(expr), ": ", conditionMessage(error))
}

# Record the raw variables of one factor of the formula, and write it in terms of them.
lift_block <- function(expr, scope) {
  lifted <- lift(expr, scope)
  if (any(symbols(lifted) %in% names(scope$variables))) {
    return(lifted)
  }
  if (is.symbol(expr)) require_column(as.character(expr), scope$data, "data")
  add_variable(expr, evaluate_in_data(expr, scope), scope)
}

lift <- function(expr, scope) {
  if (!is.language(expr) || call_name(expr) %in% c("function", "::", ":::", "~")) {
    return(expr)
  }
  inputs <- Filter(function(x) is_per_row(x, scope), lapply(symbols(expr), look_up, scope))
  if (is.symbol(expr)) {
    return(if (length(inputs)) add_variable(expr, inputs[[1]], scope) else expr)
  }
  is_opaque <- call_name(expr) %in% c(extractors, label_readers) ||
    (call_name(expr) %in% text_readers && any(vapply(inputs, is.character, NA)))
  if (is_opaque || !length(inputs)) {
    value <- tryCatch(suppressWarnings(evaluate_with_na(expr, scope)), error = function(e) NULL)
    lifted <- lift_value(expr, value, is_opaque, length(inputs) == 0, scope)
    if (!is.null(lifted)) {
      return(lifted)
    }
  }
  as.call(c(expr[[1]], lapply(as.list(expr)[-1], lift, scope)))
}

lift_value <- function(expr, value, is_opaque, is_constant, scope) {
  if (is_per_row(value, scope)) {
    if (is_opaque) add_variable(expr, value, scope)
  } else if (is_constant && is.atomic(value)) {
    deep_copy(value)
  }
}

add_variable <- function(expr, value, scope, name = deparse1(expr)) {
  if (!is_per_row(value, scope)) {
    abort(
      "'", name, "' must have one number, date or label for each of the ", scope$rows,
      " rows, but it is a ", class(value)[1], " of length ", NROW(value), "."
    )
  }
  needs <- Filter(
    function(x) x %in% names(scope$data) || NROW(look_up(x, scope)) >= scope$rows,
    symbols(expr)
  )
  for (column in among(needs, names(scope$data))) require_column(column, scope$data, "data")
  value <- as_variable(value)
  columns <- if (is.matrix(value)) paste0(name, column_labels(value)) else name
  taken <- c(names(scope$data), names(scope$variables))
  if (is.matrix(value)) columns <- make.unique(c(taken, columns))[-seq_along(taken)]
  if (!name %in% names(scope$variables)) {
    prototype <- take_rows(value, integer())
    scope$variables[[name]] <- list(
      expr = expr, needs = needs, columns = columns, prototype = prototype,
      labels = label_attributes(lapply(stats::setNames(nm = needs), look_up, scope))
    )
    scope$values[[name]] <- value
  }
  as.name(name)
}

as_variable <- function(value) {
  value <- without_labels(with_true_na(value))
  if (inherits(value, "POSIXlt")) value <- as.POSIXct(value)
  if (stats::is.ts(value)) value <- unclass(`attr<-`(value, "tsp", NULL))
  if (!is.null(dim(value)) && NCOL(value) == 1) dim(value) <- NULL
  value
}

column_labels <- function(x) {
  colnames(x) %||% as.character(seq_len(ncol(x)))
}

# Python's tables have one vector to a column, so a matrix is split.
as_columns <- function(values, variables) {
  columns <- Map(
    function(x, variable) {
      pieces <- if (is.matrix(x)) lapply(seq_len(ncol(x)), function(j) x[, j]) else list(x)
      stats::setNames(pieces, variable$columns)
    },
    values, variables[names(values)]
  )
  do.call(c, unname(columns))
}

# The same variables from a later frame. The caller's own variables never stand in for its columns.
read_variables <- function(spec, names, data, role) {
  lapply(stats::setNames(nm = names), function(name) {
    variable <- spec$variables[[name]]
    if (name %in% names(data) || !length(variable$needs)) {
      require_column(name, data, role)
      value <- data[[name]]
    } else {
      for (column in variable$needs) require_column(column, data, role)
      value <- evaluate_in_data(variable$expr, new_scope(relabel(data, variable$labels), spec$env))
    }
    value <- as_variable(value)
    if (NCOL(value) != length(variable$columns)) {
      abort("'", name, "' has ", NCOL(value), " columns in `", role, "` but ",
            length(variable$columns), " in the source.")
    }
    if (is.matrix(value)) in_source_order(value, variable) else as_source_codes(value, variable)
  })
}

in_source_order <- function(value, variable) {
  known <- colnames(variable$prototype)
  is_named <- !is.null(known) && !anyDuplicated(known) && setequal(known, colnames(value))
  if (is_named) value[, known, drop = FALSE] else value
}

# The codes of factor(g) are the same codes whether they arrive as numbers or as a factor of them.
as_source_codes <- function(value, variable) {
  if (!isTRUE(variable$declared)) {
    return(value)
  }
  if (is.numeric(variable$prototype) && is.factor(value) && !anyNA(as_numbers(levels(value)))) {
    return(as_numbers(levels(value))[value])
  }
  known <- levels(variable$prototype)
  if (is.numeric(value) && all(value %in% c(NA, as_numbers(known))) && length(known)) {
    return(known[match(value, as_numbers(known), incomparables = NA)])
  }
  value
}

as_numbers <- function(text) {
  suppressWarnings(as.numeric(text))
}

as_data <- function(data, role) {
  if (is_design(data)) {
    abort("`", role, "` cannot be a survey design. Give its rows, as model.frame(design).")
  }
  if (is.matrix(data) && !is.null(colnames(data))) data <- as.data.frame(data)
  if (is.environment(data)) data <- as.list(data)
  if (!is.list(data) || (length(data) && is.null(names(data)))) {
    abort("`", role, "` must be a data frame with named columns, not a ", class(data)[1], ".")
  }
  data
}

# A later frame as Python needs it: the raw variables, and any columns of weights or clusters.
pack_later <- function(spec, data, role, response = FALSE, more = list()) {
  if (is.null(data)) {
    return(NULL)
  }
  data <- as_data(data, role)
  values <- read_variables(spec, unique(c(if (response) spec$outputs, spec$inputs)), data, role)
  columns <- as_columns(values, spec$variables)
  for (name in setdiff(among(spec$columns, names(data)), names(columns))) {
    columns[[name]] <- as_variable(data[[name]])
  }
  if (isTRUE(spec$cluster_column %in% names(data))) {
    columns[[spec$columns$cluster]] <- as_variable(data[[spec$cluster_column]])
  }
  columns[names(more)] <- more
  rows <- if (is.data.frame(data)) nrow(data) else NROW(c(columns, data, list(NULL))[[1]])
  if (any(wrong <- lengths(columns) != rows)) {
    abort("'", names(columns)[wrong][1], "' must have a value for each of the ", rows,
          " rows of `", role, "`.")
  }
  pack_frame(columns, rows)
}
