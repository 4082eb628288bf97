skip_if_not_installed("survival")
gbsg <- survival::gbsg

test_that("a linear fit is crq's, within a quarter of its errors", {
  uis <- quantreg_data("uis")
  formula <- survival::Surv(log(TIME), CENSOR) ~ ND1 + ND2 + IV3 + TREAT + FRAC + RACE + AGE * SITE
  theirs <- quantreg::crq(formula, data = uis, method = "Portnoy")
  tables <- withr::with_seed(1, summary(theirs, 1:3 / 4, R = 100))
  errors <- sapply(tables, function(x) x$coefficients[, "Std Error"])
  ours <- cqr(formula, 1:3 / 4, uis, method = "Portnoy")
  expect_lt(max((abs(coef(ours) - coef(theirs, 1:3 / 4)) / errors)["TREAT", ]), 0.25)
  # crq's own default grid is up to 0.3 errors from its exact path.
  exact <- suppressWarnings(quantreg::crq(formula, data = uis, method = "Portnoy", grid = "pivot"))
  expect_lt(max(abs(coef(ours) - coef(exact, 1:3 / 4)) / errors), 0.1)
  expect_equal(median(sqrt(sapply(vcov(ours), diag)) / errors), 1, tolerance = 0.25)
})

test_that("without covariates, quantiles, limits and restricted means are survfit's", {
  fit <- cqr(Surv(rfstime, status) ~ 1, 1:3 / 4, gbsg)
  curve <- survival::survfit(survival::Surv(rfstime, status) ~ 1, gbsg)
  ours <- population_quantiles(fit)
  theirs <- lapply(quantile(curve, 1:3 / 4), unname)
  expect_equal(ours$estimate, theirs$quantile)
  expect_equal(c(ours$conf_low[1:2], ours$conf_high[1:2]), c(theirs$lower[1:2], theirs$upper[1:2]))
  expect_equal(ours$note[3], "not reached")
  restricted <- population_statistics(fit, horizon = 1800)[1, ]
  table <- summary(curve, rmean = 1800)$table
  expect_equal(restricted$estimate, table[["rmean"]])
  expect_equal(restricted$std_error, table[["se(rmean)"]], tolerance = 0.01)
})

test_that("every way to write a censored response gives the same fit", {
  gbsg$both <- survival::Surv(gbsg$rfstime, gbsg$status)
  gbsg$word <- c("alive", "dead")[gbsg$status + 1]
  fit <- linear(Surv(rfstime, status) ~ nodes, 0.25, gbsg)
  for (formula in c(both ~ nodes, Surv(rfstime, status + 1) ~ nodes,
                    Surv(time = rfstime, event = word == "dead") ~ nodes)) {
    expect_equal(coef(linear(formula, 0.25, gbsg)), coef(fit))
  }
  expect_equal(coef(linear(Surv(-rfstime, status, type = "left") ~ nodes, 0.75, gbsg)), -coef(fit))
  expect_equal(coef(linear(Curv(pmax(y, 1), 1) ~ x)),
               coef(linear(Surv(pmax(y, 1), y > 1, type = "left") ~ x)))
  refused(linear(Surv(rfstime, word) ~ nodes, data = gbsg), "status == 'dead'")
  refused(linear(Surv(age, rfstime, status) ~ nodes, data = gbsg), "Late entry")
  refused(linear(Surv(rfstime, factor(grade)) ~ nodes, data = gbsg), "Competing risks")
})

test_that("a censored network predicts, plots and survives saveRDS", {
  gbsg$status[1:3] <- NA
  fit <- net(Surv(rfstime, status) ~ nodes + age, c(0.25, 0.95), gbsg[1:400, ],
             target = gbsg[401:686, ])
  expect_equal(nobs(fit), 397)
  expect_equal(unname(predict(fit, data.frame(nodes = 1, age = 60))[, 2]), Inf)
  expect_equal(population_quantiles(reread(fit)), population_quantiles(fit))
  expect_output(print(summary(fit)), "events; \\d+% right-censored")
  expect_contains(trimws(drawn_text(plot(fit, "survival"))), "source, Kaplan-Meier")
  expect_match(drawn_text(plot(fit, "fit")), "Crosses are censored", all = FALSE)
  expect_equal(check_fit(fit, gbsg[401:686, ])$nobs, 286, tolerance = 0.02)
})
