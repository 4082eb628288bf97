# R's generator, which governs Python's through a seed.

# rq() draws nothing, so a linear fit rewinds the generator: a script then simulates the same data.
choose_seed <- function(seed, rewind = FALSE) {
  state <- random_state()
  if (rewind && !is.null(state)) on.exit(restore_random_state(state))
  seed %||% sample.int(.Machine$integer.max, 1)
}

random_state <- function() {
  get0(".Random.seed", globalenv(), inherits = FALSE)
}

restore_random_state <- function(state) {
  if (!is.null(state)) {
    list2env(list(.Random.seed = state), globalenv())
  } else if (!is.null(random_state())) {
    rm(".Random.seed", envir = globalenv())
  }
}
