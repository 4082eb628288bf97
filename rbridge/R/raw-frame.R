# The fit's rows under the user's own column names, from which other packages build their grids.

# NULL where the columns cannot be had, as for a formula in `d$x`.
raw_frame <- function(fit, additional_variables = FALSE) {
  if (is.null(fit$rows$values)) {
    return(NULL)
  }
  needs <- lapply(fit$spec$variables, `[[`, "needs")
  columns <- c(kept_columns(fit, needs), fit$rows$sites)
  frame <- structure(columns, class = "data.frame", row.names = fit$rows$labels)
  lacking <- setdiff(unlist(needs), names(frame))
  if (length(lacking) || additional_variables) {
    data <- source_columns(fit)
    if (!all(lacking %in% names(data))) {
      return(NULL)
    }
    others <- if (additional_variables) setdiff(names(data), names(frame)) else lacking
    if (length(others)) frame[others] <- with_true_na(data[others])
  }
  if (all(lengths(needs) > 0)) deep_copy(frame)
}

# as_factor(school) stands for its column, if nothing else reads that: a factor is its own labels.
kept_columns <- function(fit, needs) {
  shared <- unlist(needs)[duplicated(unlist(needs))]
  is_column <- vapply(fit$spec$variables, function(variable) {
    expr <- variable$expr
    is.symbol(expr) || (call_name(expr) %in% label_readers && is.symbol(expr[[2]]) &&
                          length(variable$needs) == 1 && !variable$needs %in% shared)
  }, NA)
  columns <- stats::setNames(fit$rows$values[is_column], unlist(needs[is_column]))
  is_labels <- !names(columns) %in% names(fit$rows$values)
  columns[is_labels] <- lapply(columns[is_labels], factor)
  columns
}

# All the columns of `data`. After readRDS(), the frame that the call names serves if it still
# holds the fit's rows.
source_columns <- function(fit) {
  data <- session_frames(fit)$data
  is_own <- !is.null(data)
  if (!is_own && is.symbol(fit$call$data)) {
    data <- get0(deparse1(fit$call$data), environment(fit$formula))
  }
  if (!is.data.frame(data) || anyNA(positions <- match(fit$rows$labels, row.names(data)))) {
    return(NULL)
  }
  data <- as.data.frame(data)[positions, , drop = FALSE]
  shared <- among(names(fit$rows$values), names(data))
  is_same <- function() identical(lapply(data[shared], as_variable), fit$rows$values[shared])
  if (is_own || (length(shared) && is_same())) data
}
