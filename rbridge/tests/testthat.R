library(testthat)
library(pycqr)

test_check("pycqr")
