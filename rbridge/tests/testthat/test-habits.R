test_that("the package has its help page, its vignettes and a citation with a year", {
  expect_length(utils::help("pycqr", package = "pycqr"), 1)
  expect_setequal(utils::vignette(package = "pycqr")$results[, "Item"],
                  c("from_rq", "small_areas", "prognosis"))
  expect_equal(unlist(utils::citation("pycqr")$year), c("2027", "2024"))
})

test_that("autoplot() draws what plot() does", {
  skip_if_not_installed("ggplot2")
  rows$place <- rep(1:8, 25)
  fit <- net(y ~ x + g, 1:2 / 3, rows, target = aim, treatment = flag, site = place)
  kinds <- c("fit", "shift", "calibration", "compare", "sites", "training", "distribution",
             "population", "quantile_effects")
  for (kind in kinds) {
    plot <- suppressWarnings(ggplot2::autoplot(fit, kind), classes = "pycqr_warning")
    expect_gt(nrow(ggplot2::layer_data(plot)), 0)
  }
  process <- ggplot2::autoplot(linear(y ~ x), tau = 1:3 / 4, parm = "x")
  expect_equal(process$data$estimate, unname(coef(linear(y ~ x, 1:3 / 4))["x", ]))
  gap <- decompose(y ~ x, rows, flag, tau = 1:2 / 3, method = "linear", seed = 1)
  expect_equal(ggplot2::autoplot(gap)$data$estimate, unname(coef(gap)))
})

test_that("a density ratio has its plot, whose balance has a key", {
  ratio <- briefly(density_ratio(~ x + g, rows, aim, seed = 1, control = quick))
  expect_contains(drawn_text(plot(ratio)), c("before weighting", "Weights"))
  expect_equal(nrow(ggplot2::autoplot(ratio)$data), 2 * nrow(tidy(ratio)))
})

test_that("every table is tidied with broom's names", {
  fit <- linear(y ~ x, target = aim)
  tables <- list(effects(fit), compare(fit), shift_report(fit), check_fit(fit, aim),
                 sites(linear(y ~ x, data = transform(rows, place = 1:8), site = place)))
  for (table in lapply(tables, tidy)) {
    expect_identical(class(table), "data.frame")
    expect_no_match(names(table), "_")
  }
  expect_equal(tidy(effects(fit))$std.error, effects(fit)$std_error)
})

test_that("both generics of latex() take our results and quantreg's", {
  skip_if_not_installed("quantreg")
  fit <- linear(y ~ x, 1:2 / 3)
  results <- list(fit, summary(fit), effects(fit), population_statistics(fit))
  for (generic in c(pycqr::latex, quantreg::latex)) {
    for (result in results) expect_output(generic(result, file = ""), "begin\\{tabular\\}")
    theirs <- summary(quantreg::rq(y ~ x, 1:2 / 3, rows), se = "nid")
    path <- withr::local_tempfile()
    generic(theirs, file = path)
    expect_match(readLines(paste0(path, ".tex")), "tabular", all = FALSE)
  }
})
