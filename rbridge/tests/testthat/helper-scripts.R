# Runs the installed quantreg's examples and demos, with rq() and with a linear cqr() in its place.

is_rq_call <- function(expr) {
  is.call(expr) && identical(expr[[1]], quote(rq))
}

contains <- function(expr, test) {
  test(expr) || (is.call(expr) && any(vapply(Filter(is.call, as.list(expr)), contains, NA, test)))
}

is_out_of_scope <- function(expr) {
  is_rq_call(expr) && isTRUE(expr$method %in% c("lasso", "scad", "fnc"))
}

# A demo that is one `if (interactive()) {...}` counts as the statements within.
statements <- function(expr) {
  is_guard <- call_name(expr) == "if" && call_name(expr[[2]]) %in% c("interactive", "require")
  if (is_guard) as.list(expr[[3]])[-1] else list(expr)
}

quantreg_scripts <- function() {
  pages <- tools::Rd_db("quantreg")
  examples <- lapply(pages, function(page) {
    parse(text = utils::capture.output(tools::Rd2ex(page)), keep.source = FALSE)
  })
  paths <- list.files(system.file("demo", package = "quantreg"), "[.]R$", full.names = TRUE)
  demos <- lapply(stats::setNames(paths, basename(paths)), parse, keep.source = FALSE)
  scripts <- lapply(c(examples, demos), function(script) {
    Filter(function(x) !contains(x, is_out_of_scope), do.call(c, lapply(script, statements)))
  })
  Filter(function(script) any(vapply(script, contains, NA, is_rq_call)), scripts)
}

linear_rq <- function(...) {
  call <- match.call(quantreg::rq)
  call[[1]] <- cqr
  call$method <- call$method %||% "linear"
  eval.parent(call)
}

# For each statement: its value, the variables that it changed and the lines that it drew.
run_script <- function(script, rq) {
  withr::local_seed(1)
  withr::local_pdf(NULL)
  attached <- search()
  withr::defer(for (name in setdiff(search(), attached)) detach(name, character.only = TRUE))
  suppressMessages(library(quantreg))
  drawn <- NULL
  recording <- function(draw) {
    function(...) {
      drawn <<- c(drawn, list(Filter(Negate(is.character), list(...))))
      draw(...)
    }
  }
  tools <- lapply(mget(c("abline", "lines", "matlines"), asNamespace("graphics")), recording)
  env <- new.env(parent = list2env(c(tools, rq = rq), parent = globalenv()))
  env$data <- function(name) utils::data(list = as.character(substitute(name)), envir = env)
  lapply(script, function(statement) {
    before <- as.list(env)
    drawn <<- NULL
    utils::capture.output(suppressWarnings(suppressMessages({
      result <- withVisible(eval(statement, env))
      if (result$visible) print(result$value)
    })))
    assigned <- if (call_name(statement) %in% c("<-", "=")) deparse1(statement[[2]])
    changed <- Filter(function(x) !identical(env[[x]], before[[x]]) || x %in% assigned, ls(env))
    comparable(list(if (result$visible) result$value, mget(changed, env), drawn))
  })
}

# What a script's reader would see of a value.
comparable <- function(x) {
  if (inherits(x, "rq.process") || (inherits(x, "cqr") && x$is_process)) {
    # Tied rows add breakpoints at which nothing changes.
    x$sol[-(1:3), findInterval(1:96 / 97, x$sol["tau", ])]
  } else if (inherits(x, c("rq", "rqs", "cqr", "lm", "crq", "summary.rq", "summary.cqr"))) {
    stats::coef(x)
  } else if (inherits(x, c("anova.rq", "anova.cqr"))) {
    x$table
  } else if (is.function(x) && !is.null(knots <- environment(x)$x)) {
    x(seq(min(knots), max(knots), length.out = 38)[2:37])
  } else if (is.list(x)) {
    lapply(unclass(x), comparable)
  } else if (is.atomic(x)) {
    unclass(x)
  }
}

compare_script <- function(script) {
  theirs <- run_script(script, quantreg::rq)
  ours <- run_script(script, linear_rq)
  agree <- function(a, b) isTRUE(all.equal(a, b, tolerance = 1e-3, check.attributes = FALSE))
  text <- vapply(script, function(x) substr(deparse1(x), 1, 70), "")
  data.frame(statement = text, agrees = unlist(Map(agree, theirs, ours)))
}
