# A level for each day, which only neighbouring rows reveal.
daily <- function(n, seed) {
  levels <- withr::with_seed(0, rnorm(100))
  withr::local_seed(seed)
  made <- data.frame(day = sample(100, n, TRUE), x = rnorm(n))
  made$y <- levels[made$day] + made$x + rnorm(n, sd = 0.2)
  made
}

test_that("neighbours sharpen a fit, survive saveRDS, and are left out on request", {
  known <- daily(1200, 1)
  new <- daily(300, 2)
  error <- function(fit) mean(abs(predict(fit, new) - new$y))
  near <- net(y ~ day + x, data = known)
  without <- cqr_control(members = 2, steps = 20, width = 8, neighbours = FALSE)
  plain <- net(y ~ day + x, data = known, control = without)
  expect_lt(error(near), 0.5 * error(plain))
  expect_output(print(summary(near)), "Neighbours")
  expect_equal(error(net(y ~ day + x, data = known, model = FALSE)), error(plain))

  path <- withr::local_tempfile()
  saveRDS(near, path)
  expect_equal(predict(readRDS(path), new), predict(near, new))
})
