skip_if_not_installed("survey")
skip_if_not_installed("quantreg")
utils::data("api", package = "survey", envir = environment())
sampled <- apiclus2[c("api00", "meals", "dnum", "snum", "pw")]
design <- survey::svydesign(~ dnum + snum, weights = ~pw, data = sampled)

test_that("a design as data gives its weights and clusters", {
  fit <- linear(api00 ~ ., 0.37, design)
  by_hand <- linear(api00 ~ meals, 0.37, sampled, survey_weights = ~pw, cluster = ~dnum)
  expect_equal(coef(fit), coef(quantreg::rq(api00 ~ meals, 0.37, sampled, weights = pw)))
  expect_equal(vcov(fit), vcov(by_hand))
  expect_equal(df.residual(fit), survey::degf(design))
  expect_equal(nobs(update(fit, data = subset(design, meals > 9))), sum(sampled$meals > 9))
})

test_that("a design as target gives its weights and clusters", {
  fit <- linear(api00 ~ meals, data = apisrs, target = design, weights = "none")
  samples <- attr(summary(fit), "report")$samples
  expect_equal(samples$clusters[2], 40)
  expect_equal(samples$design_weights, c(FALSE, TRUE))
})

test_that("what a design has and a fit cannot use is named", {
  stratified <- survey::svydesign(~1, strata = ~stype, weights = ~pw, data = apistrat)
  refused(linear(api00 ~ meals, data = stratified), "strata \\(stype\\)")
  refused(linear(api00 ~ meals, data = apisrs, target = stratified), "`target` is a survey design")
  refused(linear(api00 ~ meals, data = survey::as.svrepdesign(design)), "svyrep.design")
  refused(linear(api00 ~ meals, data = design, survey_weights = pw), "already gives")
  refused(predict(linear(y ~ x), design), "cannot be a survey design")
  refused(linear(y ~ x, cluster = ~ g + k), "one variable")
  finite <- survey::svydesign(~1, fpc = ~fpc, data = apisrs)
  expect_message(linear(api00 ~ meals, data = finite), "finite population correction")
})
