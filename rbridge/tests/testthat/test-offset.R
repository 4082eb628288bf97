# An offset is a known part of every quantile: y ~ x + offset(z) is I(y - z) ~ x, plus z.

taus <- c(0.27, 0.73)

test_that("a linear fit is rq on the response less the offsets", {
  skip_if_not_installed("quantreg")
  fit <- linear(y ~ offset(log(z)) + x + g + offset(w), taus)
  plain <- quantreg::rq(I(y - log(z) - w) ~ x + g, taus, rows)
  known <- log(aim$z) + aim$w
  expect_equal(coef(fit), coef(plain))
  expect_equal(predict(fit, aim), predict(plain, aim) + known, ignore_attr = TRUE)
  expect_equal(residuals(fit), residuals(plain), ignore_attr = TRUE)
  expect_equal(as.numeric(logLik(fit)), as.numeric(logLik(plain)))
  expect_equal(model.offset(model.frame(fit)), log(rows$z) + rows$w)
  expect_equal(model.offset(model.frame(fit, aim[c("x", "g", "z", "w")])), known)
  expect_equal(colnames(model.matrix(fit)), rownames(coef(plain)))
})

test_that("limits, tests and the whole process move with the offset", {
  fit <- linear(y ~ x + g + offset(z))
  plain <- linear(I(y - z) ~ x + g)
  for (type in c("Qhat", "direct", "percentile")) {
    limits <- function(x) withr::with_seed(1, predict(x, aim, type, interval = "confidence"))
    expect_equal(limits(fit), limits(plain) + aim$z)
  }
  smaller <- linear(y ~ x + offset(z))
  expect_equal(anova(fit, smaller)$table, anova(plain, linear(I(y - z) ~ x))$table)
  expect_equal(coef(update(fit, . ~ . - g)), coef(smaller))
  refused(anova(fit, linear(y ~ x)), "same offset")
  steps <- function(formula) predict(linear(formula, -1), aim[1, ], stepfun = TRUE)(0.3)
  expect_equal(steps(y ~ x + offset(z)), steps(I(y - z) ~ x) + aim$z[1])
})

test_that("a network adds the offset, with or without its rows", {
  plain <- predict(net(I(y - z) ~ x), aim)
  for (model in c(TRUE, FALSE)) {
    file <- withr::local_tempfile()
    saveRDS(net(y ~ x + offset(z), model = model), file)
    expect_equal(predict(readRDS(file), aim), plain + aim$z)
  }
  alone <- net(y ~ offset(z), 0.31, data = rows[-1, ])
  expect_equal(coef(alone), quantile((rows$y - rows$z)[-1], 0.31, type = 1), ignore_attr = TRUE)
})

test_that("a dot leaves the offset out, and a treatment in it still gets a term", {
  fit <- linear(y ~ . - k + offset(log(z)), data = rows[c("y", "k", "x", "z")])
  expect_named(coef(fit), c("(Intercept)", "x"))
  expect_equal(model.offset(model.frame(fit)), log(rows$z))
  treated <- linear(y ~ x + offset(z + flag), treatment = flag)
  expect_named(coef(treated), c("(Intercept)", "x", "flagTRUE"))
})

test_that("a missing offset is never filled in", {
  fit <- net(y ~ x + offset(z), data = with_value(rows, "z", NA, 1:3))
  expect_equal(nobs(fit), nrow(rows) - 3)
  expect_equal(unname(which(is.na(predict(fit, with_value(aim, "z", NA, 2))))), 2)
  refused(predict(fit, aim["x"]), "'z'")
})

test_that("an offset must be a number, added as a term of its own", {
  for (formula in c(y ~ x * offset(z), y ~ x - offset(z), y ~ I(offset(z)), offset(y) ~ x)) {
    refused(linear(formula), "Add it alone")
  }
  refused(linear(y ~ x + offset(g)), "one number for each row")
})

test_that("emmeans and marginaleffects include the offset once", {
  skip_if_not_installed("emmeans")
  skip_if_not_installed("marginaleffects")
  fit <- linear(y ~ g + offset(log(z)))
  grid <- data.frame(g = c("a", "b", "c"), z = 2)
  for (model in list(fit, recalibrate(fit, aim))) {
    means <- summary(emmeans::emmeans(model, "g", at = list(z = 2)))
    expect_equal(means$emmean, predict(model, grid), ignore_attr = TRUE)
  }
  expect_equal(marginaleffects::predictions(fit, grid)$estimate, predict(fit, grid),
               ignore_attr = TRUE)
  contrasts <- function(x) marginaleffects::avg_comparisons(x, variables = "g")
  expect_equal(contrasts(fit)$std.error, contrasts(linear(I(y - log(z)) ~ g))$std.error,
               tolerance = 1e-4)
})
