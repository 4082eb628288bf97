# A design from the survey package: its rows, their weights, and the parts of its variance.

is_design <- function(x) {
  inherits(x, c("survey.design", "svyrep.design"))
}

read_design <- function(x, role) {
  if (!is_design(x)) {
    return(list(data = x))
  }
  require_known_design(x, role)
  is_replicated <- inherits(x, "svyrep.design")
  weights <- as.double(if (is_replicated) unlist(x$pweights) else 1 / x$prob)
  parts <- if (is_replicated) {
    list(replicates = pack_replicates(x))
  } else {
    list(stages = pack_stages(x), lonely = lonely_rule(),
         calibrations = unname(lapply(x$postStrata, pack_calibration, role)))
  }
  list(
    data = x$variables, weights = weights, parts = c(list(weights = array(weights)), parts),
    reserved = c(names(x$cluster), names(x$allprob), colnames(x$fpc$popsize))
  )
}

require_known_design <- function(x, role) {
  is_known <- inherits(x, c("survey.design2", "svyrep.design")) && is.data.frame(x$variables)
  if (!is_known || isTRUE(x[["pps"]])) {
    abort(
      "`", role, "` is a survey design of class ", class(x)[1], if (is_known) ", with `pps`",
      ", which is not supported. Give one from svydesign() without `pps`, or from svrepdesign(), ",
      "with its data in memory."
    )
  }
  loadNamespace("survey")
}

pack_stages <- function(x) {
  count <- if (isTRUE(getOption("survey.ultimate.cluster"))) 1 else ncol(x$cluster)
  lapply(seq_len(count), function(k) {
    list(
      units = pack_column(x$cluster[[k]], "cluster"),
      strata = pack_column(x$strata[[k]], "strata"),
      population = if (!is.null(x$fpc$popsize)) array(as.double(x$fpc$popsize[, k])),
      sampled = array(as.double(x$fpc$sampsize[, k]))
    )
  })
}

lonely_rule <- function() {
  rule <- getOption("survey.lonely.psu", "fail")
  if (rule == "remove") "certainty" else rule
}

pack_replicates <- function(x) {
  weights <- as.matrix(stats::weights(x, "analysis"))
  list(
    weights = array(as.double(weights), dim(weights)), scales = as.list(x$scale * x$rscales),
    is_centred = !isTRUE(x$mse), df = as.integer(survey::degf(x))
  )
}

pack_calibration <- function(step, role) {
  if (inherits(step, "raking")) {
    margins <- lapply(unclass(step), function(x) pack_calibration(`attr<-`(x, "oldweights", NULL)))
    return(list(margins = unname(margins)))
  }
  if (!inherits(step, "greg_calibration")) {
    before <- attr(step, "oldweights") %||% rep(1, length(step))
    return(list(cells = array(as.integer(as.factor(step))), before = array(as.double(before)),
                weights = array(as.double(attr(step, "weights")))))
  }
  if (step$stage != 0 || !inherits(step$qr, "qr")) {
    abort("`", role, "` was calibrated with `stage` or `sparse`, which is not supported. Leave ",
          "that out, or calibrate its replicates from as.svrepdesign().")
  }
  list(weights = array(as.double(step$w)),
       basis = qr.Q(step$qr)[, seq_len(step$qr$rank), drop = FALSE])
}

# `frame` holds these `rows` of the design. Any that `subset` left as NA is dropped in Python.
with_design <- function(frame, design, rows = seq_along(design$weights)) {
  if (is.null(design$parts)) {
    return(frame)
  }
  positions <- array(as.integer(replace(rows, is.na(rows), 1)))
  list(pycqr_survey = list(frame = frame, positions = positions, design = design$parts))
}

design_weights <- function(design, given, name) {
  if (is.null(design$weights)) {
    return(given)
  }
  if (!is.null(given)) abort("The survey design already gives `", name, "`. Leave that out.")
  list(values = design$weights, column = private_column(name, design$data),
       reserved = design$reserved)
}
