#' Quantile regression under covariate shift
#'
#' Fits conditional quantiles on a labelled source sample so that they are accurate in a target
#' population whose covariates are distributed differently. The leading arguments are those of
#' `quantreg::rq()`, in its order and with its evaluation rules. They come in five groups:
#' * The question: `formula`, `tau`, `data`, `subset`, `target`, `target_counts`, `weights` and
#'   `treatment`.
#' * How the rows were sampled: `design`, `survey_weights`, `target_weights`, `cluster`, `site`,
#'   `period`, `missing` and `na.action`.
#' * The model: `method`, `contrasts`, `bounds` and `ci`.
#' * The run: `seed`, `model`, `control`, `device`, `n_jobs` and `progress`.
#' * The paper's own, which the defaults choose for you: `unlabeled`, `temper` and `truncate`.
#'
#' @param formula A model formula, evaluated by R. A term `offset(z)` is a known part of every
#'   quantile, such as another model's predictions, or `log(exposure)` beside a logged response. It
#'   has no coefficient, `newdata` and `target` need its variables, and a row that misses it is
#'   dropped or predicted as `NA`. A dot leaves out the variables of the response and of offsets,
#'   and the weight and cluster columns. A term `cluster(id)` means `cluster = id`, and `(1 | id)`
#'   means `site = id`. Other special terms, such as `strata()` and `s()`, are refused. So is a term
#'   that depends on the other rows, such as `I(x - mean(x))`: write `scale(x, scale = FALSE)`.
#'   A censored response is `Surv(time, event)`, or `Surv(y, detected, type = "left")`.
#' @param tau Levels strictly between 0 and 1, or `-1` for the whole process on a grid of up to 99.
#'   A linear fit of up to 5,000 rows then has every breakpoint in `$sol` and its step functions.
#' @param data The source rows. Variables that it lacks are taken from the formula's environment.
#' @param design In place of `data`, a design from the survey package, as in `svyglm()`. One may
#'   also be given as `data` or `target`. Its strata, stages, finite population corrections,
#'   replicate weights, calibration and subsets all enter the standard errors.
#' @param subset The rows to use, evaluated in `data`.
#' @param weights `"pretrain"` estimates the density ratio of target to source, and is the default
#'   with a `target`. `"none"` trains without weights. Known weights are an expression evaluated
#'   in `data`, a column name, or a function of the data frame.
#' @param na.action As in [lm()]. If it is not given, networks keep rows with missing covariates,
#'   filling them in and flagging them.
#' @param method `"net"`, an ensemble of networks that holds the whole quantile function;
#'   `"paper"`, the published recipe; or `"linear"`, exact linear quantile regression. `"br"`,
#'   `"fn"`, `"pfn"`, `"sfn"` and `"Portnoy"` mean `"linear"`.
#' @param model With `FALSE` the fit holds no covariates, responses or row names. It still predicts
#'   and prints its summary, but is fitted without the correction from neighbouring rows.
#' @param contrasts As `contrasts.arg` in [model.matrix()].
#' @param target Covariates of the population to predict for. A response in it is never read.
#'   For one that is known only from a published table, see [margins()].
#' @param treatment The column of `data` that holds each row's arm, for [quantile_effects()]. It
#'   joins the formula if it is not in it. The density ratio ignores it, and the target needs none.
#' @param site The column that holds each row's hospital, region or other site, of which `data` must
#'   have at least four. Sites may differ beyond their covariates, and limits allow for that. A
#'   target row's site is seen or new; a target without the column is one new site. See [sites()].
#' @param period The same for ordered periods: numbers, dates or an ordered factor. A target without
#'   the column is the next period.
#' @param target_counts For a target that is a frequency table, the count of each of its rows.
#' @param survey_weights,target_weights Design weights of the source and of the target rows, given
#'   unquoted, by name, as a vector or as a formula such as `~pw`.
#' @param cluster Likewise, the groups of dependent rows. Standard errors are cluster-robust.
#' @param missing `"keep"`, `"drop"` or `"raise"`, for missing covariates. It overrides `na.action`.
#' @param seed By default it is drawn from R's generator, so that [set.seed()] governs the fit. A
#'   given seed gives the same fit as in Python.
#' @param control Rare options, from [cqr_control()].
#' @param ci As in `rq()`: at one level, `coef()` then has rank limits beside the coefficients.
#'   `alpha` and `iid` may go with it; see [summary.cqr()].
#' @param unlabeled More source covariates, without responses, for estimating the ratio.
#' @param ... `bounds`, `device`, `n_jobs`, `progress`, `temper` and `truncate`, as in Python.
#'   `bounds` gives known limits of the response, such as `c(0, 100)`, with `NA` for an open side.
#'   Its default, `"auto"`, keeps the sign of a response that has only one. `temper` is the power of
#'   the ratio to train on, from 0 to 1; `truncate` caps the ratio, and `NULL` removes the cap. Both
#'   are chosen from the data by default.
#' @return An object of class `cqr`. It survives [saveRDS()].
#' @section Conditions:
#' Errors have the class `pycqr_error`, and one of `pycqr_input_error`, `pycqr_setup_error` and
#' `pycqr_python_error`. Warnings have the class `pycqr_warning`, and one such as
#' `pycqr_overlap_warning`, `pycqr_convergence_warning`, `pycqr_data_warning` or
#' `pycqr_argument_warning`.
#' @seealso [summary.cqr()], [predict.cqr()], [plot.cqr()], [compare()], [shift_report()]
#' @examplesIf pycqr_available()
#' cqr(stack.loss ~ ., tau = c(0.25, 0.5), data = stackloss, method = "linear")
#'
#' engel <- cqr_data("engel")
#' set.seed(1)
#' fit <- cqr(foodexp ~ income, tau = c(0.1, 0.5, 0.9), data = engel$source,
#'            target = engel$target, weights = "pretrain")
#' head(predict(fit, engel$target))
#' @export
cqr <- function(formula, tau = 0.5, data, subset, weights, na.action, method = "net",
                model = TRUE, contrasts = NULL, target = NULL, ..., unlabeled = NULL,
                survey_weights = NULL, target_weights = NULL, cluster = NULL, missing = NULL,
                seed = NULL, control = NULL, ci = FALSE, treatment = NULL,
                target_counts = NULL, site = NULL, period = NULL, design = NULL) {
  caller <- parent.frame()
  formula <- as_formula(formula, caller, "a response, as in y ~ x1 + x2", sides = 2)
  if (is.list(tau)) abort("The second argument is `tau`, as in rq(). Write data = for the data.")
  if (!isTRUE(model) && !isFALSE(model)) abort("`model` must be TRUE or FALSE.")
  if (!isTRUE(ci) && !isFALSE(ci)) abort("`ci` must be TRUE or FALSE.")
  if (any(...names() %in% c("event", "status", "censored"))) {
    abort("For a censored response, write Surv(time, event) on the left of the formula.")
  }
  if (isTRUE(method %in% c("br", "fn", "fnb", "pfn", "sfn", "Portnoy"))) method <- "linear"
  exprs <- list(
    subset = if (!base::missing(subset)) substitute(subset),
    weights = if (!base::missing(weights)) substitute(weights),
    survey_weights = substitute(survey_weights),
    target_weights = substitute(target_weights),
    target_counts = substitute(target_counts),
    treatment = substitute(treatment),
    site = substitute(site),
    period = substitute(period),
    cluster = substitute(cluster)
  )
  options <- list(
    tau = tau, method = method, target = target, unlabeled = unlabeled, seed = seed,
    control = control, ...
  )
  ranking <- options[among(names(options), if (isTRUE(ci)) c("alpha", "iid"))]
  options[names(ranking)] <- NULL
  policy <- missing_policy(if (!base::missing(na.action)) na.action, missing, method)
  if (!is.null(design) && !(base::missing(data) && is_design(design))) {
    abort("`design` must be a design from the survey package, given in place of `data`.")
  }
  data <- if (base::missing(data)) design else data
  fit <- fit_formula(formula, data, exprs, caller, options, policy, contrasts, model)
  fit$call <- match.call()
  # update() rebuilds the formula from the terms, which lack cluster() and (1 | site).
  split <- split_group_terms(formula, environment(formula) %||% caller)
  if (!is.null(split$cluster)) fit$call$cluster <- split$cluster
  if (!is.null(split$site)) fit$call$site <- split$site
  fit$is_process <- is_process(tau)
  if (!model) fit <- without_rows(fit)
  fit <- structure(fit, class = "cqr")
  if (ci) fit$coefficients <- do.call(rank_table, c(list(fit), ranking))
  fit
}

