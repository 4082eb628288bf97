# qgam for benchmarks/peers.py: Rscript qgam.R FOLDER THREADS SEED LEVEL...
# Each variable with over 12 values gets a smooth of basis size 6, or 15 if it is alone.
arguments <- commandArgs(TRUE)
read <- function(name) {
  utils::read.csv(file.path(arguments[1], paste0(name, ".csv")), header = FALSE)
}
write <- function(values, name) {
  path <- file.path(arguments[1], paste0(name, ".csv"))
  utils::write.table(values, path, sep = ",", row.names = FALSE, col.names = FALSE)
}
peer <- "qgam" # by name, so that lintr does not need it installed
suppressPackageStartupMessages(library(peer, character.only = TRUE))
set.seed(as.integer(arguments[3]))
levels <- as.numeric(arguments[-(1:3)])
x <- read("x")
test <- read("test")
rows <- cbind(x, y = read("y")[[1]])
is_smooth <- vapply(x, function(values) length(unique(values)) > 12, NA)
size <- if (ncol(x) == 1) 15 else 6
terms <- ifelse(is_smooth, sprintf("s(%s, k = %d)", names(x), size), names(x))

seconds <- system.time({
  fits <- mqgam(stats::reformulate(terms, "y"), rows, qu = levels, control = list(progress = FALSE),
                multicore = as.integer(arguments[2]) > 1, ncores = as.integer(arguments[2]))
  predicted <- sapply(levels, function(level) qdo(fits, level, stats::predict, newdata = test))
})
write(predicted, "predicted")
write(c(seconds[["elapsed"]], seconds[["user.self"]] + seconds[["sys.self"]]), "seconds")
errors <- sapply(levels, qgam::qdo, obj = fits, fun = stats::predict, newdata = test, se.fit = TRUE)
write(do.call(cbind, errors["se.fit", ]), "errors")
