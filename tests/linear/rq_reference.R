# Writes the quantreg results that test_linear.py compares with. Run from the repository's root.
engel <- read.csv("data/engel.csv.gz")
engel$w <- 1 + seq_len(nrow(engel)) %% 7 / 3

cases <- list(
  list(foodexp ~ income, FALSE),
  list(foodexp ~ income, TRUE),
  list(foodexp ~ income + log(income), FALSE)
)
rows <- list()
for (case in cases) {
  frame <- engel
  if (!case[[2]]) frame$w <- 1
  for (tau in c(0.1, 0.5, 0.9)) {
    fit <- quantreg::rq(case[[1]], tau, frame, weights = w)
    errors <- function(kind) summary(fit, se = kind)$coefficients[, 2]
    rows[[length(rows) + 1]] <- data.frame(
      formula = deparse(case[[1]]), weighted = case[[2]], tau = tau, estimate = coef(fit),
      nid = errors("nid"), ker = errors("ker"),
      objective = sum(frame$w * resid(fit) * (tau - (resid(fit) < 0)))
    )
  }
}
write.csv(do.call(rbind, rows), "tests/linear/rq_reference.csv", row.names = FALSE)