as_formula <- function(formula, caller, wanted, sides) {
  if (is.character(formula) && length(formula) == 1) {
    formula <- tryCatch(stats::as.formula(formula, caller), error = function(error) NULL)
  }
  if (!inherits(formula, "formula") || length(formula) != sides + 1) {
    abort("`formula` must be a formula with ", wanted, ".")
  }
  stats::formula(formula)
}

fit_formula <- function(formula, data, exprs, caller, options, policy, contrasts, model) {
  designs <- list(data = read_design(data, "data"), target = read_design(options$target, "target"))
  data <- as_data(designs$data$data %||% list(), "data")
  options$target <- if (!is.null(options$target)) as_data(designs$target$data, "target")
  options$treatment <- column_name(exprs$treatment, data, caller, "treatment")
  env <- environment(formula) %||% caller
  split <- split_group_terms(formula, env)
  formula <- with_term(split$formula, options$treatment)
  cluster_term <- per_row(
    split$cluster, evaluate_argument(split$cluster, data, env, caller, "cluster"), data, "cluster"
  )
  argument <- function(name, frame = data, home = caller) {
    evaluate_argument(exprs[[name]], frame, home, caller, name)
  }
  per_row_argument <- function(name, role = "data", frame = data) {
    given <- per_row(exprs[[name]], argument(name, frame), frame, name, role)
    if (endsWith(name, "_weights")) design_weights(designs[[role]], given, name) else given
  }
  weights <- argument("weights", home = env)
  is_word <- is.character(weights) && length(weights) == 1 &&
    (weights %in% c("none", "pretrain") || !weights %in% names(data))
  given <- Filter(length, list(
    weights = if (!is_word) per_row(exprs$weights, weights, data, "weights"),
    survey_weights = per_row_argument("survey_weights"),
    cluster = one_cluster(cluster_term, per_row_argument("cluster")),
    group = per_row_argument("group"),
    site = site_column(list(split$site, exprs$site), data, caller, "site"),
    period = site_column(list(exprs$period), data, caller, "period")
  ))
  aimed <- Filter(length, list(
    target_weights = per_row_argument("target_weights", "target", options$target),
    target_counts = per_row_argument("target_counts", "target", options$target)
  ))

  terms <- read_formula(formula, data, unlist(lapply(given, `[[`, "reserved")))
  scope <- new_scope(data, env)
  found <- find_variables(terms, scope)
  require_length(given, scope$rows)
  # A target's clusters may differ from its values of a covariate, so the two travel apart.
  cluster_column <- given$cluster$column
  if (isTRUE(cluster_column %in% names(found$variables))) {
    given$cluster$column <- private_column("cluster", data)
  }
  labels <- row_labels(data, scope$rows, scope$names)
  chosen <- choose_subset(argument("subset", home = env), labels)
  is_linear <- identical(options$method, "linear")
  learning <- learning_rows(found, scope, given, chosen, policy$missing, is_linear)
  spec <- learn_spec(found, scope, learning, contrasts)
  spec$columns <- lapply(c(given, aimed), `[[`, "column")
  spec$cluster_column <- cluster_column
  spec$treatment <- options$treatment
  if (is.function(weights) && model) spec$weight_function <- weights
  source <- source_rows(spec, found, scope, given, chosen, labels, policy)

  options[names(spec$columns)] <- spec$columns
  if (is_word) options$weights <- weights
  options$missing <- policy$missing
  sent <- take_rows(chosen %||% seq_len(scope$rows), source$send)
  packed <- pack_options(options, spec, source, aimed)
  packed$target <- with_design(packed$target, designs$target)
  held <- py(
    "fit",
    formula = pack_formula(spec, deparse1(formula), is_linear),
    data = with_design(pack_source(spec, source), designs$data, sent),
    model = model,
    options = packed
  )
  parts <- held_parts(held)
  has_frames <- model || !is.null(given$group)
  frames <- if (has_frames) record_frames(parts$handle, deep_copy(data), sent, options$target)
  c(
    parts,
    list(formula = formula, terms = terms, spec = spec),
    record_rows(spec, source, held$used, policy),
    list(frames = frames)
  )
}

