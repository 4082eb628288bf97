#' Install the Python side
#'
#' Makes a private Python environment under `tools::R_user_dir("pycqr")` and installs pycqr into
#' it. It first says how much it may download. Run it again after each update of this package: it
#' replaces pycqr and keeps the rest.
#'
#' The packages called pycqr on PyPI and CRAN, if any, are not this one, so a bare name is refused.
#'
#' @param from The folder of a clone, or a git URL. By default, the place that 'remotes'
#'   installed this package from, at the same commit.
#' @param packages More requirements for pip, such as `"torch==2.13.0"`.
#' @param python A Python 3.11 or later, from which the environment is made afresh. By default an
#'   existing environment is kept, and a new one is made from any such Python on the computer, or
#'   from one that reticulate downloads.
#' @param torch `"cpu"` takes torch from PyTorch's own index of builds without CUDA.
#' @return The path of the environment's Python, invisibly.
#' @examples
#' \dontrun{
#' install_pycqr("path/to/clone", torch = "cpu")
#' }
#' @export
install_pycqr <- function(from = NULL, packages = character(), python = NULL,
                          torch = c("default", "cpu")) {
  requirement <- pip_requirement(from %||% installed_from(utils::packageDescription("pycqr")))
  torch <- choose_one(torch, c("default", "cpu"), "torch")
  if (!is.null(python)) python <- require_python(python)
  home <- python_home()
  message(download_notice(home, torch))
  if (!is.null(python) || is.na(python_in(home))) make_environment(home, python)
  if (torch == "cpu") {
    pinned <- c(grep("^torch([^[:alnum:]_-]|$)", packages, value = TRUE), "torch<3")[1]
    pip_install(home, pinned, "--no-deps", "--index-url", "https://download.pytorch.org/whl/cpu")
  }
  # pip would keep the old code of a commit that has the same version.
  pip_install(home, "--force-reinstall", "--no-deps", requirement)
  pip_install(home, requirement, packages)
  writeLines(this_build(), build_record())
  invisible(python_in(home))
}

download_notice <- function(home, torch, system = Sys.info()[["sysname"]]) {
  size <- if (system == "Linux" && torch == "default") {
    paste(
      "up to 5 GB, nearly all of it CUDA for torch. Without a GPU, stop now and run",
      'install_pycqr(torch = "cpu"), which needs about 0.3 GB.'
    )
  } else {
    "about 0.3 GB."
  }
  paste0("Installing into ", home, ".\nA first installation downloads ", size)
}

require_python <- function(python) {
  found <- if (is.character(python) && length(python) == 1) Sys.which(path.expand(python)) else ""
  if (!python_succeeds(found, "import sys; sys.exit(sys.version_info < (3, 11))")) {
    abort("`python` must be the path or the name of a Python 3.11 or later.")
  }
  if (startsWith(found, python_home())) abort("`python` must be outside ", python_home(), ".")
  unname(found)
}

make_environment <- function(home, python) {
  python <- python %||% reticulate::virtualenv_starter(">=3.11")
  if (is.null(python)) {
    reticulate::uv_run_tool("virtualenv", shQuote(home), python_version = "3.12")
  } else {
    system2(python, c("-m", "venv", "--clear", shQuote(home)))
  }
}

pip_install <- function(home, ...) {
  python <- python_in(home)
  if (is.na(python) || system2(python, c("-m", "pip", "install", shQuote(c(...)))) != 0) {
    abort(
      "The installation failed; the lines above say why. To start afresh, delete ", home, ".",
      class = "pycqr_setup_error"
    )
  }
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
