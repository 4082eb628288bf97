rows <- transform(make_rows(301, 5), f = factor(g), w = ifelse(flag, 9, 1), h = factor(flag))
rows$y <- rows$y + 3 * rows$flag * (1 + rows$x)

emmean_table <- function(fit, ...) suppressMessages(summary(emmeans::emmeans(fit, "f", ...)))
curve <- function(answer, fit, term = "f") answer(fit, term, verbose = FALSE)$predicted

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
