quick <- cqr_control(members = 2, steps = 20, width = 8, ratio_steps = 20)

# So few steps never converge.
briefly <- function(code) {
  suppressWarnings(code, classes = "pycqr_convergence_warning")
}

make_rows <- function(n, seed, shift = 0) {
  withr::local_seed(seed)
  rows <- data.frame(
    x = rnorm(n, shift), z = runif(n, 1, 3), k = sample(c(2, 4, 10), n, TRUE),
    g = sample(c("a", "b", "c"), n, TRUE), flag = runif(n) > 0.5, w = runif(n, 0.5, 2)
  )
  rows$y <- rows$x + rows$z + (rows$g == "b") + rnorm(n)
  rows
}

rows <- make_rows(200, 1)
aim <- make_rows(120, 2, shift = 0.3)

# The call is passed on whole, so that `weights` and `subset` are evaluated as a user's would be.
with_defaults <- function(...) {
  defaults <- list(...)
  function(...) {
    call <- match.call(cqr)
    call[[1]] <- cqr
    unset <- setdiff(names(defaults), names(call))
    call[unset] <- defaults[unset]
    caller <- parent.frame()
    briefly(eval(call, caller))
  }
}

linear <- with_defaults(method = "linear", seed = 1, data = rows)
net <- with_defaults(control = quick, seed = 1, data = rows)
paper <- with_defaults(method = "paper", control = quick, seed = 1, data = rows)
each_method <- list(linear = linear, net = net, paper = paper)

refused <- function(code, pattern) {
  testthat::expect_error(code, pattern, class = "pycqr_input_error")
}

with_value <- function(frame, column, value, at = TRUE) {
  frame[[column]][at] <- value
  frame
}

with_column <- function(frame, column, values) {
  frame[[column]] <- values
  frame
}

quantreg_data <- function(name) {
  testthat::skip_if_not_installed("quantreg")
  get(utils::data(list = name, package = "quantreg", envir = environment()))
}

# Nothing is drawn to a file, but the device records what it is given.
drawn_text <- function(code) {
  grDevices::pdf(NULL)
  withr::defer(grDevices::dev.off())
  grDevices::dev.control("enable")
  force(code)
  calls <- lapply(grDevices::recordPlot()[[1]], function(item) as.list(item[[2]])[-1])
  unlist(lapply(calls, Filter, f = is.character))
}

# As another session would read it, with no live object in Python.
reread <- function(fit) {
  fit <- unserialize(serialize(fit, NULL))
  fit$handle$token <- "unknown"
  fit
}
