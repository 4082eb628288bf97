# Rscript censored_peers.R FOLDER: quantiles for test.csv from train.csv, by crq and by survreg.
suppressPackageStartupMessages({
  library(quantreg)
  library(survival)
})
setwd(commandArgs(TRUE))
train <- read.csv("train.csv")
test <- read.csv("test.csv")
taus <- c(0.1, 0.25, 0.5)
for (law in c("weibull", "lognormal", "loglogistic")) {
  fit <- survreg(Surv(time, event) ~ ., train, dist = law)
  write.csv(predict(fit, test, "quantile", p = taus), paste0(law, ".csv"), row.names = FALSE)
}
fit <- crq(Surv(log(time), event) ~ ., data = train, method = "Portnoy")
quantiles <- exp(cbind(1, as.matrix(test)) %*% coef(fit, taus))
write.csv(quantiles, "crq.csv", row.names = FALSE)
