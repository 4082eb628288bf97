#' Summarise a fit
#'
#' The samples, the shift, a table of coefficients for each level, and the fit on held-out rows.
#' A network's coefficients are the effects of the raw variables, averaged over the target.
#'
#' @param object A fit from [cqr()].
#' @param se For a linear fit: `"ker"` (the default) and `"nid"` are the sandwiches of
#'   `summary.rq()`, and `"boot"` is a bootstrap of 200 draws. A network has one kind of error.
#' @param covariance Add each level's covariance matrix, as `cov`.
#' @param level The probability of confidence limits.
#' @param parm The coefficients to give limits for, by name or number.
#' @param x A summary.
#' @param digits Significant digits.
#' @param ... Not used. The tuning arguments of `summary.rq()`, such as `R`, give a message.
#' @return For one level, a list with `coefficients`, `tau`, `rdf` and `call`. For several, a list
#'   of those. The attribute `report` holds the rest of what is printed. `vcov()` and `confint()`
#'   give a matrix for one level, and a list of matrices for several.
#' @examples
#' fit <- cqr(stack.loss ~ ., tau = c(0.25, 0.5), data = stackloss, method = "linear")
#' summary(fit)
#' summary(fit)[[2]]$coefficients
#' confint(fit, "Air.Flow")
#' @export
summary.cqr <- function(object, se = NULL, covariance = FALSE, level = 0.95, ...) {
  tuning <- among(...names(), c("R", "bsmethod", "mofn", "hs", "alpha", "iid"))
  do.call(refuse_unknown, list(...)[!(...names() %||% rep("", ...length())) %in% tuning])
  if (length(tuning)) message("summary.rq()'s ", toString(tuning), " is not used.")
  se <- errors_for(object, se)
  report <- ask(object, "summary", options = list(level = level, se = se))
  report["se"] <- list(se)
  columns <- c(Value = "estimate", `Std. Error` = "std_error", `t value` = "statistic",
               `Pr(>|t|)` = "p_value")
  tables <- level_tables(report$effects, object$tau, columns)
  covariances <- if (covariance) covariance_list(object, se)
  parts <- lapply(seq_along(tables), function(k) {
    part <- list(call = object$call, terms = object$terms, coefficients = tables[[k]],
                 rdf = report$df, tau = object$tau[k])
    part$cov <- covariances[[k]]
    structure(part, class = "summary.cqr")
  })
  report$omitted <- if (!is.null(object$na.action)) stats::naprint(object$na.action)
  whole <- if (length(parts) == 1) parts[[1]] else structure(parts, class = "summary.cqrs")
  structure(whole, report = report, fit = object)
}

