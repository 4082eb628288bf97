engel <- quantreg_data("engel")
barro <- quantreg_data("barro")
cases <- list(
  list(foodexp ~ income, engel), list(y.net ~ ., barro), list(stack.loss ~ ., stackloss)
)

both <- function(formula, tau, data, ...) {
  list(
    ours = do.call(cqr, list(formula, tau, data, method = "br", ...)),
    theirs = suppressWarnings(do.call(quantreg::rq, list(formula, tau, data, ...)))
  )
}

expect_same <- function(fits, answer, tolerance = 1e-6) {
  ours <- withr::with_seed(7, answer(fits$ours))
  theirs <- withr::with_seed(7, suppressWarnings(answer(fits$theirs)))
  testthat::expect_equal(ours, theirs, tolerance = tolerance)
}

test_that("rank limits and iid errors are rq's", {
  for (case in cases) {
    for (tau in c(0.25, 0.5, 0.75)) {
      fits <- both(case[[1]], tau, case[[2]])
      expect_same(fits, function(fit) coef(summary(fit, se = "iid")))
      # On stackloss's tied rows, rq passes over a pivot. The Python tests check those limits.
      close <- if (nrow(case[[2]]) == 21) 0.021 else 1e-6
      expect_same(fits, function(fit) coef(summary(fit, se = "rank")), close)
    }
  }
  fits <- both(y ~ x + g, 0.37, rows, weights = rows$w)
  expect_same(fits, function(fit) coef(summary(fit, se = "iid")))
  expect_same(fits, function(fit) coef(summary(fit, se = "rank", alpha = 0.2, iid = FALSE)))
  expect_same(both(y ~ x + g, 0.37, rows, ci = TRUE, alpha = 0.05), coef)
  expect_equal(confint(fits$ours, se = "rank", level = 0.9), coef(summary(fits$theirs))[, 2:3],
               ignore_attr = TRUE)
  expect_output(print(summary(fits$ours, se = "rank")), "lower bd")
  expect_message(vcov(fits$ours, se = "rank"), "only limits")
  expect_message(summary(linear(y ~ x, survey_weights = w), se = "iid"), "does not allow for")
})

test_that("set.seed governs the bootstrap, which then gives rq's errors", {
  fits <- both(y ~ x + z, 0.37, rows)
  for (method in c("xy", "wxy", "pwy")) {
    expect_same(fits, function(fit) coef(summary(fit, se = "boot", R = 30, bsmethod = method)))
  }
  expect_same(fits, function(fit) coef(summary(fit, se = "boot", R = 30, mofn = 80)))
  expect_same(fits, function(fit) summary(fit, se = "boot", R = 9, covariance = TRUE)$B)
  wild <- function(seed) withr::with_seed(seed, vcov(fits$ours, "boot", R = 9, bsmethod = "wild"))
  expect_identical(wild(1), wild(1))
  expect_false(identical(wild(1), wild(2)))
  refused(summary(fits$ours, se = "boot", bsmethod = "pairs"), "must be one of")
  refused(summary(fits$ours, se = "boot", R = 2.5), "whole number")
})

test_that("a bootstrap of clusters sees that repeated rows add nothing", {
  repeated <- with_value(rows[rep(1:200, 4), ], "x", NA, 1)
  fit <- linear(y ~ x, data = repeated)
  found <- withr::with_seed(1, summary(fit, se = "boot", R = 100, cluster = rep(1:200, 4)))
  once <- withr::with_seed(1, summary(linear(y ~ x), se = "boot", R = 100))
  expect_equal(coef(found)[, 2] / coef(once)[, 2], c(1, 1), tolerance = 0.2, ignore_attr = TRUE)
  expect_equal(found$rdf, 199)
  refused(summary(fit, cluster = rep(1:200, 4)), "se = 'boot'")
  refused(summary(fit, se = "boot", cluster = 1:3), "each of the 799 rows")
})

test_that("nested models get rq's table", {
  models <- lapply(c(y.net ~ lgdp2, y.net ~ ., y.net ~ lgdp2 + fse2 + Iy2), both, 0.4, barro)
  fits <- lapply(c(ours = 1, theirs = 2), function(k) lapply(models, `[[`, k))
  options <- list(
    list(), list(se = "ker"), list(test = "rank"), list(test = "rank", iid = FALSE),
    list(test = "rank", score = "wilcoxon"), list(test = "rank", score = "normal")
  )
  for (given in options) {
    expect_same(fits, function(x) unclass(do.call(anova, c(x, given))), 1e-4)
  }
  expect_equal(anova(linear(y ~ x), linear(y ~ poly(x, 3)))$table,
               anova(linear(y ~ x), linear(y ~ x + I(x^2) + I(x^3)))$table, tolerance = 1e-6)
  refused(anova(linear(y ~ x), linear(y ~ z + g)), "not nested")
  refused(anova(linear(y ~ x), linear(y ~ x + z, subset = -1)), "same response and rows")
  refused(anova(net(y ~ x), net(y ~ x + z)), "not a network")
})

