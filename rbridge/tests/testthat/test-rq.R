engel <- quantreg_data("engel")
barro <- quantreg_data("barro")
air <- transform(airquality, month = factor(month.abb[Month]), w = 1 + sqrt(Day) / 3)

expect_like_rq <- function(call, newdata, nid = TRUE) {
  call <- substitute(call)
  ours <- eval(`[[<-`(call, "method", "br"), parent.frame())
  theirs <- suppressWarnings(eval(`[[<-`(call, 1, quote(quantreg::rq)), parent.frame()))
  testthat::expect_equal(coef(ours), coef(theirs), tolerance = 1e-7)
  testthat::expect_equal(predict(ours, newdata), predict(theirs, newdata), tolerance = 1e-7)
  testthat::expect_equal(unname(resid(ours)), unname(resid(theirs)), tolerance = 1e-6)
  testthat::expect_equal(unname(fitted(ours)), unname(fitted(theirs)), tolerance = 1e-7)
  testthat::expect_equal(ours$na.action, theirs$na.action)
  errors <- function(fit) {
    parts <- suppressWarnings(summary(fit, se = "nid"))
    sapply(if (length(fit$tau) == 1) list(parts) else parts, function(x) x$coefficients[, 2])
  }
  if (nid) testthat::expect_lt(max(abs(errors(ours) / errors(theirs) - 1)), 0.01)
}

test_that("the linear method gives rq's numbers, names and dimensions", {
  expect_like_rq(cqr(foodexp ~ income, data = engel), engel)
  expect_like_rq(cqr(foodexp ~ income, c(0.9, 0.1, 0.5), engel, income < 2000, 1 / income), engel)
  expect_like_rq(cqr(y.net ~ ., c(0.25, 0.5), barro), barro[1:5, ])
  expect_like_rq(cqr(stack.loss ~ ., 0.5, stackloss), stackloss[3, ])
  expect_like_rq(cqr(Ozone ~ Solar.R + Wind + month, c(0.3, 0.6), air, Day > 2, w), air)
  expect_like_rq(cqr(Ozone ~ Solar.R + Temp, 0.4, air, weights = w, na.action = na.exclude), air)
})

test_that("where the solution is not unique, the loss is rq's", {
  formula <- Ozone ~ Solar.R + Wind + Temp + month
  theirs <- suppressWarnings(quantreg::rq(formula, c(0.5, 0.75), air))
  expect_equal(linear(formula, c(0.5, 0.75), air)$rho, theirs$rho, tolerance = 1e-10)
})

test_that("formulas are coded as R codes them", {
  rows$o <- ordered(rows$k)
  rows$Text <- c(a = "low", b = "High", c = "mid")[rows$g]
  degree <- 2
  formulas <- c(
    y ~ poly(x, degree) + splines::ns(z, 3) + I(x^3), y ~ o * x + flag, y ~ 0 + x + g + o,
    y ~ g:flag + z - 1, y ~ Text / z, log(y + 9) ~ (x + z + flag)^2, y ~ poly(x, z, degree = 2),
    y ~ factor(k) + cut(z, c(1, 2, 3)) + I(x > 0), y ~ relevel(factor(g), "c") + scale(x), y ~ 1,
    y ~ factor(k, labels = c("two", "four", "ten")) + poly(z, 2):g
  )
  for (formula in formulas) {
    expect_like_rq(cqr(formula, 0.37, rows, z > 1.1, w), rows, nid = FALSE)
  }
})

test_that("contrasts come from the argument, the factor and the options", {
  rows$f <- factor(rows$g)
  for (chosen in list("contr.sum", contr.helmert, cbind(first = c(1, 0, 0)))) {
    expect_like_rq(cqr(y ~ f + x, 0.37, rows, contrasts = list(f = chosen)), rows, nid = FALSE)
  }
  expect_named(coef(linear(y ~ C(factor(g), sum))), names(coef(lm(y ~ C(factor(g), sum), rows))))
  withr::local_options(contrasts = c("contr.SAS", "contr.poly"))
  expect_named(coef(linear(y ~ g)), c("(Intercept)", "ga", "gb"))
  refused(linear(y ~ g, contrasts = list(h = "contr.sum")), "named by the formula's factors")
})

test_that("variables come from the calling environment, as vectors, matrices or pieces", {
  expect_like_rq(cqr(stack.loss ~ stack.x), list(stack.x = stack.x[1:4, ]))
  x <- rows$x
  y <- rows$y
  expect_like_rq(cqr(y ~ x, 0.37, weights = rows$w, subset = -(1:5)), data.frame(x = 1:3))
  pieces <- cqr(rows$y[-1] ~ rows$x[-1] + diff(x), method = "br")
  expect_equal(coef(pieces), coef(quantreg::rq(rows$y[-1] ~ rows$x[-1] + diff(x))))
  refused(predict(cqr(rows$y ~ rows$x, method = "br"), aim), "no column")
  centred <- linear(y ~ I(x - mean(rows$x)))
  expect_equal(predict(centred, aim), predict(linear(y ~ x), aim))
})