# A script for rq() names its errors, and must still run when the model becomes a network.
errors_for <- function(fit, se) {
  is_rq_name <- isTRUE(se %in% c("ker", "nid", "boot", "iid", "rank"))
  if (is_rq_name && fit$method != "linear") {
    message("A network has one kind of standard error, so se = '", se, "' is not used.")
    return(NULL)
  }
  if (isTRUE(se %in% c("iid", "rank"))) {
    message("se = '", se, "' is not available, so the kernel sandwich 'ker' is used.")
    return("ker")
  }
  se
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
vcov.cqr <- function(object, se = NULL, ...) {
  one_or_list(covariance_list(object, errors_for(object, se)), object$tau)
}

#' @rdname summary.cqr
#' @export
confint.cqr <- function(object, parm = NULL, level = 0.95, se = NULL, ...) {
  table <- ask(object, "estimates", options = list(level = level, se = errors_for(object, se)))
  percent <- paste(format(50 + c(-50, 50) * level, digits = 3, trim = TRUE), "%")
  limits <- level_tables(table, object$tau, stats::setNames(c("conf_low", "conf_high"), percent))
  chosen <- choose_terms(parm, rownames(limits[[1]]))
  one_or_list(lapply(limits, function(x) x[chosen, , drop = FALSE]), object$tau)
}

choose_terms <- function(parm, terms) {
  chosen <- if (is.character(parm)) parm else terms[parm %||% TRUE]
  if (!all(chosen %in% terms)) abort("`parm` must name or number some of ", toString(terms), ".")
  chosen
}

#' @rdname summary.cqr
#' @export
print.summary.cqr <- function(x, digits = max(5, getOption("digits") - 2), ...) {
  print_summary(list(x), attr(x, "report"), digits)
  invisible(x)
}

#' @rdname summary.cqr
#' @export
print.summary.cqrs <- function(x, digits = max(5, getOption("digits") - 2), ...) {
  print_summary(x, attr(x, "report"), digits)
  invisible(x)
}

# One level taken out of a summary has no `report`, and prints only its own table.
print_summary <- function(parts, report, digits) {
  print_call(parts[[1]]$call)
  if (!is.null(report)) {
    facts <- c(unlist(report$facts), Omitted = report$omitted)
    cat(report$title, formatDL(paste0(names(facts), ":"), facts, indent = 18), sep = "\n")
  }
  for (part in parts) {
    cat("\ntau: ", part$tau, "\n\n", report$estimand %||% "Coefficients", ":\n", sep = "")
    table <- part$coefficients
    notes <- report$effects$note[report$effects$tau == part$tau]
    rownames(table) <- paste0(rownames(table), ifelse(nzchar(notes), paste0(" (", notes, ")"), ""))
    stats::printCoefmat(table, digits = digits, signif.stars = FALSE)
  }
  if (!is.null(report)) {
    cat("\nHeld-out fit and calibration:\n")
    print(report$performance, digits = 3, row.names = FALSE)
    cat("", strwrap(unlist(report$notes), exdent = 2), sep = "\n")
  }
}

#' Test that slopes are the same at every level
#'
#' A Wald test, as `anova.rq()` gives for several levels of one model.
#'
#' @inheritParams summary.cqr
#' @param object A fit from [cqr()]. A single fit at one level is tested across the levels 0.1,
#'   0.25, 0.5, 0.75 and 0.9.
#' @param ... More fits of the same model and rows, at other levels.
#' @param joint Test all slopes together, or else each on its own.
#' @param test Only `"Wald"`.
#' @param se As in [summary.cqr()], but `"nid"` by default, as in 'quantreg'.
#' @param x The result of `anova()`.
#' @return A list whose `table` has the columns `ndf`, `ddf`, `Tn` and `pvalue`.
#' @examples
#' fit <- cqr(dist ~ speed, tau = c(0.25, 0.5, 0.75), data = cars, method = "linear")
#' anova(fit)
#' @export
anova.cqr <- function(object, ..., joint = TRUE, test = "Wald", se = NULL) {
  choose_one(test, "Wald", "test")
  fits <- list(object, ...)
  same <- function(fit) {
    list(deparse1(stats::formula(fit)), fit$method, fit$weighting, fit$rows)
  }
  if (!all(vapply(fits, function(x) inherits(x, "cqr") && identical(same(x), same(object)), NA))) {
    abort(
      "anova() compares levels of one model, so the fits must share a formula, method, rows and ",
      "weights. To compare models, use their held-out losses from glance() or compare()."
    )
  }
  tau <- sort(unique(unlist(lapply(fits, `[[`, "tau"))))
  if (length(fits) == 1 && length(tau) == 1) tau <- c(0.1, 0.25, 0.5, 0.75, 0.9)
  se <- errors_for(object, se) %||% if (object$method == "linear") "nid"
  found <- ask(object, "equality", options = list(tau = tau, se = se))
  found <- found[(seq_len(nrow(found)) == nrow(found)) == joint, ]
  table <- data.frame(ndf = found$df, ddf = found$residual_df, Tn = found$statistic,
                      pvalue = found$p_value, row.names = if (!joint) found$term)
  title <- if (joint) "Joint Test of Equality of Slopes" else "Tests of Equality of Distinct Slopes"
  model <- stats::formula(object)
  topnote <- paste0("Model: ", if (is.character(model)) model else deparse1(model), "\n", title,
                    ": tau in { ", paste(tau, collapse = " "), " }\n")
  structure(list(table = table, topnote = topnote), class = "anova.cqr")
}

#' @rdname anova.cqr
#' @export
print.anova.cqr <- function(x, ...) {
  table <- stats::setNames(x$table, c("Df", "Resid Df", "F value", "Pr(>F)"))
  print(structure(table, heading = x$topnote, class = c("anova", "data.frame")), ...)
  invisible(x)
}
