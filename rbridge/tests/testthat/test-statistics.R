test_that("functions of the response get R's own rows, also under an arm and after saving", {
  dated <- with_column(aim, "day", as.Date("2020-01-01") + seq_len(nrow(aim)))
  fit <- linear(y ~ x + g, target = dated, treatment = flag)
  of <- list(x = function(y, rows) rows$x * rows$flag, y = function(y, rows) y)
  table <- population_statistics(fit, of = of)
  expect_equal(unname(coef(table)[c("FALSE, x", "TRUE, x")]), c(0, mean(aim$x)))
  expect_equal(coef(table)[["TRUE, y"]], coef(table)[["TRUE, mean"]])
  expect_equal(population_statistics(reread(fit), of = of), table)
  plain <- linear(y ~ x, subset = z > 2)
  outside <- population_statistics(plain, of = list(w = function(y, rows) rows$w), transform = exp)
  expect_equal(outside$estimate[c(1, 3)], with(rows[rows$z > 2, ], c(mean(exp(y)), mean(w))))
  refused(population_statistics(plain, of = list(a = function(y, rows) stop("no"))), "failed: no")
  refused(population_statistics(plain, of = list(mean)), "each name a function")
  refused(population_statistics(plain, transform = function(y) -y), "increasing")
})

test_that("every population result is a model", {
  fit <- linear(y ~ x, c(0.25, 0.5), treatment = flag)
  gap <- decompose(y ~ x, rows, flag, tau = c(0.25, 0.5), method = "linear", seed = 1)
  results <- list(
    population_quantiles(fit, by = g), population_statistics(fit, below = 2), gap,
    quantile_effects(fit), treatment_effects(fit, by = g), statistics(gap, below = 2)
  )
  for (result in results) {
    table <- as.data.frame(result)
    expect_identical(class(table), "data.frame")
    expect_equal(unname(coef(result)), table$estimate)
    expect_equal(unname(diag(vcov(result))), table$std_error^2)
    expect_gt(min(eigen(vcov(result))$values), -1e-8)
    expect_equal(unname(confint(result)[, "97.5 %"]), table$conf_high)
    expect_equal(tidy(result, conf.int = TRUE)$term, names(coef(result)))
    expect_equal(glance(result)$nobs, nobs(result))
    shown <- modelsummary::modelsummary(result, "data.frame", statistic = "conf.int")
    expect_equal(shown[["(1)"]][1], sprintf("%.3f", table$estimate[1]))
    expect_match(shown[["(1)"]][2], sprintf("%.3f", table$conf_low[1]), fixed = TRUE)
  }
  refused(confint(results[[1]], level = 0.9), "again with level = 0.9")
  expect_lt(diff(confint(gap, 1, 0.8)[1, ]), diff(confint(gap, 1)[1, ]))
  # The total is the sum of the two parts, so that contrast has no variance.
  means <- vcov(results[[6]])[c(1, 5, 9), c(1, 5, 9)]
  expect_equal(drop(c(1, -1, -1) %*% means %*% c(1, -1, -1)), 0)
})

test_that("mice pools population results by Rubin's rules", {
  imputed <- mice::mice(with_value(rows[c("y", "x", "flag")], "x", NA, 1:40), 3, seed = 1,
                        printFlag = FALSE)
  questions <- list(
    function(d) population_quantiles(linear(y ~ x, 1:2 / 3, d, target = aim)),
    function(d) treatment_effects(linear(y ~ x, data = d, treatment = flag), below = 2),
    function(d) decompose(y ~ x, d, flag, tau = 1:2 / 3, method = "linear", seed = 1)
  )
  for (question in questions) {
    results <- lapply(mice::complete(imputed, "all"), question)
    pooled <- mice::pool(results)$pooled
    expect_equal(as.character(pooled$term), names(coef(results[[1]])))
    expect_equal(pooled$estimate, unname(rowMeans(sapply(results, coef))))
    expect_equal(pooled$ubar, unname(rowMeans(sapply(results, function(x) diag(vcov(x))))))
  }
})

test_that("a saved decomposition keeps its usual statistics, and its rows only if asked", {
  make <- function(...) decompose(y ~ g, rows, flag, tau = 0.5, method = "linear", ..., seed = 1)
  gap <- make()
  expect_equal(coef(statistics(reread(gap), inequality = TRUE)),
               coef(statistics(gap, inequality = TRUE)))
  expect_equal(vcov(reread(gap)), vcov(gap))
  refused(statistics(reread(gap), below = 2), "model = TRUE")
  expect_equal(statistics(reread(make(model = TRUE)), below = 2), statistics(gap, below = 2))
  expect_equal(sum(tidy(gap, "structure")$estimate), coef(gap)[["structure, tau 0.5"]])
  total <- statistics(gap, of = list(w = function(y, rows) rows$w))$estimate[3]
  expect_equal(total, diff(tapply(rows$w, rows$flag, mean))[[1]])
})

test_that("the distribution plot names both samples", {
  expect_contains(trimws(drawn_text(plot(linear(y ~ x, target = aim), "distribution"))),
                  c("source", "target"))
})
