grouped <- transform(rows[c("y", "x", "z", "flag")], id = rep_len(1:20, 200))

test_that("cluster() in a formula means `cluster`", {
  wanted <- linear(y ~ x + z + flag, data = grouped, cluster = id)
  for (formula in c(y ~ x + cluster(id) + z + flag, y ~ survival::cluster(id) + .,
                    y ~ (cluster(id) + x) + z + flag - k)) {
    k <- rows$k
    expect_equal(vcov(linear(formula, data = grouped)), vcov(wanted))
  }
  fit <- cqr(y ~ x + cluster(id), data = grouped, method = "linear")
  expect_equal(vcov(update(fit, . ~ . + z + flag)), vcov(wanted))
  expect_equal(vcov(update(fit, tau = 0.5)), vcov(fit))
  design <- survey::svydesign(~1, weights = rep(1, 200), data = grouped)
  expect_equal(vcov(update(update(fit, data = design, cluster = NULL), . ~ . + z + flag)),
               vcov(wanted))
  expect_length(predict(fit, data.frame(x = 0)), 1)
  expect_equal(effects(net(y ~ x + cluster(id), data = grouped)),
               effects(net(y ~ x, data = grouped, cluster = id)))
  expect_equal(vcov(linear(y ~ cluster(id), data = grouped)),
               vcov(linear(y ~ 1, data = grouped, cluster = id)))
  refused(linear(y ~ x * cluster(id), data = grouped), "term of its own")
  refused(linear(y ~ x + cluster(id) + cluster(z), data = grouped), "one cluster")
  refused(linear(y ~ x + cluster(id), data = grouped, cluster = z), "Give only one")
})

test_that("no other special term becomes a covariate", {
  for (formula in c(y ~ x + (x | id), y ~ (x || id), y ~ x | id, y ~ (flag | id / z))) {
    refused(net(formula, data = grouped), "cluster = id")
  }
  for (term in c("survival::strata(id)", "stats::offset(z)", "x:offset(z)", "s(z)", "te(x, z)",
                 "Error(id)", "survival::frailty(id)", "lag(z)", "diag(1 | id)")) {
    refused(linear(reformulate(c("x", term), "y"), data = grouped), "not supported in a formula")
  }
  refused(decompose(y ~ x + (1 | id / z), grouped, flag), "cluster = id")
  refused(density_ratio(~ x + strata(id), grouped, grouped), "strata")
})

test_that("a logical 'or' and the user's own functions are ordinary terms", {
  s <- function(x) x^2
  expect_equal(unname(coef(linear(y ~ s(z) + (flag | x > 1)))),
               unname(coef(linear(y ~ I(z^2) + I(flag | x > 1)))))
})

test_that("a workflow cannot turn a special term into a covariate", {
  model <- parsnip::set_engine(parsnip::linear_reg(), "cqr", seed = 1)
  model <- parsnip::set_mode(model, "quantile regression", quantile_levels = 0.5)
  for (formula in c(y ~ x + survival::cluster(id), y ~ x + (1 | id))) {
    refused(parsnip::fit(workflows::workflow(formula, model), grouped), "special term")
  }
  flow <- workflows::add_model(workflows::workflow(y ~ x + id), model,
                               formula = y ~ x + cluster(id))
  expect_equal(vcov(workflows::extract_fit_engine(parsnip::fit(flow, grouped))),
               vcov(linear(y ~ x, data = grouped, cluster = id)))
})
