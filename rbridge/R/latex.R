#' Write a summary as a LaTeX table
#'
#' A row for each term and a column for each level, with each standard error, or pair of rank
#' limits, under its estimate. Names and the caption stay text. The table needs no LaTeX package.
#'
#' The generic of 'quantreg' has these methods too, and other objects are handed on to the
#' `latex()` that this one masks.
#'
#' @param x A fit from [cqr()] or its summary, a decomposition, or a table of estimates.
#' @param transpose Give each level a row.
#' @param caption Plain text, or LaTeX within [I()].
#' @param digits Decimal places.
#' @param file The file's name, to which `.tex` is added; `""` prints the table. By default, the
#'   name of `x`.
#' @param label For `\ref`.
#' @param append Add to the end of the file.
#' @param table.env Put the tabular in a floating table, with the caption.
#' @param ... Not used, with a warning.
#' @return The lines of the table, invisibly.
#' @examplesIf pycqr_available()
#' latex(summary(cqr(dist ~ speed, 1:3 / 4, cars, method = "linear")), file = "")
#' @export
latex <- function(x, ...) {
  UseMethod("latex")
}

#' @export
latex.default <- function(x, ...) {
  masked <- setdiff(utils::find("latex", mode = "function"), c("package:pycqr", ".GlobalEnv"))
  call <- sys.call()
  call[[1]] <- if (length(masked)) {
    get("latex", masked[1])
  } else if (isNamespaceLoaded("quantreg")) {
    quantreg::latex
  } else {
    abort("latex() needs a fit, a summary or a table of estimates, not a ", class(x)[1], ".")
  }
  eval.parent(call)
}

#' @rdname latex
#' @rawNamespace S3method(quantreg::latex, summary.cqrs)
#' @export
latex.summary.cqrs <- function(x, transpose = FALSE, caption = NULL, digits = 3,
                               file = as.character(substitute(x))[1], label = NULL, append = FALSE,
                               table.env = TRUE, ...) {
  warn_unused(...)
  force(file)
  table <- latex_table(x, digits)
  if (transpose) table <- t(table)
  body <- paste(apply(table, 1, paste, collapse = " & "), "\\\\[1ex]")
  lines <- c(
    sprintf("\\begin{tabular}{l%s}", strrep("c", ncol(table) - 1)),
    "\\hline", body[1], "\\hline", body[-1], "\\hline", "\\end{tabular}"
  )
  if (table.env) {
    if (!inherits(caption, "AsIs")) caption <- latex_text(caption)
    lines <- c("\\begin{table}", "\\centering", lines, sprintf("\\caption{%s}", caption),
               sprintf("\\label{%s}", label), "\\end{table}")
  }
  path <- if (nzchar(file)) sub("(\\.tex)?$", ".tex", file) else ""
  cat(paste0(lines, "\n"), file = path, sep = "", append = append)
  invisible(lines)
}

#' @rdname latex
#' @rawNamespace S3method(quantreg::latex, summary.cqr)
#' @export
latex.summary.cqr <- latex.summary.cqrs

#' @rdname latex
#' @rawNamespace S3method(quantreg::latex, cqr)
#' @export
latex.cqr <- latex.summary.cqrs

#' @rdname latex
#' @rawNamespace S3method(quantreg::latex, cqr_estimates)
#' @export
latex.cqr_estimates <- latex.summary.cqrs

#' @rdname latex
#' @rawNamespace S3method(quantreg::latex, cqr_table)
#' @export
latex.cqr_table <- latex.summary.cqrs

#' @rdname latex
#' @rawNamespace S3method(quantreg::latex, cqr_decomposition)
#' @export
latex.cqr_decomposition <- latex.summary.cqrs

#' @rdname latex
#' @rawNamespace S3method(quantreg::latex, summary.cqr_decomposition)
#' @export
latex.summary.cqr_decomposition <- latex.summary.cqrs

latex_table <- function(x, digits) {
  if (inherits(x, "cqr")) x <- summary(x)
  if (inherits(x, "summary.cqr_decomposition")) x <- x$parts
  if (!inherits(x, c("summary.cqr", "summary.cqrs"))) {
    x <- as.data.frame(x)
    labels <- latex_text(estimate_labels(x))
    cells <- latex_cells(cbind(x$estimate, x$conf_low, x$conf_high), digits)
    return(rbind(c("", "Estimate"), cbind(labels, cells)))
  }
  parts <- if (inherits(x, "summary.cqr")) list(x) else x
  cells <- do.call(cbind, lapply(parts, function(part) latex_cells(part$coefficients, digits)))
  terms <- latex_text(rownames(parts[[1]]$coefficients))
  levels <- format(vapply(parts, `[[`, 0, "tau"), drop0trailing = TRUE)
  rbind(c("", sprintf("$\\tau = %s$", levels)), cbind(terms, cells))
}

latex_cells <- function(table, digits) {
  text <- sub("Inf", "\\infty", sprintf("%.*f", digits, table), fixed = TRUE)
  text <- matrix(ifelse(is.na(table), "--", paste0("$", text, "$")), nrow(table))
  under <- if (ncol(table) == 3) paste0(text[, 2], ", ", text[, 3]) else text[, 2]
  sprintf("\\shortstack{%s \\\\ {\\scriptsize (%s)}}", text[, 1], under)
}

latex_text <- function(text) {
  words <- c(`\\` = "backslash", `~` = "asciitilde", `^` = "asciicircum", `<` = "less",
             `>` = "greater", `|` = "bar")
  marks <- c("&", "%", "$", "#", "_", "{", "}")
  escapes <- stats::setNames(c(sprintf("\\text%s{}", words), paste0("\\", marks)),
                             c(names(words), marks))
  vapply(strsplit(as.character(text), ""), function(x) {
    paste(ifelse(x %in% names(escapes), escapes[x], x), collapse = "")
  }, "")
}
