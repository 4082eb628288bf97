# Terms to which other packages give a special meaning. Evaluated as they stand, most would pass
# for covariates.

use_cluster <- "For errors that allow for dependent rows, give their groups as `cluster`."

refused_specials <- list(
  list(
    names = "strata",
    remedy = paste("For a level of its own in each stratum, write factor(). Sampling strata go",
                   "in survey::svydesign(), whose result is given as `design`.")
  ),
  list(
    names = c("Error", "frailty", "frailty.gamma", "frailty.gaussian", "frailty.t", "random", "re",
              "ar1", "us", "diag", "cs", "toep", "rr", "gr", "mm"),
    remedy = use_cluster
  ),
  list(
    names = c("s", "te", "ti", "t2", "lo", "qss", "pspline", "pb", "gp", "ridge", "mo", "tt"),
    remedy = paste("A network finds curves and interactions from the bare variables. For a",
                   "linear fit, use splines::ns().")
  ),
  list(names = "weights", remedy = "Give them as `weights` or `survey_weights`."),
  list(names = c("lag", "lead", "L"), remedy = "Make the shifted variable a column of `data`.")
)

# A function that the user wrote under such a name is an ordinary transform.
special_name <- function(expr, env) {
  name <- call_name(expr)
  if (!nzchar(name) || !is.symbol(expr[[1]])) {
    return(name)
  }
  meaning <- get0(name, env, mode = "function")
  home <- if (!is.null(meaning)) environment(meaning)
  if (is.null(home) || isNamespace(home)) name else ""
}

refuse_specials <- function(terms, scope) {
  variables <- as.list(attr(terms, "variables"))[-1]
  for (expr in variables[seq_along(variables) != attr(terms, "response")]) {
    name <- special_name(expr, scope$env)
    if (name == "||" || (name == "|" && !is_logical_or(expr, scope))) refuse_bar(expr)
    if (name == "cluster") abort(deparse1(expr), " must be added as a term of its own.")
    special <- Find(function(x) name %in% x$names, refused_specials)
    if (!is.null(special)) abort(name, "() is not supported in a formula. ", special$remedy)
  }
}

is_logical_or <- function(expr, scope) {
  is_logical <- function(side) {
    tryCatch(is.logical(suppressWarnings(evaluate_with_na(side, scope))), error = function(e) FALSE)
  }
  all(vapply(as.list(expr)[-1], is_logical, NA))
}

refuse_bar <- function(expr) {
  group <- c(symbols(expr[[3]]), "id")[1]
  abort(
    "(", deparse1(expr), ") is not supported: a formula takes one random effect, as (1 | ", group,
    "), and no absorbed effects or instruments. For errors that allow for dependent rows, write ",
    "cluster = ", group, " in its place. For a level of its own in each group, add factor(", group,
    "). For a logical 'or', use I()."
  )
}

is_site_term <- function(expr) {
  call_name(expr) == "|" && is.numeric(expr[[2]]) && expr[[2]] == 1 && is.symbol(expr[[3]])
}

# The `formula` without its terms cluster(id) and (1 | id), and those ids as `cluster` and `site`.
split_group_terms <- function(formula, env) {
  found <- list()
  without_groups <- function(expr) {
    name <- special_name(expr, env)
    if (name == "cluster" || is_site_term(expr)) {
      role <- if (name == "cluster") "cluster" else "site"
      found[[role]] <<- c(found[[role]], as.list(expr)[-seq_len(1 + (role == "site"))])
      return(NULL)
    }
    if (!name %in% c("+", "-", "(") || (name == "-" && length(expr) == 2)) {
      return(expr)
    }
    if (name == "-") {
      return(call("-", without_groups(expr[[2]]) %||% 1, expr[[3]]))
    }
    parts <- Filter(Negate(is.null), lapply(as.list(expr)[-1], without_groups))
    if (length(parts) == length(expr) - 1) as.call(c(expr[[1]], parts)) else unlist(parts)[[1]]
  }
  formula[[length(formula)]] <- without_groups(formula[[length(formula)]]) %||% 1
  if (length(found$cluster) > 1) {
    abort("A formula takes one cluster() of one variable. Of nested groups, give the outermost.")
  }
  if (length(found$site) > 1) {
    abort("A formula takes one (1 | site). Groups within the sites can be given as `cluster`.")
  }
  c(list(formula = formula), lapply(found, `[[`, 1))
}

# `term` and `argument` are per-row arguments. update() gives both, and then they agree.
one_cluster <- function(term, argument) {
  if (!is.null(term) && !is.null(argument) && !identical(term$values, argument$values)) {
    abort("cluster() in the formula differs from `cluster`. Give only one.")
  }
  argument %||% term
}

# A workflow evaluates its formula before the engine sees it. Only the columns' names tell.
refuse_evaluated_specials <- function(columns) {
  pattern <- "^`?((\\w+::)?(cluster|strata|offset|frailty|Error)\\(|[^(]* \\|\\|? )"
  if (length(special <- grep(pattern, columns, value = TRUE))) {
    abort(
      "The workflow made the covariate '", special[1], "' from a special term. Give it the bare ",
      "variables, and cluster() in add_model(formula =)."
    )
  }
}
