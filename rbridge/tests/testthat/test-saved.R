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

# saved/v2.rds is from release 0.2.0, and v3.rds from 0.2.1.
test_that("every kind of object in formats 2 and 3 gives its stored answers", {
  for (file in c("v2.rds", "v3.rds")) {
    saved <- readRDS(test_path("saved", file))
    for (name in names(saved_questions)) {
      answers <- saved_questions[[name]](saved$fits[[name]], saved$new)
      expect_equal(answers, saved$answers[[name]], tolerance = 1e-4, label = paste(file, name))
    }
  }
})
