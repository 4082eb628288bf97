fit <- net(y ~ x + log(z) + g, c(0.1, 0.5, 0.9), target = aim, weights = "pretrain")

test_that("R and Python give the same network from the same data and seed", {
  holed <- with_value(rows, "x", NA, 1:3)
  paths <- c(withr::local_tempfile(), withr::local_tempfile())
  for (k in 1:2) {
    exact <- lapply(list(holed, aim)[[k]], function(x) if (is.double(x)) sprintf("%.17g", x) else x)
    write.csv(exact, paths[k])
  }
  # In a process of its own, where R's libraries cannot stand in for Python's.
  printed <- system2(reticulate::py_exe(), shQuote(c(test_path("peer.py"), paths)), stdout = TRUE)
  ours <- lapply(c("net", "paper"), function(method) {
    fit <- net(y ~ flag + factor(k) + g + x + log(z), c(0.1, 0.9), holed, target = aim,
               method = method, seed = 7, control = cqr_control(steps = 100, ratio_steps = 50))
    predict(fit, aim)
  })
  expect_length(printed, 480)
  expect_lt(max(abs(unlist(ours) - as.numeric(printed))), 1e-6)
})

test_that("a network has rq's shapes, with effects per raw variable", {
  labels <- c("tau= 0.1", "tau= 0.5", "tau= 0.9")
  expect_equal(dimnames(coef(fit)), list(c("x", "z", "gb", "gc"), labels))
  expect_equal(fitted(fit) + resid(fit), matrix(rows$y, 200, 3, dimnames = list(1:200, labels)))
  expect_equal(mean(weights(fit)), 1)
  expect_equal(summary(fit)[[2]]$coefficients[, "Value"], coef(fit)[, 2])
  expect_equal(sqrt(diag(vcov(fit)[[3]])), summary(fit)[[3]]$coefficients[, "Std. Error"])
  expect_equal(rowMeans(confint(fit, c("x", "gb"))[[1]]), coef(fit)[c("x", "gb"), 1])
  expect_equal(anova(fit)$table$ndf, 8)
  expect_named(model.frame(fit), c("y", "x", "log(z)", "g"))
  expect_output(print(fit), "200 source, 120 target")
  expect_output(print(summary(fit)), "Effective size.*tau: 0.9.*Held-out")
  expect_message(summary(fit, se = "nid"), "one kind of standard error")
})

test_that("intervals, the distribution function and population quantiles agree", {
  bounds <- predict(fit, aim, interval = "prediction", level = 0.8, tau = 0.5)
  expect_equal(colnames(bounds), c("fit", "lower", "higher"))
  expect_gt(mean(aim$y > bounds[, "lower"] & aim$y < bounds[, "higher"]), 0.65)
  expect_equal(unname(cdf(fit, aim, predict(fit, aim, tau = 0.3))), rep(0.3, 120), tolerance = 1e-3)
  expect_equal(cdf(fit, aim, "y"), cdf(fit, aim, aim$y))
  expect_equal(population_quantiles(fit)$estimate[2], median(aim$y), tolerance = 0.2)
  lower <- predict(fit, aim, interval = "prediction", level = 0.9, tau = 0.5, side = "lower")
  expect_equal(lower[, "lower"], bounds[, "lower"], tolerance = 0.2)
  expect_true(all(lower[, "higher"] == Inf))
})

test_that("confidence limits and errors are Python's, at each level", {
  new <- rows[1:4, ]
  found <- predict(fit, new, interval = "confidence", level = 0.8, se.fit = TRUE)
  band <- member(fit, "confidence_band", newdata = pack_later(fit$spec, new, "new"), level = 0.8)
  wanted <- band[band$tau == 0.9, ]
  expect_equal(found$fit[["tau= 0.9"]], as.matrix(wanted[c("estimate", "conf_low", "conf_high")]),
               ignore_attr = TRUE)
  expect_equal(unname(found$se.fit[, 3]), wanted$std_error)
  expect_equal(predict(fit, new, se.fit = TRUE)$fit, predict(fit, new))
  refused(predict(fit, new, interval = "confidence", type = "direct"), "not a network")
})

test_that("bounds reach the fit, with NA for an open side", {
  capped <- transform(rows, y = pmin(y, 4))
  ends <- predict(net(y ~ x, data = capped, bounds = c(NA, 4)), aim, interval = "prediction")
  expect_equal(max(ends), 4)
  refused(net(y ~ x, bounds = c(NA, 4)), "beyond `bounds`")
})

test_that("comparisons can use quantreg as the baseline", {
  skip_if_not_installed("quantreg")
  line <- linear(y ~ x + z, 0.37, weights = w)
  theirs <- compare(line, aim, baseline = "quantreg")
  expect_contains(theirs$model, "linear, unweighted (quantreg)")
  expect_equal(theirs$loss, compare(line, aim, baseline = "exact")$loss, tolerance = 1e-4)
  expect_output(print(compare(fit)), "On weighted held-out rows")
})

