skip_if_not_installed("quantreg")
rows$f <- factor(rows$g)
formula <- y ~ x * f + log(z)
theirs <- quantreg::rq(formula, 0.37, rows)
line <- cqr(formula, 0.37, rows, method = "linear")
several <- cqr(formula, c(0.37, 0.8), rows, method = "linear")

expect_columns <- function(ours, theirs, columns, tolerance = 1e-4) {
  pick <- function(table) as.list(as.data.frame(table))[columns]
  testthat::expect_equal(pick(ours), pick(theirs), tolerance = tolerance, ignore_attr = TRUE)
}

test_that("marginaleffects gives rq's answers, and serves several levels", {
  skip_if_not_installed("marginaleffects")
  columns <- c("estimate", "std.error")
  for (answer in c(marginaleffects::avg_slopes, marginaleffects::avg_comparisons,
                   marginaleffects::predictions, marginaleffects::hypotheses)) {
    expect_columns(answer(line), answer(theirs), columns, 1e-3)
  }
  by_flag <- function(fit) marginaleffects::avg_predictions(fit, by = "flag")
  found <- by_flag(several)
  expect_columns(found[found$group == "tau= 0.37", ], by_flag(theirs), columns)
  plain <- linear(y ~ x, c(0.25, 0.75))
  gap <- marginaleffects::avg_slopes(plain, hypothesis = ~reference)
  expect_equal(gap$statistic^2, anova(plain)$table$Tn, tolerance = 1e-3)
})

test_that("emmeans gives rq's answers, and compares levels", {
  skip_if_not_installed("emmeans")
  means <- function(fit) suppressMessages(summary(emmeans::emmeans(fit, "f")))
  expect_columns(means(line), means(theirs), c("emmean", "SE", "df", "lower.CL"))
  curved <- y ~ poly(x, 2) + f - z
  expect_columns(means(cqr(curved, 0.37, rows, method = "br")),
                 means(quantreg::rq(y ~ poly(x, 2) + f, 0.37, rows)), c("emmean", "SE"))
  plain <- linear(y ~ x, c(0.25, 0.75))
  gap <- summary(pairs(emmeans::emtrends(plain, "tau", var = "x")))
  expect_equal(gap$t.ratio^2, anova(plain)$table$Tn, tolerance = 1e-4)
  expect_error(emmeans::emmeans(net(y ~ g), "g"), "needs a linear fit")
})

test_that("ggeffects gives rq's answers, and serves several levels", {
  skip_if_not_installed("ggeffects")
  columns <- c("x", "predicted", "conf.low", "conf.high")
  curves <- function(fit) ggeffects::ggpredict(fit, c("x [-1,1]", "f"), verbose = FALSE)
  expect_columns(curves(line), curves(theirs), columns)
  found <- curves(several)
  expect_columns(found[found$response.level == "tau= 0.37", ], curves(theirs), columns)
  logged <- log(z) ~ x + f
  expect_columns(curves(cqr(logged, 0.37, rows, method = "br")),
                 curves(quantreg::rq(logged, 0.37, rows)), columns)
})

test_that("the tidiers follow broom", {
  skip_if_not_installed("broom")
  loadNamespace("broom")
  for (se in c("rank", "iid")) {
    wanted <- tidy(theirs, se.type = se, conf.int = TRUE)
    expect_equal(tidy(line, se.type = se, conf.int = TRUE), as.data.frame(wanted), tolerance = 1e-6)
  }
  wanted <- augment(theirs, data = rows, interval = "confidence")
  found <- augment(line, data = rows, interval = "confidence", se = "nid")
  expect_columns(found, wanted, names(wanted))
  long <- augment(several, newdata = rows, interval = "prediction")
  expect_equal(long$.upper[1:2], rep(predict(line, rows, interval = "prediction")[1, 3], 2))
  holed <- with_value(rows, "x", NA, 2)
  padded <- augment(linear(y ~ x, data = holed), data = holed)
  expect_equal(padded$.fitted + padded$.resid, replace(rows$y, 2, NA))
  refused(augment(line, data = aim), "as `newdata`")
})

test_that("mice pools each level on its own", {
  skip_if_not_installed("mice")
  imputed <- mice::mice(airquality, m = 2, maxit = 1, printFlag = FALSE, seed = 1)
  pooled <- function(tau) {
    fits <- lapply(mice::complete(imputed, "all"), function(x) linear(Ozone ~ Wind, tau, x))
    expect_no_warning(mice::pool(fits))$pooled
  }
  found <- pooled(c(0.25, 0.75))
  expect_columns(found[found$component == "tau= 0.75", ], pooled(0.75), c("estimate", "t", "df"))
  expect_equal(found$dfcom, rep(151, 4))
})

