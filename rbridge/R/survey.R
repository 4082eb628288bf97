# A design from the survey package, read as rows with their weights and clusters.

is_design <- function(x) {
  inherits(x, c("survey.design", "svyrep.design"))
}

# `values` has the per-row arguments that the design stands for.
read_design <- function(x, role) {
  if (!is_design(x)) {
    return(list(data = x))
  }
  require_plain_design(x, role)
  unused <- c(
    "finite population correction" = !is.null(x$fpc$popsize), calibration = !is.null(x$postStrata)
  )
  for (name in names(which(unused))) {
    message("The standard errors take no credit for the ", name, " of the design in `", role, "`.")
  }
  list(
    data = x$variables,
    values = list(weights = unname(1 / x$prob), cluster = design_clusters(x)),
    reserved = c(names(x$cluster), names(x$allprob), colnames(x$fpc$popsize))
  )
}

design_clusters <- function(x) {
  if (is_design(x) && anyDuplicated(x$cluster[[1]])) x$cluster[[1]]
}

require_plain_design <- function(x, role) {
  is_plain <- identical(class(x)[1], "survey.design2") || inherits(x, "tbl_svy")
  if (!is_plain || !inherits(x, "survey.design2")) {
    abort(
      "`", role, "` is a survey design of class ", class(x)[1], ", which is not supported. ",
      "Give a design from svydesign(ids =, weights =), or a data frame and its weights."
    )
  }
  if (isTRUE(x$has.strata) && length(unique(x$strata[[1]])) > 1) {
    abort(
      "`", role, "` is a survey design with strata (", names(x$strata)[1], "), which the ",
      "standard errors cannot use. Leave `strata` out of svydesign(), with ids that are unique ",
      "across strata: the estimates are the same, and their errors are usually a little larger."
    )
  }
}

from_design <- function(design, part, given, name) {
  values <- design$values[[part]]
  if (is.null(values)) {
    return(given)
  }
  if (!is.null(given)) abort("The survey design already gives `", name, "`. Leave that out.")
  list(values = values, column = private_column(name, design$data), reserved = design$reserved)
}

# Python reads a target's clusters from the column that holds the source's.
target_clusters <- function(spec, design) {
  units <- design$values$cluster
  if (is.null(units)) {
    return(list())
  }
  column <- spec$columns$cluster
  if (is.null(column)) abort("A clustered `target` needs a fit with `cluster`.")
  if (column %in% names(spec$variables)) { # as in a fit that Python made
    abort(
      "This fit reads a target's clusters from '", column, "', which is also in its formula. ",
      "Fit again, with the design as `target`."
    )
  }
  list(cluster = list(values = units, column = column))
}
