ages <- replace(rep_len(21:60, 200), 1:30, NA)
clean <- transform(rows, age = ages, school = factor(k, labels = c("low", "middle", "high")))
spss <- rows
spss$age <- haven::labelled_spss(replace(ages, 1:30, 999L), c(unknown = 999L), na_values = 999L)
spss$school <- haven::labelled(rows$k, c(low = 2, middle = 4, high = 10))

test_that("a missing code is missing in every argument", {
  expect_equal(nobs(linear(y ~ x, data = spss, subset = age > 40)), sum(ages > 40, na.rm = TRUE))
  answers <- function(data) {
    list(
      coef(linear(y ~ x, data = data, subset = data$age > 40)),
      coef(linear(y ~ x, data = data, weights = sqrt(as.numeric(age)))),
      coef(linear(y ~ x, data = data, weights = function(d) sqrt(as.numeric(d$age)))),
      population_quantiles(linear(y ~ x, data = data), by = age > 40)
    )
  }
  expect_equal(answers(spss), answers(clean))
})
