# The cost of calling pycqr from R: a fit and a prediction against the same from Python, and a
# linear fit against quantreg's fastest method. Each time is the median of the repeats.
#
#   Rscript benchmarks/r_front.R [repeats] [large rows] [network steps]

library(pycqr)

given <- as.integer(commandArgs(TRUE)[1:3])
repeats <- if (is.na(given[1])) 5 else given[1]
large <- if (is.na(given[2])) 200000 else given[2]
control <- if (is.na(given[3])) cqr_control() else cqr_control(steps = given[3])
tau <- c(0.1, 0.5, 0.9)

invisible(cqr_data("engel")) # starts Python
python <- reticulate::import("pycqr")
peer <- reticulate::import_from_path("r_front_peer", "benchmarks", convert = FALSE)

draw <- function(rows, columns, shift = 0) {
  frame <- as.data.frame(matrix(rnorm(rows * columns, shift), rows))
  frame$y <- rowSums(frame) / sqrt(columns) + (1 + abs(frame$V1)) * rnorm(rows)
  frame
}

timed <- function(code) {
  cpu <- system.time({
    start <- Sys.time()
    force(code)
    wall <- as.numeric(Sys.time() - start, units = "secs")
  })
  list(wall = wall, cpu = sum(cpu[1:2]), quantiles = code)
}

# The two take turns, so that a busy spell slows both.
race <- function(task, rows, ours, theirs) {
  runs <- replicate(repeats, list(ours(), theirs()), simplify = FALSE)
  typical <- function(side, clock) median(vapply(runs, function(run) run[[side]][[clock]], 0))
  data.frame(
    task, rows = as.integer(rows), ours = typical(1, "wall"), theirs = typical(2, "wall"),
    ratio = typical(1, "wall") / typical(2, "wall"),
    cpu_ratio = typical(1, "cpu") / typical(2, "cpu"),
    difference = max(abs(runs[[1]][[1]]$quantiles - runs[[1]][[2]]$quantiles))
  )
}

against_python <- function(method, rows) {
  source <- draw(rows, 5)
  target <- draw(rows, 5, shift = 0.2)
  aim <- if (method == "net") target
  frames <- lapply(list(source, target), function(x) peer$as_frame(lapply(x, as.array)))
  race(
    paste(method, "from R against Python"), rows,
    function() {
      timed(predict(
        cqr(y ~ ., tau, source, target = aim, method = method, seed = 0, control = control), target
      ))
    },
    function() {
      reticulate::py_to_r(peer$run(
        "y ~ .", frames[[1]], frames[[2]], tau = tau, method = method,
        control = do.call(python$Control, control)
      ))
    }
  )
}

against_quantreg <- function(rows, columns) {
  source <- draw(rows, columns)
  race(
    paste("linear against rq's pfn,", columns, "columns"), rows,
    function() timed(coef(cqr(y ~ ., 0.5, source, method = "linear"))),
    function() timed(coef(suppressWarnings(quantreg::rq(y ~ ., 0.5, source, method = "pfn"))))
  )
}

set.seed(1)
# Loading torch and quantreg is not part of any fit.
invisible(suppressWarnings(cqr(y ~ ., data = draw(100, 2), control = cqr_control(steps = 5))))
invisible(loadNamespace("quantreg"))
results <- rbind(
  against_python("net", 2000), against_python("net", large),
  against_python("linear", 2000), against_python("linear", large),
  against_quantreg(large, 20)
)
options(width = 120)
print(results, digits = 3, row.names = FALSE)
