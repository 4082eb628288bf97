# The method through which ggeffects predicts. Several levels become its `response.level`.

#' @exportS3Method ggeffects::get_predictions
get_predictions.cqr <- function(model, data_grid, ci_level = 0.95, # nolint: object_name_linter.
                                interval = "confidence", vcov = NULL, tau = NULL, se = NULL, ...) {
  if (!is.null(vcov)) abort("`vcov` is not supported. Choose a linear fit's errors with `se`.")
  frame <- pack_later(model$spec, data_grid, "newdata")
  found <- member(model, "predict", newdata = frame, tau = tau)
  rows <- data_grid[rep(seq_len(nrow(data_grid)), length(found$tau)), , drop = FALSE]
  rows$predicted <- as.vector(found$values)
  rows[c("conf.low", "conf.high")] <- NA_real_
  if (length(found$tau) > 1) {
    rows$response.level <- rep(tau_labels(found$tau), each = nrow(data_grid))
  }
  if (is.null(ci_level) || is.na(ci_level)) {
    return(rows)
  }
  if (interval == "prediction") {
    rows[c("conf.low", "conf.high")] <-
      member(model, "predict_interval", newdata = frame, level = ci_level)
    return(structure(rows, prediction.interval = TRUE))
  }
  options <- list(...)[among(...names(), unlist(error_options))]
  se <- do.call(errors_for, c(list(model, se %||% partner_errors(model)), options))
  band <- ask(model, "confidence_band", newdata = frame, tau = tau, level = ci_level, se = se)
  rows[c("std.error", "conf.low", "conf.high")] <-
    lapply(band[c("errors", "lower", "upper")], as.vector)
  rows
}

# ggaverage() drops any argument whose text includes "NULL", as that of a list's empty part does.
#' @export
as.character.cqr <- function(x, ...) {
  model_text(x)
}
