answers <- function(fit) {
  list(
    population_quantiles(fit, by = "flag"), effects(fit), predict(fit, tau = 0.3), residuals(fit),
    weights(fit), model.frame(fit), insight::get_data(fit, additional_variables = TRUE)
  )
}

scramble <- function(table) {
  data.table::setorderv(table, "x")
  data.table::set(table, 1:50, "x", 0)
  data.table::setnames(table, "x", "renamed")
}

test_that("editing a frame by reference leaves the fit as it was", {
  for (as_frame in c(data.table::as.data.table, data.table::copy)) {
    fits <- function(source, target) {
      plain <- linear(y ~ x + g, data = source, weights = w)
      aimed <- linear(y ~ x + g, data = source, target = target, weights = "none")
      list(plain, aimed, retarget(aimed, target), net(y ~ x + g, data = source),
           recalibrate(aimed, target))
    }
    source <- as_frame(rows)
    target <- as_frame(aim)
    edited <- fits(source, target)
    scramble(source)
    scramble(target)
    expect_equal(lapply(edited, answers), lapply(fits(rows, aim), answers),
                 ignore_formula_env = TRUE)
  }
})

test_that("so does editing what the fit hands out, or a constant of its formula", {
  cuts <- data.table::data.table(at = c(-9, 0, 9))
  fit <- linear(y ~ x + cut(z - 2, cuts$at), weights = w)
  before <- data.table::copy(answers(fit))
  scramble(data.table::setDT(model.frame(fit)))
  scramble(data.table::setDT(insight::get_data(fit)))
  data.table::set(cuts, 2L, "at", 0.5)
  expect_equal(answers(fit), before)
})
