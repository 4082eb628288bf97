sites <- transform(rows, site = rep_len(1:20, 200), y = y + 0.3 * rep_len(1:20, 200))

test_that("a design's clusters leave the target's columns alone", {
  aimed <- transform(aim, site = rep_len(13:20, 120), psu = rep(1:6, each = 20), one = 1)
  design <- survey::svydesign(~psu, weights = ~one, data = aimed)
  clusters <- function(fit) attr(summary(fit), "report")$samples$clusters
  for (formula in c(y ~ x + site, y ~ x)) {
    fit <- function(target) {
      linear(formula, data = sites, cluster = site, target = target, weights = "none")
    }
    medians <- function(fit) population_quantiles(fit, by = site > 16)
    plain <- fit(aimed)
    expect_equal(clusters(plain), c(20, 8))
    by_hand <- linear(formula, data = transform(sites, psu = site), cluster = psu, target = aimed,
                      weights = "none")
    for (designed in list(fit(design), retarget(plain, design))) {
      # A design counts its degrees of freedom, where plain clusters have an effective number.
      expect_equal(medians(designed)$estimate, medians(by_hand)$estimate)
      expect_equal(medians(designed)$std_error, medians(by_hand)$std_error, tolerance = 0.002)
      expect_equal(clusters(designed), c(20, 6))
    }
  }
})

test_that("a covariate may have the name that an argument is sent under", {
  dotted <- transform(sites, .cluster = z, .weights = x)
  fit <- linear(y ~ .weights + .cluster, data = dotted, cluster = site + 0, weights = w + 0)
  wanted <- linear(y ~ x + z, data = sites, cluster = site, weights = w)
  expect_equal(vcov(fit), vcov(wanted), ignore_attr = TRUE)
})
