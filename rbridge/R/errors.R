# From summary.rq()'s ways of asking for standard errors to Python's.

error_options <- list(boot = c("R", "bsmethod", "mofn", "cluster"), rank = "iid")

# Whether rq() could have made the fit: it is linear, with no target, clusters or design weights.
is_classical <- function(fit) {
  fit$method == "linear" && ask(fit, "is_classical")
}

# marginaleffects, emmeans and ggeffects give rq() fits these errors, so the answers are the same.
partner_errors <- function(fit) {
  if (!is.null(fit$rows) && is_classical(fit)) "nid"
}

# `.limits` says that confidence limits will do, as rank inversion gives nothing else.
errors_for <- function(.fit, .se, ..., .limits = FALSE) {
  options <- list(...)
  known <- c(unlist(error_options), "alpha", "hs", "interp", "tcrit")
  do.call(refuse_unknown, options[!(names(options) %||% character(length(options))) %in% known])
  options <- Filter(Negate(is.null), options)
  se <- available_errors(.fit, .se, .limits)
  kind <- if (is.character(se) && length(se) == 1) se else ""
  if (!is.null(options$cluster) && kind != "boot") {
    abort("`cluster` needs a linear fit and se = 'boot'. Or give `cluster` to cqr().")
  }
  unused <- setdiff(names(options), error_options[[kind]])
  if (length(unused)) message("summary.rq()'s ", toString(unused), " is not used.")
  switch(kind,
    boot = pack_bootstrap(.fit, options),
    rank = if (isFALSE(options$iid)) "rank-nid" else se,
    se
  )
}

# A script for rq() names its errors, and must still run on a network, or with a target.
available_errors <- function(fit, se, limits) {
  if (isTRUE(se %in% c("ker", "nid", "boot", "iid", "rank")) && fit$method != "linear") {
    message("A network has one kind of standard error, so se = '", se, "' is not used.")
    return(NULL)
  }
  why <- if (identical(se, "rank") && !limits) {
    "gives only limits for coefficients"
  } else if (isTRUE(se %in% c("iid", "rank")) && !is_classical(fit)) {
    "does not allow for a target, clusters or design weights"
  }
  if (is.null(why)) {
    return(se)
  }
  message("se = '", se, "' ", why, ", so the kernel sandwich 'ker' is used.")
  "ker"
}

is_rank <- function(se) {
  is.character(se) && isTRUE(se %in% c("rank", "rank-nid"))
}

pack_bootstrap <- function(fit, options) {
  is_like_rq <- is.null(options$cluster) && is_classical(fit)
  method <- options$bsmethod %||% if (is_like_rq || !is.null(options$mofn)) "xy" else "wxy"
  # In quantreg, these differ from the others only by how each refit is solved.
  synonyms <- c(pxy = "xy", pwxy = "wxy", cluster = "pwy")
  if (isTRUE(method %in% names(synonyms))) method <- synonyms[[method]]
  chosen <- whole_numbers(list(draws = options$R %||% 200, method = method))
  chosen$size <- whole_numbers(list(options$mofn))[[1]]
  if (is_like_rq) {
    chosen$variates <- draw_variates(method, chosen$size %||% fit$nobs, chosen$draws, fit)
  }
  chosen$seed <- choose_seed(NULL, rewind = !is.null(chosen$variates))
  if (!is.null(options$cluster)) chosen$cluster <- cluster_codes(fit, options$cluster)
  list(pycqr_bootstrap = chosen)
}

# With R's own random numbers, a seed gives rq()'s errors. It draws afresh for each tau. Python
# draws them if they would be bulky.
draw_variates <- function(method, size, draws, fit) {
  is_count <- function(x) is.integer(x) && isTRUE(x > 0)
  shape <- c(size, draws, if (length(fit$tau) > 1) length(fit$tau))
  if (!is_count(draws) || !is_count(size) || prod(shape) > 5e6) {
    return(NULL)
  }
  variates <- switch(as.character(method)[1],
    xy = sample.int(fit$nobs, prod(shape), replace = TRUE) - 1L,
    wxy = stats::rexp(prod(shape)),
    pwy = stats::runif(prod(shape))
  )
  if (!is.null(variates)) array(variates, shape)
}

# As in summary.rq(), the vector may still have the rows that were dropped for missing values.
cluster_codes <- function(fit, cluster) {
  rows <- kept_rows(fit)
  omitted <- fit$na.action
  if (length(omitted) && length(cluster) == length(rows$labels) + length(omitted)) {
    cluster <- cluster[-omitted]
  }
  require_length(list(cluster = list(values = cluster)), length(rows$labels))
  cluster <- take_rows(as_variable(cluster), rows$used)
  if (anyNA(cluster)) abort("`cluster` is missing in ", sum(is.na(cluster)), " rows.")
  array(match(cluster, unique(cluster)))
}
