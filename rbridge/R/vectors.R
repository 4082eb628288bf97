# R values as the plain arrays and lists that Python reads, and Python's as R's.

pack_vector <- function(x, name) {
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  if (!typeof(x) %in% c("logical", "integer", "double", "character")) {
    abort("'", name, "' holds ", typeof(x), " values. Give one number, date or label per row.")
  }
  kept <- attributes(x)[among(names(attributes(x)), c("class", "levels", "tzone", "units"))]
  packed <- list(type = typeof(x), attributes = lapply(kept, pack_text))
  shape <- dim(x) %||% length(x)
  if (is.character(x)) {
    text <- unique(as.vector(x))
    text <- text[!is.na(text)]
    packed$text <- pack_text(text)
    x <- match(x, text)
  } else if (is.logical(x)) {
    x <- as.integer(x)
  }
  attributes(x) <- list(dim = shape)
  packed$values <- x
  packed
}

# A list stays a list in Python, where a vector of length one would be a scalar.
pack_text <- function(x) {
  x <- as.character(x)
  x[is.na(x)] <- "NA"
  as.list(enc2utf8(x))
}

pack_frame <- function(columns, rows) {
  list(
    pycqr_frame = unname(Map(pack_vector, columns, names(columns))),
    names = pack_text(names(columns)),
    rows = as.integer(rows)
  )
}

unpack <- function(x) {
  if (!is.list(x)) {
    if (length(dim(x)) == 1) dim(x) <- NULL
    return(x)
  }
  if (isTRUE(x[["pycqr_vector"]])) {
    return(unpack_vector(x))
  }
  if ("pycqr_frame" %in% names(x)) {
    columns <- lapply(x$pycqr_frame, unpack_vector)
    return(list2DF(stats::setNames(columns, unlist(x$names)), x$rows))
  }
  lapply(x, unpack)
}

unpack_vector <- function(x) {
  values <- as.vector(x$values)
  if (x$type == "character") values <- as.character(unlist(x$text))[values]
  if (x$type == "logical") values <- as.logical(values)
  attributes(values) <- lapply(x$attributes, function(text) as.character(unlist(text)))
  values
}

take_rows <- function(x, rows) {
  if (is.null(rows)) x else if (is.matrix(x)) x[rows, , drop = FALSE] else x[rows]
}

# data.table edits vectors in place, those of a plain data frame too, so R's own copying on
# assignment does not protect what a fit keeps or hands out.
deep_copy <- function(x) {
  if (is.atomic(x) || inherits(x, "POSIXlt")) {
    return(unserialize(serialize(x, NULL, xdr = FALSE)))
  }
  if (!is.list(x) || (is.object(x) && !is.data.frame(x))) {
    return(x)
  }
  copy <- stats::setNames(lapply(x, deep_copy), deep_copy(names(x)))
  if (!is.data.frame(x)) {
    return(copy)
  }
  structure(copy, class = "data.frame", row.names = deep_copy(.row_names_info(x, 0L)))
}

is_incomplete <- function(values, rows) {
  absent <- logical(rows)
  for (x in values) {
    if (anyNA(x)) absent <- absent | if (is.matrix(x)) rowSums(is.na(x)) > 0 else is.na(x)
  }
  absent
}
