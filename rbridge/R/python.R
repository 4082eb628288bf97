# Find and start the Python side.

#' Whether the Python side can be used
#'
#' It starts Python if that has pycqr, and never downloads anything.
#'
#' @return `TRUE` or `FALSE`.
#' @examples
#' pycqr_available()
#' @export
pycqr_available <- function() {
  tryCatch(
    is.function(getOption("pycqr.host") %||% connect()),
    pycqr_setup_error = function(error) FALSE
  )
}

connect <- function() {
  if (is.null(session$invoke)) {
    if (grepl(paste0("PID=", Sys.getpid(), ":NAME=rpy2"), Sys.getenv("R_SESSION_INITIALIZED"))) {
      abort("Inside rpy2, call pycqr.r.connect() from Python first.", class = "pycqr_setup_error")
    }
    if (!reticulate::py_available()) choose_python()
    entry <- tryCatch(
      import_entry(),
      error = function(error) missing_python(sub("\n.*", "", conditionMessage(error)))
    )
    require_same_build(entry$invoke("start", list(), list())$value)
    session$invoke <- entry$invoke
  }
  session$invoke
}

# A folder called pycqr in the working directory, such as a clone, would hide an editable install.
import_entry <- function() {
  suppressWarnings(reticulate::py_config()) # it takes any pyproject.toml for Poetry's
  here <- setwd(R.home())
  on.exit(setwd(here))
  reticulate::import("pycqr.r.entry")
}

# Python can start only once, so look before starting it: then an installation needs no restart.
choose_python <- function() {
  if (any(grepl("pycqr", reticulate::py_require()$packages, fixed = TRUE))) {
    return(invisible())
  }
  asked <- requested_python()
  others <- c(
    own_python(), Sys.getenv("RETICULATE_PYTHON_FALLBACK"),
    python_in(file.path(reticulate::virtualenv_root(), "r-reticulate")),
    Sys.which(c("python3", "python"))
  )
  chosen <- Find(has_pycqr, unique(c(asked$python, if (!isTRUE(asked$is_required)) others)))
  if (is.null(chosen)) {
    missing_python(if (is.null(asked)) "no Python has it" else paste(asked$python, "lacks it"))
  }
  if (!identical(chosen, asked$python)) reticulate::use_python(chosen, required = !is.null(asked))
}

# The Python that the user or the project has chosen, if any.
requested_python <- function() {
  if (nzchar(named <- Sys.getenv("RETICULATE_PYTHON")) && !dir.exists(named)) {
    return(list(python = path.expand(named), is_required = TRUE))
  }
  # With no choice made, reticulate would try every Python, for seconds each, or download one.
  # A fallback that does not exist stops it before that.
  old <- Sys.getenv("RETICULATE_PYTHON_FALLBACK", NA)
  on.exit(
    if (is.na(old)) Sys.unsetenv("RETICULATE_PYTHON_FALLBACK") else
      Sys.setenv(RETICULATE_PYTHON_FALLBACK = old)
  )
  Sys.setenv(RETICULATE_PYTHON_FALLBACK = tempfile())
  config <- tryCatch(suppressWarnings(reticulate::py_discover_config()), error = function(e) NULL)
  if (!is.null(config)) {
    is_required <- isTRUE(grepl("PYTHON|^use_python\\(\\)|current process", config$forced))
    list(python = config$python, is_required = is_required)
  }
}

has_pycqr <- function(python) {
  python_succeeds(python, "import importlib.util as u, sys; sys.exit(not u.find_spec('pycqr'))")
}

# -P, which Python has had since 3.11, keeps the working directory off the path.
python_succeeds <- function(python, code) {
  !is.na(python) && nzchar(python) &&
    suppressWarnings(system2(python, c("-P", "-c", shQuote(code)), FALSE, FALSE)) == 0
}

# The conda environment that R itself is in, and the one that install_pycqr() made.
own_python <- function() {
  prefix <- dirname(dirname(R.home()))
  c(if (dir.exists(file.path(prefix, "conda-meta"))) python_in(prefix), python_in(python_home()))
}

python_home <- function() {
  file.path(tools::R_user_dir("pycqr"), "python")
}

python_in <- function(prefix) {
  places <- file.path(prefix, c("bin/python", "Scripts/python.exe", "python.exe"))
  places[file.exists(places)][1]
}

missing_python <- function(reason) {
  abort(
    "The Python side of pycqr cannot be used: ", reason, ".\n",
    "Run pycqr::install_pycqr(from), where `from` is a clone of pycqr or its git URL, or set ",
    "RETICULATE_PYTHON to a Python that has it. If Python has already started, restart R.",
    class = "pycqr_setup_error"
  )
}