test_that("labelled target rows expose and repair a shift in the response", {
  moved <- transform(aim, y = y + 2)
  expect_true(check_fit(fit, moved)$rejected)
  expect_output(print(check_fit(fit, aim)), "120 labelled rows")
  repaired <- recalibrate(fit, moved)
  expect_equal(mean(moved$y < predict(repaired, moved)[, 2]), 0.5, tolerance = 0.1)
  expect_gt(mean(moved$y > predict(fit, moved)[, 2]), 0.8)
})

test_that("design weights, clusters and unlabelled rows reach the fit", {
  grouped <- transform(rows, site = rep(1:20, 10))
  full <- linear(y ~ x, data = grouped, target = aim, survey_weights = w, target_weights = aim$w,
                 cluster = site, unlabeled = rows, control = quick)
  samples <- attr(summary(full), "report")$samples
  expect_equal(samples$design_weights, rep(TRUE, 3))
  expect_equal(samples$clusters[1], 20)
  ratio <- density_ratio(~x, rows, make_rows(200, 3, shift = 0.7), seed = 1) |> suppressWarnings()
  expect_gt(diff(predict(ratio, data.frame(x = c(-1, 1)))), 0.5)
  expect_gt(cor(weights(ratio), rows$x), 0.5)
})

test_that("the tidiers serve modelsummary", {
  skip_if_not_installed("modelsummary")
  tidied <- tidy(fit, conf.int = TRUE)
  expect_equal(tidied$estimate, as.vector(coef(fit)))
  expect_equal(tidied$conf.low[1:4], unname(confint(fit)[[1]][, 1]))
  expect_equal(glance(fit)$loss, attr(summary(fit), "report")$performance$loss)
  long <- augment(fit)
  expect_equal(long$.fitted + long$.resid, long$y)
  expect_equal(augment(fit, newdata = aim)$.fitted[1:3], unname(predict(fit, aim)[1, ]))
  line <- linear(y ~ x)
  table <- modelsummary::modelsummary(list(line, net(y ~ x)), output = "data.frame")
  expect_contains(table[["(1)"]], c(sprintf("%.3f", coef(line)), "200"))
  expect_equal(table[table$term == "loss", "(1)"], format(glance(line)$loss, digits = 3))
  expect_no_match(unlist(table), "[.][0-9]{4}")
  table <- modelsummary::modelsummary(fit, output = "data.frame", shape = term ~ model + tau)
  expect_contains(unlist(table), sprintf("%.3f", coef(fit)["x", ]))
})

test_that("every plot draws its content and leaves the settings alone", {
  wanted <- c(process = "gb", fit = "y", shift = "Balance", calibration = "coverage minus tau",
              compare = "linear, weighted", training = "Density ratio")
  for (kind in names(wanted)) expect_contains(drawn_text(plot(fit, kind)), wanted[[kind]])
  text <- drawn_text({
    before <- graphics::par("mfrow", "mar", "oma", "cex")
    shown <- plot(summary(fit), parm = 3, main = "Group b")
    expect_equal(graphics::par("mfrow", "mar", "oma", "cex"), before)
  })
  expect_contains(text, "Group b")
  expect_equal(shown$terms, "gb")
  refused(plot(fit, "proces"), "Did you mean 'process'")
})

test_that("markup in a name or a level stays text", {
  marked <- stats::setNames(transform(rows, g = paste0("<b>&_$", g))[c("y", "g")], c("y", "a$b"))
  line <- linear(y ~ ., 1:3 / 4, marked)
  expect_output(print(summary(line)), "`a$b`<b>&_$c", fixed = TRUE)
  expect_contains(drawn_text(plot(line)), "`a$b`<b>&_$c")
  expect_contains(drawn_text(plot(line, "fit")), c("a$b", "<b>&_$c"))
})

test_that("data sets, simulations and studies arrive as R objects", {
  engel <- cqr_data("engel")
  expect_equal(nobs(linear(engel$formula, data = engel$source)), nrow(engel$source))
  refused(cqr_data("angel"), "Unknown data set")
  draw <- cqr_simulate("univariate_bounded", 2000, seed = 1, n_test = 10)
  expect_equal(mean(draw$source$y < draw$quantile(draw$source, 0.3)), 0.3, tolerance = 0.1)
  expect_equal(mean(draw$ratio(draw$source)), 1, tolerance = 0.2)
  study <- cqr_study(designs = "univariate_bounded", sizes = 100, estimators = "dqr", repeats = 2,
                     tau = 0.5, control = quick) |> suppressWarnings()
  expect_equal(study$n, c(100, 100))
})

test_that("a centile chart has a panel for each group, with the bands of predict()", {
  withr::local_pdf(NULL)
  fit <- cqr(mpg ~ wt + hp + gear, tau = c(0.25, 0.75), method = "linear",
             data = transform(mtcars, gear = factor(gear)))
  chart <- plot(fit, "fit", variable = "wt", by = "gear", at = list(hp = 120))
  curve <- subset(chart$curves, panel == "gear = 4" & tau == 0.75 & is.finite(std_error))
  new <- data.frame(wt = curve$x, hp = 120, gear = "4")
  expect_equal(curve$conf_high,
               unname(predict(fit, new, interval = "confidence", tau = 0.75)[, "higher"]))
  process <- plot(fit, simultaneous = TRUE)$estimates
  expect_true(all(process$band_low <= process$conf_low, na.rm = TRUE))
})
