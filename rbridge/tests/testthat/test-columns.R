test_that("the arrangement and storage of columns do not change the numbers", {
  rearranged <- transform(aim, extra = 1, g = factor(g, c("c", "a", "b", "d")), k = as.integer(k))
  for (fit_with in each_method) {
    fit <- fit_with(y ~ x + g + k + flag)
    wanted <- predict(fit, aim)
    expect_identical(predict(fit, rev(rearranged)), wanted)
    expect_identical(predict(fit, as.list(aim)), wanted)
    for (convert in c(tibble::as_tibble, data.table::as.data.table)) {
      again <- fit_with(y ~ x + g + k + flag, data = convert(transform(rows, g = factor(g))))
      expect_equal(predict(again, convert(aim)), wanted)
    }
  }
})

test_that("declared codes may change type, but a text factor may not become numbers", {
  for (fit_with in each_method) {
    fit <- fit_with(y ~ factor(k) + g)
    expect_identical(predict(fit, transform(aim, k = factor(k))), predict(fit, aim))
    expect_identical(predict(fit, transform(aim, k = as.integer(k))), predict(fit, aim))
    refused(predict(fit, transform(aim, g = 1)), "text and the other numbers")
  }
  fit <- linear(y ~ factor(k), data = transform(rows, k = factor(k)))
  expect_identical(predict(fit, aim), predict(fit, transform(aim, k = factor(k))))
})

test_that("awkward names work, print as typed and are never run", {
  odd <- rows[c("y", "x", "z", "w", "k", "flag")]
  names(odd) <- c("length of stay", "a.b", "a b", "1B", "gr\u00f6\u00dfe", "stop('run')")
  formula <- `length of stay` ~ scale(a.b) + scale(`a b`) + log(`1B`) + . - a.b - `a b`
  fit <- linear(formula, 0.37, odd)
  expect_equal(coef(fit), coef(quantreg::rq(formula, 0.37, odd)))
  expect_equal(predict(fit, odd[5, ]), fitted(fit)[5])
  expect_named(coef(net(formula, data = odd)), c(names(odd)[2:5], "stop('run')TRUE"))
})

test_that("a missing or duplicated column is named, and the caller's variable is not read", {
  income <- rows$x
  fit <- linear(y ~ income + z)
  refused(predict(fit, data.frame(Income = income, z = 2)), "no column 'income'.*'Income'")
  refused(linear(y ~ income, target = rows), "`target` has no column 'income'")
  refused(linear(y ~ flags), "no column 'flags'. Did you mean 'flag'")
  refused(linear(y ~ log(flags)), "no column 'flags'")
  refused(linear(y ~ time), "no column 'time'")
  refused(linear(y ~ x - flags), "no column 'flags'")
  refused(linear(y ~ x, data = cbind(rows, x = 1)), "2 columns named 'x'")
  refused(linear(y ~ ., data = cbind(rows, x = 1)), "2 columns named 'x'")
  refused(predict(fit, cbind(aim, income = 1, z = 1)), "2 columns named 'z'")
})

test_that("a few rows with a level that the source lacks get NA, and many are refused", {
  novel <- with_value(aim, "g", "d", 1:3)
  for (fit_with in each_method) {
    expect_warning(fit <- fit_with(y ~ g, target = novel), "'d'", class = "pycqr_overlap_warning")
    expect_warning(found <- predict(fit, novel), "'d'", class = "pycqr_overlap_warning")
    expect_equal(unname(which(is.na(found))), 1:3)
  }
  refused(predict(linear(y ~ g), data.frame(g = "A ")), "only by case or spaces")
  refused(predict(linear(y ~ factor(k)), data.frame(k = 3)), "source lacks: 3")
})

test_that("numbers held as text and identifiers are refused, with R's remedies", {
  text <- transform(rows, x = replace(format(x), 1, "n/a"), z = sub(".", ",", z, fixed = TRUE),
                    id = paste0("p", 1:200))
  refused(net(y ~ x, data = text), "numbers as text.*as.numeric.*factor\\(x\\)")
  refused(linear(y ~ z, data = text), "numbers as text")
  refused(linear(y ~ factor(id), data = text), "identifier")
  refused(linear(y ~ x, data = with_column(rows, "x", as.list(rows$x))), "'x' must have one")
  converted <- linear(y ~ as.numeric(x), data = transform(rows, x = format(x, digits = 17)))
  expect_equal(fitted(converted), fitted(linear(y ~ x)))
})

