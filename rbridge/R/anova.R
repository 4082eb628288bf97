#' Test nested models, or that slopes are the same at every level
#'
#' As `anova.rq()`. Linear fits of different formulas at one level are each tested against the
#' largest of them. One fit, or fits of one formula at several levels, give a test of equal slopes.
#'
#' @param object A fit from [cqr()]. A single fit at one level is tested across the levels 0.1,
#'   0.25, 0.5, 0.75 and 0.9.
#' @param ... More fits to the same rows, and the options of `se`.
#' @param joint Test all slopes together, or else each on its own.
#' @param test `"Wald"` or, for nested models, `"rank"`.
#' @param se For the Wald test, as in [summary.cqr()], but `"nid"` by default, as in 'quantreg'.
#' @param score For the rank test: `"tau"`, `"sign"`, `"wilcoxon"` or `"normal"`.
#' @param iid With `FALSE`, the rank test lets the density differ from row to row.
#' @param x The result of `anova()`.
#' @return A list whose `table` has the columns `ndf`, `ddf`, `Tn` and `pvalue`.
#' @examplesIf pycqr_available()
#' fit <- cqr(stack.loss ~ ., data = stackloss, method = "linear")
#' anova(update(fit, . ~ Air.Flow), fit)
#' anova(update(fit, tau = c(0.25, 0.5, 0.75)))
#' @export
anova.cqr <- function(object, ..., joint = TRUE, test = "Wald", se = NULL, score = "tau",
                      iid = TRUE) {
  test <- choose_one(test, c("Wald", "rank"), "test")
  given <- list(object, ...)
  is_fit <- vapply(given, inherits, NA, "cqr")
  fits <- unname(given[is_fit])
  is_nested <- length(unique(vapply(fits, model_text, ""))) > 1
  if (test == "rank") {
    if (!is_nested) abort("test = 'rank' is for nested models. Levels are compared by 'Wald'.")
    do.call(warn_unused, c(given[!is_fit], se = se))
    options <- list(test = "rank", score = score, se = if (!iid) "nid")
  } else {
    do.call(warn_unused, Filter(length, list(score = if (!missing(score)) 1, iid = if (!iid) 1)))
    se <- se %||% if (object$method == "linear") "nid"
    options <- list(se = do.call(errors_for, c(list(largest(fits), se), given[!is_fit])))
  }
  if (is_nested && !joint) warn_unused(joint = joint)
  found <- if (is_nested) nested_tests(fits, options) else equality_tests(fits, options, joint)
  table <- with(found$table, data.frame(ndf = df, ddf = residual_df, Tn = statistic,
                                        pvalue = p_value, row.names = found$labels))
  structure(list(table = table, topnote = found$topnote), class = "anova.cqr")
}

model_text <- function(fit) {
  model <- stats::formula(fit)
  if (is.character(model)) model else deparse1(model)
}

by_size <- function(fits) {
  fits[order(-vapply(fits, function(fit) length(ask(fit, "terms")), 0))]
}

largest <- function(fits) {
  by_size(fits)[[1]]
}

nested_tests <- function(fits, options) {
  if (length(unique(unlist(lapply(fits, `[[`, "tau")))) > 1) {
    abort("anova() compares models at one level, or levels of one model. These differ in both.")
  }
  fits <- by_size(fits)
  tests <- lapply(fits[-1], function(smaller) {
    do.call(member, c(list(fits[[1]], "nested_test", smaller = live(smaller)), options))
  })
  models <- paste0("Model ", format(seq_along(fits)), ": ", vapply(fits, model_text, ""))
  list(table = do.call(rbind, tests), topnote = paste(models, collapse = "\n"))
}

equality_tests <- function(fits, options, joint) {
  if (length(unique(lapply(fits, `[`, c("method", "weighting", "rows")))) > 1) {
    abort(
      "Levels are compared within one model, so the fits must share a method, rows and weights. ",
      "To compare others, use their held-out losses from glance() or compare()."
    )
  }
  tau <- sort(unique(unlist(lapply(fits, `[[`, "tau"))))
  if (length(fits) == 1 && length(tau) == 1) tau <- c(0.1, 0.25, 0.5, 0.75, 0.9)
  found <- ask(fits[[1]], "equality", options = c(options, list(tau = tau)))
  found <- found[(seq_len(nrow(found)) == nrow(found)) == joint, ]
  title <- if (joint) "Joint Test of Equality of Slopes" else "Tests of Equality of Distinct Slopes"
  topnote <- paste0("Model: ", model_text(fits[[1]]), "\n", title, ": tau in { ",
                    paste(tau, collapse = " "), " }\n")
  list(table = found, labels = if (!joint) found$term, topnote = topnote)
}

#' @rdname anova.cqr
#' @export
print.anova.cqr <- function(x, ...) {
  table <- stats::setNames(x$table, c("Df", "Resid Df", "F value", "Pr(>F)"))
  print(structure(table, heading = x$topnote, class = c("anova", "data.frame")), ...)
  invisible(x)
}
