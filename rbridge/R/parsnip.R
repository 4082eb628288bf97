#' The parsnip engine
#'
#' Once pycqr is loaded, `parsnip::mlp()` (the network) and `parsnip::linear_reg()` have the engine
#' `"cqr"`, in the mode `"quantile regression"`. Arguments of [cqr()], such as `target`, go to
#' `set_engine()`. This is the function that parsnip calls.
#'
#' A workflow does not preprocess `target`. It must hold the columns that the model is given, so
#' with a recipe, pass the baked target.
#'
#' @inheritParams cqr
#' @param weights Case weights, which become `survey_weights`.
#' @param hidden_units,learn_rate The `width` and the `learning_rate` of [cqr_control()].
#' @param epochs Passes over the rows, in batches of `batch_size`, or else of at most 256.
#' @param penalty,mixture,dropout,activation Refused, as there are no such options.
#' @param ... More arguments of [cqr()].
#' @return A fit, as from [cqr()].
#' @examplesIf pycqr_available() && requireNamespace("parsnip", quietly = TRUE)
#' parsnip::linear_reg() |>
#'   parsnip::set_engine("cqr") |>
#'   parsnip::set_mode("quantile regression", quantile_levels = c(0.25, 0.75)) |>
#'   parsnip::fit(dist ~ speed, cars) |>
#'   predict(data.frame(speed = 15))
#' @export
cqr_engine <- function(formula, data, weights = NULL, tau = 0.5, method = "net",
                       hidden_units = NULL, epochs = NULL, learn_rate = NULL, penalty = NULL,
                       mixture = NULL, dropout = NULL, activation = NULL, control = NULL, ...) {
  absent <- list(penalty = penalty, mixture = mixture, dropout = dropout, activation = activation)
  for (name in names(Filter(length, absent))) abort("The engine \"cqr\" has no `", name, "`.")
  refuse_evaluated_specials(names(data))
  control$width <- hidden_units %||% control$width
  control$learning_rate <- learn_rate %||% control$learning_rate
  if (!is.null(epochs)) {
    control$batch_size <- control$batch_size %||% min(nrow(data), 256)
    control$steps <- epochs * ceiling(nrow(data) / control$batch_size)
  }
  options <- list(formula, tau = tau, data = data, method = method, ...)
  options$control <- if (length(control)) as.list(control)
  if (!is.null(weights)) options$survey_weights <- as.numeric(weights)
  fit <- do.call("cqr", options)
  fit$call <- without_values(fit$call)
  fit
}

engine_arguments <- list(
  linear_reg = c("penalty", "mixture"),
  mlp = c("hidden_units", "epochs", "learn_rate", "penalty", "dropout", "activation")
)

register_engines <- function(...) {
  for (model in names(engine_arguments)) {
    if (!"cqr" %in% parsnip::show_engines(model)$engine) register_engine(model)
  }
}

register_engine <- function(model, mode = "quantile regression") {
  parsnip::set_model_mode(model, mode)
  parsnip::set_model_engine(model, mode, "cqr")
  parsnip::set_dependency(model, "cqr", "pycqr", mode)
  # parsnip would drop, without a word, an argument that is not registered.
  for (name in engine_arguments[[model]]) {
    parsnip::set_model_arg(model, "cqr", name, name, list(pkg = "dials", fun = name), FALSE)
  }
  parsnip::set_fit(model, mode, "cqr", list(
    interface = "formula", protect = c("formula", "data", "weights"),
    func = c(pkg = "pycqr", fun = "cqr_engine"),
    defaults = list(tau = quote(quantile_levels), method = if (model == "mlp") "net" else "linear")
  ))
  # Factors stay whole, so that the target needs no dummies.
  parsnip::set_encoding(model, mode, "cqr", list(
    predictor_indicators = "none", compute_intercept = FALSE, remove_intercept = FALSE,
    allow_sparse_x = FALSE
  ))
  parsnip::set_pred(model, mode, "cqr", "quantile", list(
    pre = NULL, post = parsnip::matrix_to_quantile_pred, func = c(fun = "predict"),
    args = list(object = quote(object$fit), newdata = quote(new_data))
  ))
}
