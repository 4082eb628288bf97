sited <- withr::with_seed(1, transform(make_rows(400, 1), id = rep(letters[1:10], 40)))
sited$y <- sited$y + match(sited$id, letters) / 2
later <- data.frame(x = 0, id = c("a", "j", "new"))

test_that("(1 | id) means site, also after update()", {
  wanted <- linear(y ~ x, data = sited, site = id)
  fit <- cqr(y ~ x + (1 | id), data = sited, method = "linear", seed = 1)
  expect_equal(predict(fit, later), predict(wanted, later))
  expect_equal(sites(update(fit, . ~ . + z)), linear(y ~ x + z, data = sited, site = "id")$sites)
  expect_equal(unname(diff(predict(fit, later)[1:2])), 4.5, tolerance = 0.2)
  expect_null(linear(y ~ x)$sites)
  refused(linear(y ~ x + (1 | id), data = sited, site = g), "Give only one")
  refused(linear(y ~ x + (1 | id) + (1 | g), data = sited), "one \\(1")
  refused(linear(y ~ x, data = sited, site = toupper(id)), "must name a column")
})

test_that("every route to the source's rows keeps their sites", {
  fit <- linear(y ~ x + (1 | id), data = sited)
  wanted <- predict(fit, sited)
  expect_equal(fitted(fit), wanted)
  expect_equal(predict(fit, interval = "confidence")[, "fit"], wanted)
  expect_equal(predict(fit, sited, na.action = na.omit), wanted)
  expect_equal(marginaleffects::predictions(fit)$estimate, unname(wanted))
  errors <- marginaleffects::predictions(fit, newdata = later)$std.error
  expect_equal(errors, unname(predict(fit, later, se.fit = TRUE)$se.fit), tolerance = 0.05)
})

test_that("a fit with sites is saved, recalibrated, summarised and drawn", {
  for (fitter in each_method) {
    fit <- fitter(y ~ x, data = sited[sited$id != "j", ], target = sited, site = id)
    table <- population_quantiles(fit, by = id)
    expect_equal(table$note, rep(c("", "not in the source"), c(9, 1)))
    moved <- recalibrate(fit, head(sited[sited$id == "j", ], 5))
    expect_gt(predict(moved, later)[2], predict(fit, later)[2] + 0.5)
    expect_equal(predict(unserialize(serialize(moved, NULL)), later), predict(moved, later))
    expect_match(format(summary(fit)), "Held-out sites")
    expect_true("Held-out coverage" %in% drawn_text(plot(fit, "sites")))
  }
  bare <- linear(y ~ x + (1 | id), data = sited, model = FALSE)
  expect_equal(predict(bare, later), predict(linear(y ~ x + (1 | id), data = sited), later))
})

test_that("periods may be numbers, dates or an ordered factor", {
  step <- match(sited$id, letters)
  forms <- list(function(k) 2000 + k, function(k) as.Date("2020-01-06") + 7 * k,
                function(k) ordered(month.name[k], month.name))
  found <- lapply(forms, function(form) {
    fit <- linear(y ~ x, data = transform(sited, time = form(step)), period = time)
    predict(fit, data.frame(x = 0, time = form(10:12)))
  })
  expect_equal(found[[2]], found[[1]])
  expect_equal(found[[3]], found[[1]])
  expect_true(all(diff(found[[1]]) > 0))
})