row_labels <- function(data, rows, otherwise = NULL) {
  is_frame <- is.data.frame(data) && nrow(data) == rows
  if (is_frame) attr(data, "row.names") else otherwise %||% seq_len(rows)
}

pack_source <- function(spec, source) {
  columns <- as_columns(source$values, spec$variables)
  for (x in source$given) columns[[x$column]] <- x$values
  pack_frame(lapply(columns, take_rows, source$send), length(source$send %||% source$labels))
}

pack_options <- function(options, spec, source, aimed) {
  if (any(!nzchar(names(options)))) abort("Name every argument after `target`.")
  options$target <- pack_target(spec, options$target, aimed)
  options$unlabeled <- pack_target(spec, options$unlabeled, role = "unlabeled")
  options$seed <- choose_seed(options$seed, rewind = identical(options$method, "linear"))
  options$control <- pack_control(options$control)
  if (is_process(options$tau)) {
    rows <- sum(!is_incomplete(source$values, length(source$labels)))
    steps <- c(2, 10, 20, 50, 100)[findInterval(rows, c(10, 20, 50, 100)) + 1]
    options$tau <- seq_len(steps - 1) / steps
  }
  options
}

is_process <- function(tau) {
  is.numeric(tau) && isTRUE(tau < 0)
}

# Reading a namespace back loads it, so a saved fit finds its methods without library(pycqr).
held_parts <- function(held) {
  parts <- held[c("tau", "method", "weighting", "nobs", "bytes")]
  c(parts, handle = hold(held$token), namespace = topenv())
}

