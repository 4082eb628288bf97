#' Summarise a fit
#'
#' The samples, the shift, a table of coefficients for each level, and the fit on held-out rows.
#' A network's coefficients are the effects of the raw variables, averaged over the target.
#'
#' @param object A fit from [cqr()].
#' @param se For a linear fit, as in `summary.rq()`: the sandwiches `"ker"` (the default), `"nid"`
#'   and `"iid"`, the bootstrap `"boot"`, or limits by `"rank"` inversion. A network has one kind of
#'   error.
#' @param covariance Add each level's covariance matrix, as `cov`, and a bootstrap's draws, as `B`.
#' @param level The probability of confidence limits. The summary's rank limits default to 0.9.
#' @param alpha `1 - level`, as in `summary.rq()`.
#' @param by Groups whose population quantiles to add, as in [population_quantiles()].
#' @param parm The coefficients to give limits for, by name or number.
#' @param complete As in [vcov()]. A fit has no aliased coefficients, so it makes no difference.
#' @param x A summary.
#' @param digits Significant digits.
#' @param ... Options of `se`. `"boot"`, which [set.seed()] governs, takes `R` draws (200), `mofn`
#'   rows in each `"xy"` or `"jack"` sample, `cluster`, a vector of groups to draw whole, and
#'   `bsmethod`: `"xy"`, `"wxy"`, `"jack"`, `"pwy"`, `"wild"` or `"mcmb"`. The default is `"xy"`,
#'   or `"wxy"` with a target, clusters or design weights. With `"rank"`, `iid = FALSE` lets the
#'   density differ from row to row.
#' @return For one level, a list with `coefficients`, `tau`, `rdf` and `call`. For several, a list
#'   of those. The attribute `report` holds the rest of what is printed. `vcov()` and `confint()`
#'   give a matrix for one level, and a list of matrices for several.
#' @examplesIf pycqr_available()
#' fit <- cqr(stack.loss ~ ., tau = c(0.25, 0.5), data = stackloss, method = "linear")
#' summary(fit)
#' summary(fit)[[2]]$coefficients
#' confint(fit, "Air.Flow")
#' @export
summary.cqr <- function(object, se = NULL, covariance = FALSE, level = NULL, ..., alpha = NULL,
                        by = NULL) {
  by <- pack_by(object, substitute(by), parent.frame())
  se <- errors_for(object, se, ..., .limits = !covariance)
  if (!is.null(level) && !is.null(alpha)) abort("Give `level` or `alpha`, not both.")
  level <- level %||% (1 - (alpha %||% if (is_rank(se)) 0.1 else 0.05))
  report <- ask(object, "summary", options = list(level = level, se = se, by = by))
  report[c("se", "by")] <- list(se, by)
  columns <- c(Value = "estimate", `Std. Error` = "std_error", `t value` = "statistic",
               `Pr(>|t|)` = "p_value")
  tables <- level_tables(report$effects, object$tau, if (is_rank(se)) rank_columns else columns)
  covariances <- if (covariance) covariance_list(object, se)
  draws <- if (covariance && is.list(se)) ask(object, "bootstrap_draws", se = se)
  parts <- lapply(seq_along(tables), function(k) {
    part <- list(call = object$call, terms = object$terms, coefficients = tables[[k]],
                 rdf = report$df, tau = object$tau[k])
    part$cov <- covariances[[k]]
    part$B <- draws[[k]]
    structure(part, class = "summary.cqr")
  })
  report$omitted <- if (!is.null(object$na.action)) stats::naprint(object$na.action)
  whole <- if (length(parts) == 1) parts[[1]] else structure(parts, class = "summary.cqrs")
  structure(whole, report = report, fit = object)
}

rank_columns <- c(coefficients = "estimate", `lower bd` = "conf_low", `upper bd` = "conf_high")