test_that("the parsnip engine fits in a workflow, fold by fold", {
  for (package in c("parsnip", "workflows", "rsample")) skip_if_not_installed(package)
  specify <- function(model, ...) {
    engine <- parsnip::set_engine(model, "cqr", target = aim, seed = 1, ...)
    parsnip::set_mode(engine, "quantile regression", quantile_levels = c(0.2, 0.8))
  }
  models <- list(
    linear = specify(parsnip::linear_reg(), control = quick),
    net = specify(parsnip::mlp(hidden_units = 4), control = quick)
  )
  for (split in withr::with_seed(1, rsample::vfold_cv(rows, 2))$splits) {
    for (name in names(models)) {
      train <- rsample::analysis(split)
      fitted <- briefly(parsnip::fit(workflows::workflow(y ~ x + g, models[[name]]), train))
      control <- if (name == "net") replace(quick, "width", 4) else quick
      direct <- briefly(cqr(y ~ x + g, c(0.2, 0.8), train, method = name, target = aim, seed = 1,
                            control = control))
      found <- predict(fitted, rsample::assessment(split))$.pred_quantile
      wanted <- predict(direct, rsample::assessment(split))
      expect_equal(as.matrix(found), wanted, ignore_attr = TRUE)
    }
  }
  refused(parsnip::fit(specify(parsnip::mlp(dropout = 0.1)), y ~ x, rows), "no `dropout`")
  weights <- parsnip::importance_weights(rows$w)
  weighted <- parsnip::fit(models$linear, y ~ x, rows, case_weights = weights)
  expect_equal(coef(weighted$fit),
               coef(linear(y ~ x, c(0.2, 0.8), target = aim, survey_weights = w, control = quick)))
})

test_that("a network is drawn as a curve, never as a line", {
  fit <- net(y ~ x, c(0.2, 0.8))
  withr::local_pdf(NULL)
  plot(y ~ x, rows)
  refused(abline(fit), "lines\\(fit\\)")
  drawn <- lines(fit)
  expect_equal(range(drawn$x), range(rows$x))
  expect_equal(drawn$y, predict(fit, data.frame(x = drawn$x)))
})

trained <- cqr(y ~ x + z + f, c(0.25, 0.75), rows, seed = 1)

test_that("on a network, marginaleffects agrees with effects() and with the bands", {
  skip_if_not_installed("marginaleffects")
  found <- marginaleffects::avg_slopes(trained, variables = c("x", "z"))
  wanted <- subset(effects(trained), term %in% c("x", "z"))
  expect_lt(max(abs(found$estimate - wanted$estimate) / wanted$std_error), 1)
  # Each error comes from a few members, so only their typical size is checked.
  expect_lt(abs(mean(log(found$std.error / wanted$std_error))), log(2.5))
  new <- rows[1:5, ]
  expect_equal(marginaleffects::predictions(trained, new)$std.error,
               as.vector(predict(trained, new, se.fit = TRUE)$se.fit), tolerance = 1e-3)
  refused(marginaleffects::hypotheses(trained), "no coefficients")
})

test_that("a rounded response has slopes, though its quantiles are steps", {
  skip_if_not_installed("marginaleffects")
  counted <- cqr(y ~ x, 0.5, transform(make_rows(600, 4), y = round(y)), seed = 1)
  found <- marginaleffects::avg_slopes(counted)
  expect_lt(abs(found$estimate - effects(counted)$estimate), effects(counted)$std_error)
  expect_lt(found$std.error, 0.2)
  new <- rows[1:5, ]
  expect_equal(marginaleffects::predictions(counted, new)$estimate, unname(predict(counted, new)))
})

test_that("ggeffects and geom_smooth() draw a network's curve and band", {
  skip_if_not_installed("ggeffects")
  skip_if_not_installed("ggplot2")
  found <- ggeffects::ggpredict(trained, "x [-1,1]", condition = list(z = 2, f = "b"))
  wanted <- predict(trained, data.frame(x = c(-1, 1), z = 2, f = "b"), interval = "confidence")
  expect_equal(found$conf.low[found$response.level == "tau= 0.75"], unname(wanted[[2]][, "lower"]))
  layer <- ggplot2::geom_smooth(
    method = cqr, formula = y ~ x, n = 9, method.args = list(tau = 0.8, control = quick, seed = 1)
  )
  drawn <- briefly(ggplot2::layer_data(ggplot2::ggplot(rows, ggplot2::aes(x, y)) + layer))
  wanted <- predict(net(y ~ x, 0.8, weights = rep(1, 200)), drawn["x"], interval = "confidence")
  expect_equal(as.matrix(drawn[c("y", "ymin", "ymax")]), wanted, ignore_attr = TRUE)
})
