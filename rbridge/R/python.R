# Find, start and install the Python side.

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
    found <- entry$invoke("start", list(), list())$value
    wanted <- getNamespaceVersion("pycqr")
    if (found != wanted) {
      missing_python(paste0("it is version ", found, ", and this package is ", wanted))
    }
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
  if (!nzchar(Sys.getenv("RETICULATE_USE_MANAGED_VENV"))) {
    # Otherwise reticulate would download a Python that cannot have the package.
    Sys.setenv(RETICULATE_USE_MANAGED_VENV = "no")
    on.exit(Sys.unsetenv("RETICULATE_USE_MANAGED_VENV"))
  }
  own <- own_python()
  if (!is.null(own)) {
    reticulate::use_python(own, required = FALSE)
    # Each look takes seconds, and is needed only where reticulate would prefer another.
    if (!has_project_python()) {
      return(invisible())
    }
  }
  config <- tryCatch(
    suppressWarnings(reticulate::py_discover_config("pycqr")),
    error = function(error) missing_python(conditionMessage(error))
  )
  chosen <- if (!is.null(config$required_module_path)) config$python
  if (!isTRUE(grepl("^RETICULATE_PYTHON|^use_python\\(\\)", config$forced))) {
    chosen <- chosen %||% own
  }
  if (is.null(chosen)) {
    missing_python(if (is.null(config)) "no Python was found" else paste(config$python, "lacks it"))
  }
  reticulate::use_python(chosen, required = TRUE)
}

has_project_python <- function() {
  marks <- c("venv", ".venv", "virtualenv", ".virtualenv", "Pipfile", "poetry.lock")
  nzchar(Sys.getenv("VIRTUAL_ENV")) || any(file.exists(marks))
}

# The conda environment that R itself is in, or else the one that install_pycqr() made.
own_python <- function() {
  for (prefix in c(dirname(dirname(R.home())), python_home())) {
    libraries <- file.path(prefix, c("lib/python3*", "Lib"), "site-packages")
    if (length(Sys.glob(file.path(libraries, "pycqr-*.dist-info")))) {
      return(python_in(prefix))
    }
  }
  NULL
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

#' Install the Python side
#'
#' Makes a private Python environment under `tools::R_user_dir("pycqr")` and installs pycqr into
#' it. If the computer has no Python 3.11 or later, reticulate downloads one.
#'
#' The packages called pycqr on PyPI and CRAN, if any, are not this one, so a bare name is refused.
#'
#' @param from The folder of a clone, or a git URL. By default, the place that 'remotes'
#'   installed this package from, at the same commit.
#' @param packages More requirements for pip, such as `"torch==2.13.0"`.
#' @return The path of the environment's Python, invisibly.
#' @examples
#' \dontrun{
#' install_pycqr("path/to/clone")
#' }
#' @export
install_pycqr <- function(from = NULL, packages = character()) {
  requirement <- pip_requirement(from %||% installed_from(utils::packageDescription("pycqr")))
  home <- python_home()
  if (is.na(python_in(home))) {
    starter <- reticulate::virtualenv_starter(">=3.11")
    if (is.null(starter)) {
      reticulate::uv_run_tool("virtualenv", shQuote(home), python_version = "3.12")
    } else {
      system2(starter, c("-m", "venv", shQuote(home)))
    }
  }
  python <- python_in(home)
  pip <- c("-m", "pip", "install", shQuote(c(requirement, packages)))
  if (is.na(python) || system2(python, pip) != 0) {
    abort(
      "The installation failed; the lines above say why. To start afresh, delete ", home, ".",
      class = "pycqr_setup_error"
    )
  }
  invisible(python)
}

installed_from <- function(description) {
  switch(description$RemoteType %||% "",
    local = dirname(description$RemoteUrl),
    xgit = ,
    git2r = paste0(description$RemoteUrl, "@", description$RemoteSha),
    github = with(
      unclass(description),
      sprintf("https://github.com/%s/%s@%s", RemoteUsername, RemoteRepo, RemoteSha)
    )
  )
}

pip_requirement <- function(from) {
  if (is.character(from) && length(from) == 1) {
    if (file.exists(file.path(from, "pyproject.toml"))) {
      return(normalizePath(from))
    }
    from <- sub("^([[:alnum:]_.-]+@[[:alnum:]_.-]+):", "ssh://\\1/", sub("^git\\+", "", from))
    if (grepl("^[a-z]+://", from)) {
      return(paste0("git+", from))
    }
  }
  abort("`from` must be the folder of a clone of pycqr, or its git URL.")
}
