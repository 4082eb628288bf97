test_that("quantreg's own examples and demos run, and 95% of their statements agree", {
  skip_if_not_installed("quantreg")
  skip_if_not_installed("MASS")
  scripts <- quantreg_scripts()
  expect_gte(length(scripts), 20)
  found <- do.call(rbind, lapply(scripts, compare_script))
  differing <- paste(row.names(found), found$statement)[!found$agrees]
  expect_gte(mean(found$agrees), 0.95, label = paste(differing, collapse = "\n"))
})
