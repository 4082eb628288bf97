# What each kind of object in saved/ is asked. A fit that kept its rows answers the rest anew.
saved_questions <- list(
  linear = function(fit, new) list(predict(fit, new), coef(fit)),
  net = function(fit, new) list(predict(fit, new)),
  without_rows = function(fit, new) {
    list(
      predict(fit, new, interval = "prediction", level = 0.6),
      predict(fit, new, interval = "confidence"), tidy(fit)[c("estimate", "std.error")],
      data.frame(population_quantiles(fit))
    )
  },
  ratio = function(fit, new) list(predict(fit, new), weights(fit)),
  decomposition = function(fit, new) list(tidy(fit)[c("estimate", "std.error")])
)
