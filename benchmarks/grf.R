# Usage: Rscript grf.R FOLDER THREADS SEED LEVEL...
# Reads x.csv, y.csv and test.csv in FOLDER, and writes predicted.csv and seconds.csv there.
# The clock runs in here so that starting R and passing files do not count against grf.
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
threads <- as.integer(arguments[2])
seed <- as.integer(arguments[3])
levels <- as.numeric(arguments[-(1:3)])

invisible(loadNamespace("grf")) # so that loading is not timed
read_matrix <- function(name) as.matrix(read.csv(name, header = FALSE, colClasses = "numeric"))
x <- read_matrix("x.csv")
y <- read_matrix("y.csv")[, 1]
test <- read_matrix("test.csv")

seconds <- system.time({
  forest <- grf::quantile_forest(
    x, y,
    num.trees = 500, quantiles = levels, num.threads = threads, seed = seed
  )
  predicted <- predict(forest, test, quantiles = levels, num.threads = threads)$predictions
})

write.table(predicted, "predicted.csv", sep = ",", row.names = FALSE, col.names = FALSE)
cat(seconds[["elapsed"]], seconds[["user.self"]] + seconds[["sys.self"]], file = "seconds.csv")
