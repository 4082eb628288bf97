# The R and Python sides must be one build, which the version alone does not tell.

# Raise this and BRIDGE in pycqr/r/build.py together, whenever a call between the sides changes.
bridge_revision <- 6L

require_same_build <- function(python, description = utils::packageDescription("pycqr")) {
  differs <- function(what, theirs, ours) {
    if (length(theirs) && length(ours) && theirs != ours) {
      missing_python(paste0("its ", what, " is ", theirs, ", and this package's is ", ours))
    }
  }
  if (!is.list(python)) python <- list(version = python, bridge = 1L)
  differs("version", python$version, description$Version)
  differs("bridge revision", python$bridge, bridge_revision)
  differs("commit", python$commit, commit_of(description))
  # A clone has no commit to compare, so install_pycqr() records which R package it served.
  record <- build_record(python$prefix)
  if (is.null(python$commit) && isTRUE(file.exists(record))) {
    differs("build", readLines(record), this_build(description))
  }
}

commit_of <- function(description) {
  if (isTRUE(grepl("^[0-9a-f]{40}$", description$RemoteSha))) description$RemoteSha
}

this_build <- function(description = utils::packageDescription("pycqr")) {
  commit_of(description) %||% description$Built
}

build_record <- function(prefix = python_home()) {
  file.path(prefix, "r-build")
}