test_that("dates and durations are numbers, whatever their unit or time zone", {
  timed <- transform(
    rows, day = as.Date("2020-01-01") + round(300 * z), span = as.difftime(w, units = "hours"),
    moment = as.POSIXct("2021-03-01", "Asia/Tokyo") + 3600 * round(100 * x)
  )
  moved <- timed
  units(moved$span) <- "mins"
  attr(moved$moment, "tzone") <- "America/Lima"
  for (fit_with in each_method) {
    fit <- fit_with(y ~ day + span + moment + format(moment, "%p"), data = timed)
    expect_equal(predict(fit, moved), fitted(fit), tolerance = 1e-6)
  }
  formula <- y ~ day + span + moment + weekdays(day)
  expect_equal(coef(linear(formula, 0.37, timed, weights = w)),
               coef(quantreg::rq(formula, 0.37, timed, weights = w)), tolerance = 1e-6)
})

test_that("constant and collinear columns are named", {
  aliased <- transform(rows, twice = 2 * x, one = 1, only = "a")
  refused(linear(y ~ x + twice, data = aliased), "'twice' is aliased")
  refused(linear(y ~ x + only, data = aliased), "'only'.* is aliased")
  fit <- net(y ~ x + z + one, data = aliased)
  expect_true(all(is.finite(fitted(fit))))
  expect_warning(effects(fit), "'one'", class = "pycqr_data_warning")
})

test_that("a dot leaves out the response, the weights and the cluster", {
  few <- transform(rows[c("y", "x", "w")], site = rep(1:20, 10))
  wanted <- c("(Intercept)", "x")
  expect_named(coef(linear(scale(y) ~ ., data = few, weights = w, cluster = site)), wanted)
  expect_named(coef(linear(y ~ ., data = few, weights = "w", cluster = few$site)), wanted)
})

test_that("transforms keep the source's state, so that a row predicts alike alone", {
  formula <- y ~ poly(x, 2) + splines::bs(z, df = 5) + I(scale(w)^2) + relevel(factor(g), "b")
  beyond <- with_value(aim, "z", 3.5, 1)
  for (fit_with in each_method) {
    fit <- fit_with(formula, data = with_value(rows, "x", NA, 1))
    together <- expect_no_warning(predict(fit, beyond))
    expect_true(all(is.finite(together)))
    expect_warning(alone <- predict(fit, beyond[1, ]), "extrapolations")
    expect_equal(alone, together[1], tolerance = 1e-6)
  }
  expect_named(coef(fit), c("x", "z", "w", "ga", "gc"))
  shifted <- make_rows(200, 3, shift = 1)
  expect_gt(shift_report(suppressWarnings(density_ratio(~ scale(x), rows, shifted)))$auc, 0.65)
})

test_that("terms that depend on the batch are refused", {
  refused(linear(y ~ I(x - mean(x))), "other rows.*scale\\(x, scale = FALSE\\)")
  refused(net(y ~ rank(x)), "other rows")
  refused(linear(y ~ cut(x, 3)), "other rows")
  refused(linear(I(y - mean(y)) ~ x), "other rows")
})

test_that("a transformed response stays transformed, and y ~ 1 gives sample quantiles", {
  fit <- linear(log(z) ~ x)
  expect_equal(fitted(fit), fitted(linear(v ~ x, data = transform(rows, v = log(z)))))
  expect_output(print(summary(fit)), "response is transformed")
  constant <- net(y ~ 1, c(0.25, 0.5), weights = w)
  expect_equal(coef(constant), coef(quantreg::rq(y ~ 1, c(0.25, 0.5), rows, weights = w)))
  expect_equal(dim(predict(constant, aim)), c(120, 2))
  expect_contains(drawn_text(plot(summary(constant))), "(Intercept)")
})

test_that("a design that is too large is refused before it is built", {
  wide <- data.frame(y = sin(1:3000), a = factor(1:150), b = factor(rep(1:150, each = 20)))
  refused(linear(y ~ a * b, data = wide), "22,201 columns")
})
