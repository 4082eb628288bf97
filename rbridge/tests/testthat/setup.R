# Without the Python side, as on CRAN, whatever calls it is skipped.
if (!pycqr_available()) {
  withr::local_options(
    pycqr.host = function(...) testthat::skip("the Python side is not installed"),
    .local_envir = testthat::teardown_env()
  )
}