# With `ci = TRUE`, rq() puts rank limits beside its coefficients.
rank_table <- function(fit, alpha = 0.1, iid = NULL) {
  require_one_level(fit, "`ci = TRUE`")
  se <- errors_for(fit, "rank", iid = iid, .limits = TRUE)
  table <- ask(fit, "estimates", options = list(level = 1 - alpha, se = se))
  level_tables(table, fit$tau, rank_columns)[[1]]
}

level_tables <- function(table, tau, columns) {
  lapply(tau, function(level) {
    rows <- table[table$tau == level, ]
    matrix(unlist(rows[columns]), ncol = length(columns),
           dimnames = list(rows$term, names(columns)))
  })
}

one_or_list <- function(parts, tau) {
  if (length(tau) == 1) parts[[1]] else stats::setNames(parts, tau_labels(tau))
}

covariance_list <- function(fit, se) {
  terms <- as.character(ask(fit, "terms"))
  blocks <- ask(fit, "covariances", se = se)
  lapply(blocks, `dimnames<-`, list(terms, terms))
}

#' @rdname summary.cqr
#' @export
vcov.cqr <- function(object, se = NULL, ..., complete = TRUE) {
  one_or_list(covariance_list(object, errors_for(object, se, ...)), object$tau)
}

#' @rdname summary.cqr
#' @export
confint.cqr <- function(object, parm = NULL, level = 0.95, se = NULL, ...) {
  se <- errors_for(object, se, ..., .limits = TRUE)
  table <- ask(object, "estimates", options = list(level = level, se = se))
  columns <- stats::setNames(c("conf_low", "conf_high"), limit_labels(level))
  limits <- level_tables(table, object$tau, columns)
  chosen <- choose_terms(parm, rownames(limits[[1]]))
  one_or_list(lapply(limits, function(x) x[chosen, , drop = FALSE]), object$tau)
}

limit_labels <- function(level) {
  paste(format(50 + c(-50, 50) * level, digits = 3, trim = TRUE), "%")
}

choose_terms <- function(parm, terms) {
  chosen <- if (is.character(parm)) parm else terms[parm %||% TRUE]
  if (!all(chosen %in% terms)) abort("`parm` must name or number some of ", toString(terms), ".")
  chosen
}

#' @rdname summary.cqr
#' @export
print.summary.cqr <- function(x, digits = max(5, getOption("digits") - 2), ...) {
  print_summary(list(x), attr(x, "report"), digits, ...)
  invisible(x)
}

#' @rdname summary.cqr
#' @export
print.summary.cqrs <- function(x, digits = max(5, getOption("digits") - 2), ...) {
  print_summary(x, attr(x, "report"), digits, ...)
  invisible(x)
}

# One level taken out of a summary has no `report`, and prints only its own table.
print_summary <- function(parts, report, digits, ..., signif.stars = FALSE) {
  warn_unused(...)
  print_call(parts[[1]]$call)
  if (!is.null(report)) {
    facts <- c(unlist(report$facts), Omitted = report$omitted)
    cat(report$title, formatDL(paste0(names(facts), ":"), facts, indent = 18), sep = "\n")
  }
  for (title in names(report$populations)) {
    cat("\n", title, ":\n", sep = "")
    table <- Filter(function(x) any(nzchar(x)), report$populations[[title]])
    print(table, digits = digits - 1, row.names = FALSE)
  }
  for (part in parts) {
    cat("\ntau: ", part$tau, "\n\n", report$estimand %||% "Coefficients", ":\n", sep = "")
    table <- part$coefficients
    notes <- report$effects$note[report$effects$tau == part$tau]
    rownames(table) <- paste0(rownames(table), ifelse(nzchar(notes), paste0(" (", notes, ")"), ""))
    if (ncol(table) == length(rank_columns)) {
      print(table, digits = digits)
    } else {
      stats::printCoefmat(table, digits = digits, signif.stars = signif.stars)
    }
  }
  if (!is.null(report)) {
    cat("\nHeld-out fit and calibration:\n")
    print(report$performance, digits = 3, row.names = FALSE)
    cat("", strwrap(unlist(report$notes), exdent = 2), sep = "\n")
  }
}
