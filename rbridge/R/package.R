#' pycqr: quantile regression under covariate shift
#'
#' Fits conditional quantiles on labelled rows from one population, to be accurate in another of
#' which only the covariates are known. [cqr()] is called like `quantreg::rq()`. The estimation runs
#' in Python: call [install_pycqr()] once.
#'
#' | to | use |
#' |---|---|
#' | Fit, with a target, a survey design, sites or censoring | [cqr()], [margins()], [retarget()] |
#' | Read and draw a fit | [summary.cqr()], [plot.cqr()], [autoplot.cqr()], [tidy.cqr()] |
#' | Predict, with intervals | [predict.cqr()], [cdf()] |
#' | Describe the target as a whole | [population_quantiles()], [population_statistics()] |
#' | Compare the arms of a treatment | [quantile_effects()], [treatment_effects()] |
#' | Split a gap between two groups | [decompose()] |
#' | Judge the shift and the fit | [shift_report()], [compare()], [check_fit()], [sites()] |
#'
#' `vignette(package = "pycqr")` lists worked analyses, and `citation("pycqr")` says how to cite it.
#'
#' @keywords internal
"_PACKAGE"
