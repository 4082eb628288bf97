rows <- transform(make_rows(301, 5), f = factor(g), w = ifelse(flag, 9, 1), h = factor(flag))
rows$y <- rows$y + 3 * rows$flag * (1 + rows$x)

emmean_table <- function(fit, ...) suppressMessages(summary(emmeans::emmeans(fit, "f", ...)))
# rq's errors warn of non-positive densities.
curve <- function(answer, fit, term = "f") {
  suppressWarnings(answer(fit, term, verbose = FALSE), classes = "simpleWarning")$predicted
}

test_that("emmeans, marginaleffects and ggeffects use design weights as they use rq's", {
  formula <- y ~ x * h + f
  answers <- function(fit) {
    list(
      emmean_table(fit, weights = "proportional")$emmean, curve(ggeffects::ggpredict, fit),
      marginaleffects::avg_slopes(fit, variables = "x", wts = TRUE)$estimate, unname(weights(fit))
    )
  }
  wanted <- answers(quantreg::rq(formula, 0.37, rows, weights = w))
  fits <- list(
    linear(formula, 0.37, rows, survey_weights = w), linear(formula, 0.37, rows, weights = w),
    linear(formula, 0.37, survey::svydesign(~1, weights = ~w, data = rows)),
    linear(formula, 0.37, rows, survey_weights = w / z, weights = z)
  )
  for (fit in fits) expect_equal(answers(unserialize(serialize(fit, NULL))), wanted)
  aimed <- net(y ~ x, data = rows, survey_weights = w, target = aim)
  expect_equal(insight::get_weights(aimed), rows$w)
  expect_equal(marginaleffects::avg_predictions(aimed, wts = TRUE, vcov = FALSE)$estimate,
               weighted.mean(predict(aimed, rows), rows$w))
})

test_that("ggeffects holds factor(k) at a level", {
  formula <- y ~ x + f + factor(k)
  for (answer in c(ggeffects::ggpredict, ggeffects::ggemmeans)) {
    for (term in c("f", "k")) {
      expect_equal(curve(answer, linear(formula, 0.37, rows), term),
                   curve(answer, quantreg::rq(y ~ x + f + factor(k), 0.37, rows), term))
    }
  }
})

test_that("ggaverage() gives rq's answers", {
  expect_equal(curve(ggeffects::ggaverage, linear(y ~ x + f + factor(k), 0.37, rows)),
               curve(ggeffects::ggaverage, quantreg::rq(y ~ x + f + factor(k), 0.37, rows)))
})

test_that("emmeans, marginaleffects and step functions follow a recalibration", {
  labelled <- transform(rows[1:100, ], y = y + 3)
  moved <- function(fit) suppressWarnings(recalibrate(fit, labelled), classes = "pycqr_warning")
  grid <- data.frame(x = 1, f = levels(rows$f))
  line <- moved(linear(y ~ x + f, c(0.3, 0.6), rows))
  wanted <- predict(line, grid, se.fit = TRUE, se = "nid")
  means <- emmean_table(line, by = "tau", at = list(x = 1))
  expect_equal(means$emmean, as.vector(wanted$fit))
  expect_equal(means$SE, as.vector(wanted$se.fit))
  expect_equal(marginaleffects::predictions(line, grid)$std.error, means$SE, tolerance = 1e-4)
  expect_equal(marginaleffects::hypotheses(line)$std.error, tidy(line, se.type = "nid")$std.error,
               tolerance = 1e-4)
  network <- moved(net(y ~ x + f, data = rows))
  expect_equal(marginaleffects::predictions(network, grid)$std.error,
               unname(predict(network, grid, se.fit = TRUE)$se.fit), tolerance = 0.05)
  process <- moved(linear(y ~ x, -1, rows))
  expect_equal(predict(process, grid[1, ], stepfun = TRUE)(0.505),
               predict(process, grid[1, ], tau = 0.5), ignore_attr = TRUE)
})

test_that("a thin level has a wide error, and leaves the others theirs", {
  for (rare in c("a", "z")) { # the baseline, or not
    rows$t <- factor(c(rare, rare, rep_len(c("p", "q"), 299)))
    fit <- suppressWarnings(linear(y ~ x + t, 0.5, rows))
    suppressWarnings(classes = "pycqr_warning", {
      slope <- marginaleffects::avg_slopes(fit, variables = "x")
      levels <- marginaleffects::predictions(fit, data.frame(x = 0, t = c("p", rare)))
      means <- summary(emmeans::emmeans(fit, "t", at = list(x = 0, t = c("p", rare))))
    })
    expect_equal(slope$std.error, summary(fit, se = "nid")$coefficients["x", 2], tolerance = 1e-3)
    common <- predict(fit, data.frame(x = 0, t = "p"), se.fit = TRUE, se = "nid")$se.fit
    expect_equal(levels$std.error[1], unname(common), tolerance = 0.01)
    expect_gt(levels$std.error[2], sd(residuals(fit)))
    expect_equal(means$SE, levels$std.error, tolerance = 1e-3)
  }
})

