reread <- function(fit) {
  copy <- unserialize(serialize(fit, NULL))
  copy$handle$token <- "from another session"
  copy
}

holds <- function(object, value) {
  bytes <- serialize(object, NULL, xdr = FALSE)
  length(grepRaw(if (is.character(value)) value else writeBin(value, raw()), bytes, fixed = TRUE))
}

test_that("set.seed governs the fit", {
  draw <- function(seed) {
    withr::with_seed(seed, fitted(briefly(cqr(y ~ x, data = rows, control = quick))))
  }
  expect_identical(draw(1), draw(1))
  expect_false(identical(draw(1), draw(2)))
})

test_that("a saved fit answers identically in a new session, where Ctrl-C and forks work", {
  skip_if_not_installed("callr")
  dose <- function(x, power) x^power
  environment(dose) <- globalenv()
  power <- 2
  ns <- splines::ns
  fit <- net(y ~ ns(x, 3) + dose(z, power) + g, c(0.2, 0.8), target = aim, model = FALSE)
  answers <- function(fit, aim) {
    list(predict(fit, aim, interval = "prediction", level = 0.8), capture.output(summary(fit)))
  }
  environment(answers) <- globalenv()
  path <- withr::local_tempfile(fileext = ".rds")
  saveRDS(fit, path)
  found <- callr::r(function(path, aim, answers) {
    library(pycqr)
    was_lazy <- !isNamespaceLoaded("reticulate")
    fit <- readRDS(path)
    found <- answers(fit, aim)
    train <- function(steps) {
      control <- cqr_control(steps = steps, members = 2)
      cqr(y ~ x, data = aim, seed = 1, control = control, method = "paper")
    }
    here <- predict(train(20), aim)
    cores <- if (.Platform$OS.type == "unix") 2 else 1
    forked <- parallel::mclapply(c(20, 20), train, mc.cores = cores)
    system2("sh", c("-c", shQuote(paste("sleep 1; kill -INT", Sys.getpid()))), wait = FALSE)
    stopped <- tryCatch(train(1e7), interrupt = function(condition) "interrupted")
    list(was_lazy, found, identical(predict(forked[[2]], aim), here), stopped)
  }, list(path, aim, answers), timeout = 180)
  expect_identical(found, list(TRUE, answers(fit, aim), TRUE, "interrupted"))
})

test_that("a fit that is read back computes new results", {
  fit <- net(y ~ poly(x, 2) + factor(k), target = aim)
  copy <- reread(fit)
  expect_identical(effects(copy, tau = 0.3), effects(fit, tau = 0.3))
  expect_identical(compare(copy), compare(fit))
  damaged <- reread(fit)
  damaged$bytes <- damaged$bytes[1:500]
  refused(predict(damaged, aim), "not a whole pycqr fit")
})

test_that("model = FALSE leaves the rows out", {
  named <- `row.names<-`(with_value(rows, "y", NA, 9), paste0("patient", 1:200))
  fit <- linear(y ~ log(z) + x, data = named, weights = w, model = FALSE)
  whole <- linear(y ~ log(z) + x, data = named, weights = w)
  for (value in list(rows$x[17], rows$y[17], "patient")) {
    expect_equal(c(holds(fit, value), holds(summary(fit), value), holds(whole, value)), c(0, 0, 1))
  }
  expect_identical(predict(reread(fit), aim), predict(whole, aim))
  expect_contains(drawn_text(plot(summary(fit))), "log(z)")
  refused(fitted(fit), "model = TRUE")
  refused(compare(fit), "model = TRUE")
})

test_that("Python lets go of a fit when R does", {
  open <- function() {
    gc()
    py("dataset", name = "engel")
    length(reticulate::import("pycqr.r.entry", convert = FALSE)$`_open`)
  }
  fit <- linear(y ~ log(z))
  before <- open()
  rm(fit)
  expect_equal(open(), before - 1)
})

test_that("a fit that Python saved can be used", {
  ours <- linear(y ~ log(z) + g)
  path <- withr::local_tempfile()
  python <- reticulate::import("pycqr")
  theirs <- python$cqr("y ~ np.log(z) + g", reticulate::dict(as.list(rows)), method = "linear")
  theirs$save(path, include_data = TRUE)
  fit <- read_cqr(path)
  expect_equal(predict(fit, aim), predict(ours, aim))
  expect_equal(resid(fit), resid(ours))
  expect_named(coef(fit), c("(Intercept)", "np.log(z)", "gb", "gc"))
  expect_named(augment(fit), c("y", "z", "g", ".tau", ".resid", ".fitted"))
})

test_that("errors are classed and carry no traceback, and progress is shown when asked for", {
  error <- tryCatch(linear(y ~ x, tau = 2), error = identity)
  expect_s3_class(error, c("pycqr_input_error", "pycqr_error", "error", "condition"), exact = TRUE)
  expect_no_match(conditionMessage(error), "Traceback|py_last_error|\n")
  expect_error(member(linear(y ~ x), "nothing"), "^AttributeError", class = "pycqr_python_error")
  shown <- function(progress) reticulate::py_capture_output(net(y ~ x, progress = progress))
  expect_match(shown(TRUE), "Quantiles")
  expect_no_match(shown(FALSE), "Quantiles")
})

test_that("a saved fit finds its methods in a worker that has not loaded pycqr", {
  skip_if_not_installed("future")
  fit <- linear(y ~ log(z), 1:2 / 3)
  path <- withr::local_tempfile()
  saveRDS(fit, path)
  old <- future::plan(future::multisession, workers = I(1))
  withr::defer(future::plan(old))
  found <- future::value(future::future(globals = list(path = path, aim = aim), {
    was_loaded <- isNamespaceLoaded("pycqr")
    fit <- readRDS(path)
    list(was_loaded, coef(fit), predict(fit, aim))
  }))
  expect_identical(found, list(FALSE, coef(fit), predict(fit, aim)))
})

test_that("a linear fit leaves R's generator where it was", {
  after <- function(code) withr::with_seed(1, list(code, runif(1))[[2]])
  expect_identical(after(cqr(y ~ x, data = rows, method = "linear")), after(NULL))
})
