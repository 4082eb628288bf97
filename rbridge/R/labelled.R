# Columns whose class knows more than their numbers say, such as those that haven reads from SPSS.

# These read a column's labels, which Python never sees, so their result is the raw variable.
label_readers <- c("as_factor", "to_factor", "as_label", "to_label", "as_character", "to_character")

# A class may call a code such as 99 missing. Arithmetic and Python see only a true NA.
with_true_na <- function(x) {
  if (is.data.frame(x)) {
    return(`attributes<-`(lapply(x, with_true_na), attributes(x)))
  }
  if (!is.object(x) || !is.atomic(x) || inherits(x, "integer64")) {
    return(x)
  }
  absent <- is.na(x) %in% TRUE
  if (length(absent) != length(unclass(x)) || !any(absent)) {
    return(x)
  }
  `oldClass<-`(replace(unclass(x), absent, NA), oldClass(x))
}

without_labels <- function(x) {
  if (inherits(x, "haven_labelled")) as.vector(unclass(x)) else x
}

# The labels of each labelled column, with none of its rows.
label_attributes <- function(columns) {
  labelled <- Filter(function(x) !is.null(attr(x, "labels", exact = TRUE)), columns)
  lapply(labelled, function(x) attributes(x)[among(c("labels", "class"), names(attributes(x)))])
}

# Later frames, such as a grid of values to predict at, often hold the bare codes.
relabel <- function(data, labels) {
  for (name in names(labels)) {
    x <- data[[name]]
    if (is.object(x) || mode(x) != mode(labels[[name]]$labels)) next
    data[[name]] <- `attributes<-`(as.vector(x, typeof(labels[[name]]$labels)), labels[[name]])
  }
  data
}
