skip_if_not_installed("survey")
skip_if_not_installed("quantreg")
utils::data("api", package = "survey", envir = environment())
sampled <- apiclus2[c("api00", "meals", "dnum", "snum", "pw")]
design <- survey::svydesign(~ dnum + snum, weights = ~pw, data = sampled)
stratified <- survey::svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = apistrat)
clustered <- survey::svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = apiclus1)
types <- data.frame(stype = c("E", "H", "M"), Freq = c(4421, 755, 1018))
awards <- data.frame(sch.wide = c("No", "Yes"), Freq = c(1072, 5122))
totals <- c(`(Intercept)` = 6194, stypeH = 755, stypeM = 1018, api99 = 3914069)
designs <- withr::with_seed(1, list(
  stratified = stratified,
  two_stages = survey::svydesign(~ dnum + snum, fpc = ~ fpc1 + fpc2, data = apiclus2),
  domain = subset(stratified, meals > 40),
  jackknife = survey::as.svrepdesign(clustered),
  bootstrap = survey::as.svrepdesign(stratified, "bootstrap", replicates = 80, mse = TRUE),
  calibrated = survey::calibrate(clustered, ~ stype + api99, totals),
  calibrated_domain = subset(survey::calibrate(stratified, ~ stype + api99, totals), meals > 40),
  post_stratified = survey::postStratify(clustered, ~stype, types),
  raked = survey::rake(clustered, list(~stype, ~sch.wide), list(types, awards))
))

for (name in names(designs)) {
  test_that(paste("means, shares and quantiles are the survey package's:", name), {
    d <- designs[[name]]
    fit <- cqr(api00 ~ meals, design = d, method = "linear")
    ours <- population_statistics(fit, below = 600)[c(1, 3), ]
    theirs <- survey::svymean(~ api00 + as.numeric(api00 <= 600), d)
    expect_equal(unname(coef(ours)), unname(coef(theirs)), tolerance = 1e-10)
    expect_equal(unname(vcov(ours) / vcov(theirs)[, ]), matrix(1, 2, 2), tolerance = 1e-6)
    expect_equal(df.residual(ours), survey::degf(d))
    quartiles <- survey::svyquantile(~api00, d, 1:3 / 4)
    ours <- population_quantiles(fit, 1:3 / 4)
    expect_equal(ours$estimate, unname(coef(quartiles)))
    expect_lt(max(abs(ours$std_error / survey::SE(quartiles) - 1), na.rm = TRUE), 0.05)
  })
}

test_that("groups, a subset and missing responses are domains of the design", {
  fit <- cqr(api00 ~ 1, design = stratified)
  ours <- subset(population_statistics(fit, by = awards), statistic == "mean")
  theirs <- survey::svyby(~api00, ~awards, stratified, survey::svymean)
  expect_equal(ours$std_error, theirs$se)
  chosen <- cqr(api00 ~ 1, design = stratified, subset = awards == "No")
  expect_equal(population_statistics(chosen)$std_error[1], theirs$se[1])
  gaps <- cqr(y ~ 1, design = update(stratified, y = ifelse(awards == "No", api00, NA)))
  expect_equal(population_statistics(gaps)$std_error[1], theirs$se[1])
  expect_equal(population_statistics(reread(gaps), below = 500),
               population_statistics(gaps, below = 500))
})

test_that("the Gini coefficient is laeken's", {
  skip_if_not_installed("laeken")
  ours <- population_statistics(cqr(enroll ~ 1, design = stratified), inequality = TRUE)
  expect_equal(100 * coef(ours)[["gini"]], laeken::gini(apistrat$enroll, apistrat$pw)$value)
})

test_that("a design gives a linear fit its weights and clusters", {
  fit <- linear(api00 ~ ., 0.37, design)
  by_hand <- linear(api00 ~ meals, 0.37, sampled, survey_weights = ~pw, cluster = ~dnum)
  expect_equal(coef(fit), coef(quantreg::rq(api00 ~ meals, 0.37, sampled, weights = pw)))
  expect_equal(vcov(fit), vcov(by_hand), tolerance = 1e-3)
  expect_equal(df.residual(fit), survey::degf(design))
  expect_equal(nobs(update(fit, data = subset(design, meals > 9))), sum(sampled$meals > 9))
})

test_that("a design serves as a target, as labelled rows and in a decomposition", {
  fit <- linear(api00 ~ meals, data = apisrs, target = design, weights = "none")
  samples <- attr(summary(fit), "report")$samples
  expect_equal(samples$clusters[2], 40)
  expect_equal(samples$design_weights, c(FALSE, TRUE))
  of_meals <- list(meals = function(y, rows) rows$meals)
  ours <- population_statistics(retarget(fit, stratified), of = of_meals)[3, ]
  theirs <- survey::svymean(~meals, stratified)
  expect_equal(c(ours$estimate, ours$std_error), c(coef(theirs), survey::SE(theirs)),
               ignore_attr = TRUE)
  labelled <- population_statistics(recalibrate(cqr(api00 ~ 1, data = apisrs), stratified))
  expect_equal(labelled$std_error[1], c(survey::SE(survey::svymean(~api00, stratified))))
  gap <- statistics(decompose(api00 ~ meals, stratified, awards, tau = 0.5, method = "linear"))
  means <- survey::svyby(~api00, ~awards, stratified, survey::svymean, covmat = TRUE)
  expect_equal(gap$std_error[1], c(survey::SE(survey::svycontrast(means, c(-1, 1)))))
})

test_that("a stratum of one cluster follows the survey package's option", {
  rows <- apistrat[apistrat$stype != "H" | !duplicated(apistrat$stype), ]
  lonely <- survey::svydesign(~1, strata = ~stype, weights = ~pw, data = rows)
  refused(cqr(api00 ~ 1, design = lonely), "stratum 'H' has one cluster.*survey.lonely.psu")
  for (rule in c("adjust", "certainty", "remove", "average")) {
    withr::local_options(survey.lonely.psu = rule)
    expect_equal(population_statistics(cqr(api00 ~ 1, design = lonely))$std_error[1],
                 c(survey::SE(survey::svymean(~api00, lonely))))
  }
})

test_that("what a design has and a fit cannot use is named", {
  refused(linear(api00 ~ meals, data = design, survey_weights = pw), "already gives")
  refused(linear(api00 ~ meals, data = design, cluster = dnum), "already gives")
  refused(cqr(api00 ~ meals, data = sampled, design = design), "in place of `data`")
  refused(predict(linear(y ~ x), design), "cannot be a survey design")
  refused(linear(y ~ x, cluster = ~ g + k), "one variable")
  phases <- survey::twophase(list(~1, ~1), subset = ~ I(meals > 30), data = apisrs)
  refused(linear(api00 ~ meals, data = phases), "class twophase")
})
