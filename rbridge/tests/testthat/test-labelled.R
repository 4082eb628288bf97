skip_if_not_installed("haven")
skip_if_not_installed("quantreg")

coded <- function(x, at, code = 999) {
  haven::labelled_spss(replace(x, at, code), c(Refused = code), na_values = code)
}
spss <- transform(rows, x = coded(x, 1:9), y = coded(y + 9, 10:14), w = coded(w, 15))
clean <- with_value(with_value(with_value(rows, "x", NA, 1:9), "w", NA, 15), "y", NA, 10:14)
clean$y <- clean$y + 9

test_that("a missing code is missing, in any term, frame or environment", {
  for (formula in c(y ~ x, log(y) ~ poly(x, 2), I(y * 2) ~ I(x * z))) {
    wanted <- coef(linear(formula, data = clean, weights = w))
    expect_equal(coef(linear(formula, data = spss, weights = w)), wanted)
  }
  expect_equal(coef(linear(y ~ x, 0.37, spss)), coef(quantreg::rq(y ~ x, 0.37, clean)))
  expect_equal(coef(with(spss, cqr(y ~ x, method = "br"))), coef(linear(y ~ x, data = clean)))
  expect_equal(unname(coef(cqr(log(spss$y) ~ spss$x, method = "br"))),
               unname(coef(linear(log(y) ~ x, data = clean))))
  expect_equal(predict(net(y ~ x, data = spss), spss), predict(net(y ~ x, data = clean), clean))
})

test_that("any class's is.na() is respected", {
  .S3method("is.na", "sentinel", function(x) unclass(x) == -99)
  marked <- rows
  marked$x <- structure(replace(rows$x, 1:9, -99), class = "sentinel")
  expect_equal(coef(linear(y ~ x, data = marked)), coef(linear(y ~ x, subset = -(1:9))))
})

test_that("as_factor() gives a factor with the labels, even from bare codes", {
  as_factor <- haven::as_factor
  rows$k <- haven::labelled(rows$k, c(two = 2, four = 4, ten = 10, unused = 11))
  fit <- linear(y ~ x + as_factor(k), 0.37, rows)
  expect_equal(coef(fit), coef(quantreg::rq(y ~ x + as_factor(k), 0.37, rows)))
  expect_equal(predict(fit, transform(rows, k = as.vector(unclass(k)))), predict(fit, rows))
  expect_named(coef(net(y ~ haven::as_factor(k), data = rows)),
               paste0("haven::as_factor(k)", c("four", "ten")))
})
