test_that("a missing response leaves the fit, is counted, and keeps the weights aligned", {
  holed <- with_value(rows, "y", NA, 3:7)
  for (fit_with in each_method) {
    fit <- fit_with(y ~ scale(x), data = holed, weights = w)
    expect_equal(fitted(fit), fitted(fit_with(y ~ scale(x), data = rows[-(3:7), ], weights = w)))
    expect_equal(weights(fit), rows$w[-(3:7)])
  }
  expect_output(print(summary(fit)), "5 with a missing")
  made <- suppressWarnings(linear(sqrt(y) ~ x))
  expect_equal(nobs(made), sum(rows$y >= 0))
})

test_that("missing covariates follow `missing` and `na.action`, and every row gets an answer", {
  holed <- with_value(with_value(rows, "x", NA, 1:4), "g", NA, 5)
  expect_equal(nobs(net(y ~ x + g, data = holed)), 200)
  expect_equal(nobs(net(y ~ x + g, data = holed, missing = "drop")), 195)
  refused(net(y ~ x + g, data = holed, missing = "raise"), "missing in 5 rows")
  padded <- net(y ~ x + g, c(0.2, 0.8), holed, na.action = na.exclude, target = aim)
  expect_equal(unname(which(is.na(resid(padded)[, 1]))), 1:5)
  expect_equal(which(is.na(weights(padded))), 1:5)
  expect_equal(unname(is.na(predict(linear(y ~ poly(x, 2)), holed))), 1:200 <= 4)
  expect_identical(predict(linear(y ~ splines::ns(x, 2)), data.frame(x = NA)), c(`1` = NA_real_))
  expect_length(predict(linear(y ~ x), holed, na.action = na.omit), 196)
})

test_that("row names are kept, and an empty frame predicts nothing", {
  for (fit_with in each_method) {
    fit <- fit_with(y ~ splines::ns(x, 2) + factor(g), c(0.2, 0.8))
    expect_equal(rownames(predict(fit, aim[c(9, 2, 2), ])), c("9", "2", "2.1"))
    expect_equal(dim(predict(fit, aim[0, ])), c(0, 2))
  }
  expect_named(resid(linear(mpg ~ wt, data = mtcars)), rownames(mtcars))
})

test_that("infinite values are refused", {
  refused(net(y ~ x, data = with_value(rows, "x", Inf, 1)), "'x' is infinite")
  refused(linear(y ~ log(k - 2)), "log\\(k - 2\\)' is infinite")
  refused(linear(y ~ x, data = with_value(rows, "y", -Inf, 1)), "'y' is infinite")
  refused(predict(linear(y ~ x), data.frame(x = Inf)), "infinite")
})

test_that("results are equivariant, and one wild value barely moves the rest", {
  for (fit_with in each_method[1:2]) {
    wanted <- fitted(fit_with(y ~ x))
    for (unit in c(1e-8, 1e8)) {
      expect_equal(fitted(fit_with(I(y * unit) ~ x)) / unit, wanted, tolerance = 1e-4)
    }
    expect_equal(fitted(fit_with(I(y + 1e9) ~ I(1.7e18 + x * 1e15))) - 1e9, wanted,
                 tolerance = 1e-3)
    wild <- fitted(fit_with(y ~ x, data = with_value(rows, "y", 1e12, 1)))
    expect_lt(mean(abs(wild - wanted)), 0.15)
  }
  wild <- fitted(net(y ~ x, data = with_value(rows, "x", 1e12, 1)))
  expect_lt(mean(abs(wild - wanted)[-1]), 0.15)
})

test_that("quantiles sit on a point mass, and effects there are flagged", {
  zeros <- with_value(rows, "y", 0, 1:140)
  zeros$y <- abs(zeros$y)
  for (fit_with in each_method[1:2]) {
    fit <- fit_with(y ~ x, 0.3, zeros)
    expect_equal(unname(fitted(fit)), numeric(200))
    expect_equal(effects(fit)$note, "point mass")
    expect_output(print(summary(fit)), "x \\(point mass\\)")
    expect_equal(unname(fitted(fit_with(y ~ x, data = transform(rows, y = 3L)))), rep(3, 200))
  }
})