# Rows also hide in the formula's environment, and in a call that do.call() built.
without_rows <- function(fit) {
  fit[c("rows", "na.action", "frames")] <- list(NULL)
  environment(fit$formula) <- environment(fit$terms) <- fit$spec$env
  fit$call <- without_values(fit$call)
  fit
}

without_values <- function(call) {
  for (name in setdiff(names(call), c("", "tau", "control", "contrasts"))) {
    value <- call[[name]]
    if (inherits(value, "formula")) {
      call[[name]] <- as.call(as.list(value))
    } else if (!is.language(value) && (is.recursive(value) || length(value) > 1)) {
      call[[name]] <- as.name(name)
    }
  }
  if (is.function(call[[1]])) call[[1]] <- quote(cqr)
  call
}

#' Rare options of a fit
#'
#' @param ... Any of `width`, `depth`, `members`, `steps`, `batch_size` and `learning_rate` for the
#'   quantile network, and `ratio_loss`, `ratio_width` and `ratio_steps` for the density ratio.
#'   Each one that is left out is chosen from the method and the number of rows.
#'   `neighbours = FALSE` gives a fit that does not predict from the source's own rows.
#' @return A list for the `control` argument of [cqr()].
#' @examples
#' cqr_control(members = 3, steps = 200)
#' @export
cqr_control <- function(...) {
  control <- list(...)
  if (length(control) && !all(nzchar(names(control) %||% ""))) {
    abort("Name each option of cqr_control().")
  }
  control
}

pack_control <- function(control) {
  if (is.list(control)) list(pycqr_control = do.call(cqr_control, control)) else control
}
