test_that("weights carry the source to the target, however the fit was trained", {
  ratio <- briefly(density_ratio(~x, rows, aim, control = quick, seed = 1))
  expect_equal(weights(net(y ~ x, target = aim)), weights(ratio))
  expect_equal(weights(net(y ~ x, target = aim, weights = "none")), weights(ratio))
})

test_that("a column passed as itself clusters the target too", {
  source <- with_column(rows, "id", rep(1:40, 5))
  target <- with_column(aim, "id", rep(1:12, 10))
  expect_equal(
    population_quantiles(linear(y ~ x, data = source, target = target, cluster = source$id)),
    population_quantiles(linear(y ~ x, data = source, target = target, cluster = id))
  )
})

test_that("arms are compared with the reference that the formula or the contrasts choose", {
  trial <- with_column(rows, "g", factor(rows$g))
  ordered <- with_column(rows, "g", factor(rows$g, c("c", "a", "b")))
  expected <- quantile_effects(linear(y ~ x + g, data = ordered, treatment = g))
  relevelled <- linear(y ~ x + relevel(g, "c"), data = trial, treatment = g)
  expect_equal(quantile_effects(relevelled), expected)
  last <- linear(y ~ x + g, data = trial, treatment = g, contrasts = list(g = "contr.SAS"))
  expect_equal(quantile_effects(last), expected)
})

test_that("a table's totals are refused, in the formula's columns or not", {
  cells <- as.data.frame(addmargins(table(rows[c("g", "k")]), 2))
  refused(linear(y ~ g, target = cells, target_counts = Freq), "look like totals")
})

test_that("margins take the classes that cut() makes", {
  table <- table(cut(aim$z, c(-Inf, 2, Inf)))
  fit <- linear(y ~ z, target = margins(list(z = table)))
  expect_equal(weighted.mean(rows$z > 2, weights(fit)), mean(aim$z > 2))
})

test_that("labelled rows take design weights, and must be like the target", {
  fit <- linear(y ~ x, target = aim)
  expect_match(check_fit(fit, aim, w)$weights, "design weights (w)", fixed = TRUE)
  named <- linear(y ~ x, target = with_column(aim, "w", 1), target_weights = w)
  expect_equal(predict(recalibrate(fit, aim, aim$w), aim), predict(recalibrate(named, aim), aim))
  expect_warning(recalibrate(fit, aim[aim$x > 0.5, ]), "differ from the target in 'x'")
})