test_that("rows are kept and dropped as rq keeps and drops them", {
  air$w[c(1, 5, 6, 20)] <- 0
  air$w[30:31] <- NA
  expect_like_rq(
    cqr(Ozone ~ Solar.R + Wind, 0.4, air, weights = w, na.action = na.exclude), air, nid = FALSE
  )
  expect_like_rq(cqr(Ozone ~ . - Solar.R, 0.4, airquality), airquality, nid = FALSE)
  expect_like_rq(cqr(y ~ x, 0.37, rows, subset = c(1:50, 1:10)), rows, nid = FALSE)
  expect_like_rq(cqr(Temp ~ Wind + month, 0.43, air, Ozone > 20 & Month > 5, 1 + sqrt(Day)),
                 air[40:50, ], nid = FALSE)
  refused(linear(Ozone ~ Wind, data = air, na.action = na.fail), "missing in 37 rows")
  first_half <- function(frame) frame[1:100, ]
  expect_equal(coef(linear(y ~ x, na.action = first_half)), coef(linear(y ~ x, subset = 1:100)))
})

test_that("the rest of an rq script runs", {
  fit <- cqr(foodexp ~ income, 1:3 / 4, engel, method = "fn")
  theirs <- quantreg::rq(foodexp ~ income, 1:3 / 4, engel)
  expect_equal(fit$coef, theirs$coef)
  expect_equal(fit$rho, theirs$rho)
  expect_equal(anova(fit)$table, anova(theirs)$table, tolerance = 1e-4)
  expect_equal(anova(fit, joint = FALSE)$table["income", "ndf"], 2)
  singles <- lapply(1:3 / 4, function(tau) cqr(foodexp ~ income, tau, engel, method = "pfn"))
  expect_equal(do.call(anova, singles), anova(fit))
  refused(anova(fit, update(fit, . ~ log(income))), "differ in both")
  expect_equal(formula(fit), formula(theirs))
  expect_equal(model.frame(fit), model.frame(theirs), ignore_attr = "terms")
  expect_null(weights(fit))

  median <- update(fit, tau = 0.5)
  their_median <- update(theirs, tau = 0.5)
  expect_equal(AIC(median), AIC(their_median))
  ours <- summary(median, se = "nid", covariance = TRUE)
  wanted <- summary(their_median, se = "nid", covariance = TRUE)
  expect_equal(coef(ours), coef(wanted), tolerance = 1e-5)
  expect_equal(ours[c("rdf", "tau")], wanted[c("rdf", "tau")])
  expect_equal(unname(ours$cov), wanted$cov, tolerance = 1e-5)
  expect_equal(
    predict(median, engel, interval = "confidence", se = "nid"),
    predict(their_median, engel, interval = "confidence"),
    tolerance = 1e-5
  )
  expect_message(summary(median, R = 50), "R is not used")
  refused(summary(median, see = "nid"), "no argument 'see'")

  at <- c(0.1, 0.3, 0.6, 0.9)
  steps <- predict(fit, engel[1:2, ], stepfun = TRUE)
  expect_equal(steps[[2]](at), predict(theirs, engel[1:2, ], stepfun = TRUE)[[2]](at))
  distribution <- predict(fit, engel[1, ], stepfun = TRUE, type = "Fhat")
  expect_equal(distribution(c(0, predict(fit, engel[1, ]))), 0:3 / 4)
})

test_that("tau = -1 fits the whole process", {
  fit <- cqr(stack.loss ~ Air.Flow, -1, stackloss, method = "br")
  expect_equal(fit$tau, 1:19 / 20)
  expect_equal(rownames(fit$sol), c("tau", "Qbar", "Obj.Fun", "(Intercept)", "Air.Flow"))
  expect_equal(dim(predict(net(y ~ x, tau = -1), aim)), c(120, 99))
})

test_that("what cannot be done is refused", {
  refused(linear(y ~ x * offset(z)), "offset")
  refused(linear(y ~ x, event = flag), "write Surv")
  refused(cqr(y ~ x, rows), "second argument is `tau`")
  refused(linear(~x), "must be a formula with a response")
  refused(linear(y ~ x + log(y + 9)), "both sides")
  refused(linear(y ~ x, method = "lasso"), "must be one of")
  refused(net(y ~ x, control = cqr_control(widht = 3)), "Did you mean 'width'")
  refused(compare(rows), "needs a fit")
})
