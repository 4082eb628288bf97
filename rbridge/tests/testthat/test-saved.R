# saved/v1.rds was written by release 0.1.0, and never changes.
test_that("a fit that an earlier release saved gives its stored answers", {
  saved <- readRDS(test_path("saved", "v1.rds"))
  for (name in names(saved$fits)) {
    fit <- saved$fits[[name]]
    found <- list(
      predict = predict(fit, saved$new, interval = "prediction", level = 0.6), coef = coef(fit)
    )
    # A fit that kept its rows calibrates its intervals anew.
    expect_equal(found, saved$answers[[name]], tolerance = if (name == "linear") 0.01 else 1e-4)
    expect_output(print(summary(fit)), "Held-out fit")
  }
})