test_that("a tau inside a point mass has no error, and leaves the others theirs", {
  rows$y <- pmax(rows$y - 4, 0)
  fit <- suppressWarnings(linear(y ~ x + z, c(0.1, 0.9), rows))
  wanted <- tidy(fit, se.type = "nid")
  expect_equal(is.na(wanted$std.error), wanted$tau == 0.1)
  errors <- function(answer, ...) suppressWarnings(answer(fit, ...))$std.error
  expect_equal(errors(marginaleffects::avg_slopes, variables = "x"),
               wanted$std.error[wanted$term == "x"], tolerance = 1e-3)
  expect_equal(errors(marginaleffects::hypotheses), wanted$std.error, tolerance = 1e-3)
  expect_true(is.na(errors(marginaleffects::avg_slopes, variables = "x", hypothesis = ~reference)))
})

test_that("a network's errors do not depend on how marginaleffects differentiates", {
  fit <- net(y ~ x + f, data = rows)
  errors <- function(numderiv) {
    vapply(c("ratio", "dydx"), function(comparison) {
      marginaleffects::avg_comparisons(fit, rows[1:20, ], list(x = 1), comparison = comparison,
                                       numderiv = numderiv)$std.error
    }, 0)
  }
  wanted <- errors("fdcenter")
  expect_equal(errors("fdforward") / wanted, c(ratio = 1, dydx = 1), tolerance = 1e-3)
  expect_equal(errors("richardson") / wanted, c(ratio = 1, dydx = 1), tolerance = 1e-3)
})

test_that("ggemmeans() and ggaverage() keep the taus apart", {
  formula <- y ~ x * h + f + z
  fit <- linear(formula, c(0.2, 0.8), rows)
  upper <- linear(formula, 0.8, rows)
  columns <- c("x", "group", "predicted", "conf.low")
  for (terms in list("f", c("x [-1,1]", "h"))) {
    for (answer in c(ggeffects::ggemmeans, ggeffects::ggaverage)) {
      both <- as.data.frame(answer(fit, terms))
      expect_equal(both[both$response.level == "tau= 0.8", columns],
                   as.data.frame(answer(upper, terms))[columns], ignore_attr = TRUE,
                   tolerance = 1e-5)
    }
  }
})

test_that("each tau has its own goodness of fit", {
  fit <- linear(y ~ x, c(0.2, 0.8), rows)
  alone <- rbind(glance(linear(y ~ x, 0.2, rows)), glance(linear(y ~ x, 0.8, rows)))
  expect_equal(glance(fit), alone)
  table <- modelsummary::modelsummary(fit, output = "data.frame", shape = term ~ model + tau)
  printed <- function(term) as.numeric(table[table$term == term, 4])
  expect_equal(printed("pseudo.r.squared (tau= 0.8)"), signif(alone$pseudo.r.squared[2], 3))
  expect_equal(printed("Num.Obs."), 301)
  table <- modelsummary::modelsummary(linear(y ~ x, 0.2, rows), output = "data.frame")
  expect_equal(printed("tau"), 0.2)
})

test_that("the bootstrap follows rq's at every tau, and still compares the taus", {
  taus <- c(0.42, 0.53, 0.61)
  fit <- linear(y ~ x + z, taus, rows)
  for (method in c("xy", "wxy", "pwy")) {
    errors <- function(fit) {
      summaries <- withr::with_seed(3, summary(fit, se = "boot", bsmethod = method, R = 30))
      vapply(summaries, function(s) s$coefficients[, 2], numeric(3))
    }
    expect_equal(errors(fit), suppressWarnings(errors(quantreg::rq(y ~ x + z, taus, rows))),
                 tolerance = 1e-4)
  }
  # Sample quantiles at s < t have the correlation sqrt(s (1 - t) / (t (1 - s))).
  grid <- withr::with_seed(3, emmeans::ref_grid(fit, se = "boot"))
  expect_equal(cov2cor(vcov(grid))[1, 2], sqrt(0.42 * 0.47 / (0.53 * 0.58)), tolerance = 0.15)
})