test_that("the likelihood is rq's, whatever the scale of the weights", {
  for (scale in c(1, 1000)) {
    fits <- both(y ~ x + g, 0.37, rows, weights = scale * rows$w)
    expect_same(fits, function(fit) list(c(logLik(fit)), AIC(fit), AIC(fit, k = -1), fit$rho))
    expect_same(fits, extractAIC)
  }
  expect_same(both(y ~ x, 1:3 / 4, rows), AIC)
  expect_equal(extractAIC(fits$ours, k = log(200))[2], BIC(fits$ours))
  expect_equal(AIC(fits$ours, linear(y ~ x))$df, c(4, 2))
  fits <- both(y.net ~ ., 0.5, barro)
  expect_same(fits, function(fit) coef(step(fit, trace = 0)))
})

test_that("predict has rq's types", {
  fits <- both(foodexp ~ income, 0.37, engel)
  new <- data.frame(income = c(500, 900, 2000))
  limits <- function(...) function(fit) predict(fit, new, interval = "confidence", ...)
  expect_same(fits, limits(se = "iid", level = 0.8))
  expect_same(fits, limits(type = "direct", se = "nid"))
  expect_same(fits, limits(type = "percentile", se = "boot", bsmethod = "wxy", R = 40))
  densities <- function(fit) sapply(predict(fit, new, type = "fhat"), function(f) f(8:14 * 50))
  expect_same(both(foodexp ~ income, 1:19 / 20, engel), densities, 1e-4)
  refused(predict(fits$ours, new, type = "density"), "`type` must be one of")
  refused(predict(fits$ours, new, type = "direct"), "needs interval = 'confidence'")
  refused(predict(fits$ours, new, type = "Fhat"), "needs stepfun")
})

test_that("tau = -1 has rq's breakpoints and rank scores", {
  expect_same(both(y ~ x + z, -1, rows), function(fit) list(fit$sol, fit$dsol))
})

test_that("the parts of a fit are rq's", {
  rows$f <- factor(rows$g)
  fits <- both(y ~ poly(x, 2) + f + flag, 0.37, rows, contrasts = list(f = "contr.sum"))
  expect_same(fits, function(fit) fit[["coefficients"]])
  expect_same(fits, function(fit) list(fit$x, fit$y, fit$xlevels))
  expect_null(fits$ours[["coef"]])
  new <- rows[rows$f != "a", ][1:5, ]
  new$f <- as.character(new$f)
  expect_equal(drop(model.matrix(fits$ours, new[c("x", "f", "flag")]) %*% coef(fits$ours)),
               predict(fits$theirs, new))
  helmert <- list(f = "contr.helmert")
  expect_same(fits, function(fit) model.matrix(fit, data = rows, contrasts.arg = helmert))
  expect_equal(colnames(model.matrix(linear(y ~ x + z - z))), c("(Intercept)", "x"))
  refused(model.matrix(fits$ours, with_value(new, "f", "q")), "source lacks")
})

test_that("no argument is ignored without a word", {
  fit <- linear(y ~ x)
  unused <- function(code) expect_warning(code, "Not used", class = "pycqr_argument_warning")
  for (method in c(coef, fitted, residuals, weights, nobs, formula, logLik, model.frame,
                   model.matrix, extractAIC, tidy, glance)) {
    unused(method(fit, stray = 1))
  }
  for (method in c(summary, vcov, confint, predict, effects, anova, augment)) {
    refused(method(fit, stray = 1), "no argument 'stray'")
  }
  unused(predict(fit, aim, level = 0.8))
  unused(predict(fit, aim, se = "nid"))
  unused(anova(update(fit, tau = 1:2 / 3), score = "normal"))
})

test_that("latex() writes the numbers, and names stay text", {
  marked <- transform(rows, g = paste0("&_%\\", g))
  fit <- linear(y ~ g, 1:2 / 3, marked)
  path <- withr::local_tempfile()
  quantreg::latex(summary(fit, se = "nid"), file = path, caption = "100% $", digits = 2)
  lines <- readLines(paste0(path, ".tex"))
  row <- grep("g\\&\\_\\%\\textbackslash{}c &", lines, fixed = TRUE, value = TRUE)
  numbers <- rbind(coef(fit)[3, ], sapply(vcov(fit, "nid"), function(x) sqrt(x[3, 3])))
  expect_equal(regmatches(row, gregexpr("-?[0-9]+[.][0-9]+", row))[[1]], sprintf("%.2f", numbers))
  expect_contains(lines, "\\caption{100\\% \\$}")
  expect_output(latex(summary(linear(y ~ x), se = "rank"), file = ""), "tabular}{lc}", fixed = TRUE)
})
