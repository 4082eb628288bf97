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
      population_quantiles(linear(y ~ x, data = data), by = (age > 40) %in% TRUE)
    )
  }
  expect_equal(answers(spss), answers(clean))
  refused(population_quantiles(linear(y ~ x, data = spss), by = age > 40), "missing in 30 rows")
})

test_that("other packages see missing codes as missing, and labels as levels", {
  as_factor <- haven::as_factor
  answers <- function(fit) {
    list(
      ggeffects::ggpredict(fit, "school")$predicted,
      ggeffects::ggpredict(fit, "age [30]")$predicted,
      summary(emmeans::emmeans(fit, "school"))$emmean, marginaleffects::avg_slopes(fit)$estimate
    )
  }
  wanted <- answers(linear(y ~ age + school, 0.37, clean))
  fit <- linear(y ~ age + as_factor(school), 0.37, spss)
  expect_equal(answers(unserialize(serialize(fit, NULL))), wanted)
  spss$text <- as.character(spss$x)
  held <- ggeffects::ggpredict(linear(y ~ age + g + as.numeric(text), data = spss), "g",
                               verbose = FALSE)
  expect_equal(attr(held, "constant.values")$age, mean(ages, na.rm = TRUE), tolerance = 0.02)
})
