# The columns of the linear model, coded and named as model.matrix() would.

pack_terms <- function(spec, levels) {
  pattern <- spec$pattern
  is_factor <- rownames(pattern) %in% names(levels)
  if (!spec$intercept) {
    # With no intercept, the first factor that is coded by contrasts takes all of its levels.
    first <- which(pattern == 1 & is_factor)[1]
    if (!is.na(first)) pattern[first] <- 2
  }
  terms <- lapply(seq_len(ncol(pattern)), function(term) {
    lapply(unname(which(pattern[, term] > 0)), function(row) {
      label <- rownames(pattern)[row]
      part <- code_block(spec, label, unlist(levels[[label]]), pattern[row, term] == 1)
      part$names <- pack_text(paste0(spec$blocks[[label]]$written, part$names))
      c(part, block = label)
    })
  })
  c(if (spec$intercept) list(list()), terms)
}

# `seen` has the levels that the source's rows use, in Python's order.
code_block <- function(spec, label, seen, by_contrasts) {
  like <- spec$blocks[[label]]$prototype
  if (is.null(seen)) {
    return(list(names = if (is.matrix(like)) column_labels(like) else ""))
  }
  known <- unlist(pack_text(levels(like) %||% sort(seen)))
  seen <- if (is.numeric(seen)) known[match(seen, as_numbers(known))] else as.character(seen)
  ordered <- c(intersect(known, seen), setdiff(seen, known))
  rows <- match(ordered, seen)
  if (!by_contrasts || length(seen) == 1) {
    return(list(names = ordered, levels = length(seen), entries = cbind(rows, seq_along(rows), 1)))
  }
  coding <- contrast_matrix(ordered, like, spec$contrasts[[label]])
  cells <- which(coding != 0, arr.ind = TRUE)
  list(
    names = column_labels(coding),
    levels = length(seen),
    entries = unname(cbind(rows[cells[, 1]], cells[, 2], as.double(coding[cells])))
  )
}

contrast_matrix <- function(levels, like, chosen) {
  x <- factor(levels, levels, ordered = is.ordered(like))
  if (is.matrix(chosen)) {
    stats::contrasts(x, ncol(chosen)) <- chosen
  } else if (!is.null(chosen)) {
    stats::contrasts(x) <- chosen
  } else if (identical(levels(like), levels)) {
    attr(x, "contrasts") <- attr(like, "contrasts")
  }
  as.matrix(stats::contrasts(x))
}