test_that("too few rows give the number needed", {
  refused(net(y ~ x, data = rows[1:4, ]), "at least 10")
  expect_warning(linear(y ~ x, 0.99, rows[1:20, ]), "at least 100", class = "pycqr_data_warning")
  refused(linear(y ~ x, subset = x > 99), "0 rows")
})

test_that("the scale of weights does not matter, and a weight of zero drops its row", {
  unused <- with_value(with_value(with_value(rows, "w", 0, 1), "y", 1e9, 1), "g", "new", 1)
  for (fit_with in each_method) {
    wanted <- predict(fit_with(scale(y) ~ x + g, data = rows[-1, ], weights = w), aim)
    fit <- fit_with(scale(y) ~ x + g, data = unused, weights = 1000 * w)
    expect_equal(predict(fit, aim), wanted, tolerance = 1e-5)
    expect_equal(unname(is.na(fitted(fit))), 1:200 == 1)
  }
})

test_that("weights may be a column, its name, a vector or a function", {
  wanted <- coef(linear(y ~ x, weights = w))
  outside <- rows$w
  by_function <- linear(y ~ x, weights = function(frame) frame$w)
  expect_equal(coef(linear(y ~ x, weights = "w")), wanted)
  expect_equal(coef(linear(y ~ x, weights = outside)), wanted)
  expect_equal(coef(by_function), wanted)
  expect_equal(unname(density_ratio(by_function, aim)), aim$w / mean(rows$w))
})

test_that("unusable weights, levels and arguments are refused", {
  refused(linear(y ~ x, weights = w - 1), "negative")
  refused(linear(y ~ x, weights = replace(w, 2, NaN)), "missing in 1 rows")
  refused(linear(y ~ x, weights = replace(w, 2, Inf)), "finite")
  refused(linear(y ~ x, weights = 0 * w), "zero in every row")
  refused(linear(y ~ x, weights = 1:3), "each of the 200 rows")
  refused(linear(y ~ x, weights = "pretrian"), "Did you mean 'pretrain'")
  refused(linear(y ~ x, weights = "pretrain"), "needs `target`")
  refused(linear(y ~ x, weights = nowhere), "Cannot evaluate `weights`")
  for (tau in list(0, 1, 50, NaN, NA, c(0.5, NA), "0.5")) refused(linear(y ~ x, tau), "`tau` must")
  refused(linear(y ~ x, temperr = 1), "Did you mean 'temper'")
  refused(net(y ~ x, width = 8), "cqr_control\\(width = ")
  refused(predict(linear(y ~ x), new_data = aim), "no argument 'new_data'")
})

test_that("levels match up to rounding, and close ones get distinct labels", {
  fit <- paper(y ~ x, c(0.05, 0.5))
  expect_equal(predict(fit, aim, tau = (1 - 0.9) / 2), predict(fit, aim)[, 1])
  close <- suppressWarnings(linear(y ~ x, c(0.9991, 0.9994)))
  expect_equal(colnames(coef(close)), c("tau= 0.9991", "tau= 0.9994"))
})

test_that("no shift leaves the weights even, and a target outside the source is reported", {
  expect_gt(shift_report(density_ratio(~ x + g, rows, rows, seed = 1))$ess, 190)
  partly <- with_value(aim, "z", 9, 1:20)
  expect_warning(fit <- net(y ~ x + z, target = partly), "'z'", class = "pycqr_overlap_warning")
  expect_true(all(shift_report(fit)$unsupported[1:20]))
  expect_match(attr(summary(fit), "report")$facts$Unsupported, "outside the source in z")
  refused(net(y ~ z, target = transform(aim, z = z + 10)), "no reweighting can help")
})
