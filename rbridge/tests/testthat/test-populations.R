levels3 <- c(0.25, 0.5, 0.75)

test_that("margins give the weights and quartiles of survey::rake", {
  api <- new.env()
  utils::data("api", package = "survey", envir = api)
  design <- survey::svydesign(~dnum, weights = ~pw, data = api$apiclus1)
  totals <- list(xtabs(~stype, api$apipop), xtabs(~sch.wide, api$apipop))
  raked <- survey::rake(design, list(~stype, ~sch.wide), totals, list(maxit = 99, epsilon = 1e-12))
  table <- margins(list(stype = totals[[1]], sch.wide = totals[[2]]))
  fit <- linear(api00 ~ stype + sch.wide, levels3, design, target = table)
  expect_equal(unname(weights(fit)) * 6194 / 183, unname(weights(raked)), tolerance = 1e-8)
  expect_equal(population_quantiles(fit)$estimate, c(552, 652, 715))
  expect_output(print(summary(fit)), "Population quantiles.*Only these margins")
})

test_that("margins take means, codes and logicals, and name what is wrong", {
  table <- list(x = c(mean = 0.2, sd = 0.9), k = c(`2` = 0.5, `4` = 0.3, `10` = 0.2),
                flag = c(`TRUE` = 0.6, `FALSE` = 0.4), z = 2.1)
  raked <- weights(net(y ~ x + factor(k) + flag + log(z), target = margins(table, n = 500)))
  expect_equal(with(rows, colMeans(raked * cbind(x, k == 4, flag, z))), c(0.2, 0.3, 0.6, 2.1),
               ignore_attr = TRUE, tolerance = 1e-6)
  refused(margins(list(g = c(0.5, 0.5))), "by level")
  refused(linear(y ~ x, target = margins(list(xx = 1))), "Did you mean 'x'")
  refused(linear(y ~ g, target = margins(list(g = c(a = 0.5, b = 0.2, c = 0.1)))), "add up to 0.8")
})

test_that("a frequency table is its expansion, in a fit and when retargeting", {
  cells <- data.frame(flag = c(FALSE, TRUE), count = c(100, 300))
  expected <- population_quantiles(linear(y ~ flag, target = cells[rep(1:2, cells$count), ]))
  counted <- linear(y ~ flag, target = cells, target_counts = count)
  expect_equal(population_quantiles(counted), expected)
  moved <- retarget(linear(y ~ flag), cells, target_counts = "count")
  expect_equal(population_quantiles(moved), expected)
  expect_equal(moved$call$target, quote(cells))
})

test_that("`by` is evaluated in the target, also after saveRDS", {
  fit <- net(y ~ x + z, levels3, target = aim)
  found <- population_quantiles(fit, by = g)
  expect_equal(found$g, rep(c("a", "b", "c"), each = 3))
  expect_equal(population_quantiles(unserialize(serialize(fit, NULL)), by = "g"), found)
  expect_equal(population_quantiles(fit, by = aim$g), found)
  expect_equal(unique(effects(fit, by = k > 2)$group), c(FALSE, TRUE))
  expect_equal(tidy(fit, what = "population", by = g)$std.error, found$std_error)
  expect_output(print(summary(fit, by = g)), "band_low")
  expect_contains(drawn_text(plot(fit, "population", by = g)), "g = b")
  refused(population_quantiles(fit, by = gg), "Did you mean 'g'")
})

test_that("without a target, `by` follows `subset` and missing rows", {
  data <- with_value(rows, "y", NA, 1:5)
  fit <- linear(y ~ x, data = data, subset = z > 1.5)
  kept <- na.omit(data[data$z > 1.5, ])
  expected <- as.vector(tapply(kept$y, kept$g, quantile, 0.5, type = 1))
  expect_equal(population_quantiles(fit, by = g)$estimate, expected)
  expect_equal(population_quantiles(unserialize(serialize(fit, NULL)), by = g)$estimate, expected)
})

test_that("a treatment needs no column in the target, and is summarised and drawn", {
  flagged <- rows[rows$flag, c("x", "z")]
  for (fitter in list(linear, net)) {
    fit <- fitter(y ~ x + z, levels3, target = flagged, treatment = g, model = FALSE)
    found <- quantile_effects(fit)
    expect_equal(unique(found$term), c("gb", "gc"))
    expect_lt(max(abs(found$estimate - (found$term == "gb")) / found$std_error), 3.5)
    expect_equal(tidy(fit, what = "quantile_effects", conf.int = TRUE)$band.low, found$band_low)
    expect_equal(shift_report(fit)$arms$nobs, as.vector(table(rows$g)))
    expect_match(format(summary(fit), "html"), "<caption.*Quantile effects")
    expect_contains(drawn_text(plot(fit, "quantile_effects")), "gc")
  }
  coded <- linear(y ~ x * factor(k), levels3, treatment = "k")
  expect_equal(nrow(quantile_effects(retarget(coded, margins(list(x = 0.1))))), 6)
  refused(linear(y ~ x, treatment = gg), "Did you mean 'g'")
})

test_that("a decomposition adds up to the raw gap, and survives saveRDS", {
  both <- rbind(cbind(rows, side = "<old>"), cbind(aim, side = "new"))[c("y", "x", "g", "side")]
  gap <- briefly(decompose(y ~ ., both, side, "<old>", levels3, control = quick, seed = 1))
  parts <- with(tidy(gap), split(estimate, part))
  raw <- quantile(aim$y, levels3, type = 1) - quantile(rows$y, levels3, type = 1)
  expect_equal(parts$composition + parts$structure, unname(raw))
  expect_setequal(tidy(gap, "contributions")$variable, c("x", "g", "(remainder)"))
  expect_equal(tidy(unserialize(serialize(gap, NULL)), conf.int = TRUE), tidy(gap, conf.int = TRUE))
  expect_output(print(gap), "new minus <old>")
  expect_match(format(summary(gap), "html"), "&lt;old&gt;")
  expect_contains(drawn_text(plot(gap)), "composition")
  refused(decompose(y ~ x, both, g, method = "linear"), "two groups")
  expect_equal(decompose(co2, "multiplicative"), stats::decompose(co2, "multiplicative"))
})

test_that("a saved fit holds no column from outside its formula", {
  secret <- function(frame) transform(frame, name = paste0("Hidden", "Name"))
  fit <- linear(y ~ x, data = secret(rows), target = secret(aim))
  expect_equal(unique(population_quantiles(fit, by = name)$name), "HiddenName")
  kept <- serialize(fit[c("frames", "rows", "handle", "bytes")], NULL)
  expect_length(grepRaw("HiddenName", kept), 0)
})

test_that("a group outside the formula is corrected by its own rows, under a subset too", {
  smoking <- function(frame) transform(frame, smoker = seq_along(x) %% 3 == 0)
  source <- transform(smoking(rows), y = y + 20 * smoker)
  fit <- linear(y ~ x, data = source, target = transform(smoking(aim), ward = x > 0 | g == "a"),
                subset = seq_along(x) > 4)
  table <- population_quantiles(fit, by = smoker)
  expect_equal(diff(table$estimate), 20, tolerance = 0.1)
  expect_equal(table$note, c("", ""))
  expect_equal(unique(population_quantiles(fit, by = ward)$note), "assumed like the source")
})
