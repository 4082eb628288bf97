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
#'   from one that is downloaded beside it. Those in reticulate's cache are never used, since it
#'   deletes them.
#' @param torch `"cpu"` takes the build of torch without CUDA, from PyTorch's own index on Linux. If
#'   that cannot be reached, a message says so and PyPI's build is taken. `"gpu"` takes PyPI's at
#'   once, which on Linux has up to 5 GB of CUDA.
#' @return The path of the environment's Python, invisibly.
#' @examples
#' \dontrun{
#' install_pycqr("path/to/clone")
#' }
#' @export
install_pycqr <- function(from = NULL, packages = character(), python = NULL,
                          torch = c("cpu", "gpu")) {
  requirement <- pip_requirement(from %||% installed_from(utils::packageDescription("pycqr")))
  torch <- choose_one(torch, c("cpu", "gpu"), "torch")
  if (!is.null(python)) python <- require_python(python)
  home <- python_home()
  message(download_notice(home, torch))
  if (!is.null(python) || !is_lasting(home)) make_environment(home, python %||% lasting_python())
  if (Sys.info()[["sysname"]] == "Linux") install_torch(home, torch, packages)
  # pip would keep the old code of a commit that has the same version.
  pip_install(home, "--force-reinstall", "--no-deps", requirement)
  pip_install(home, requirement, packages)
  writeLines(this_build(), build_record())
  invisible(python_in(home))
}

download_notice <- function(home, torch, system = Sys.info()[["sysname"]]) {
  size <- if (system == "Linux" && torch == "gpu") "up to 5 GB, mostly CUDA." else "about 0.3 GB."
  paste0("Installing into ", home, ".\nA first installation downloads ", size)
}

install_torch <- function(home, torch, packages) {
  if (torch == "gpu") { # an earlier build without CUDA would otherwise satisfy pip
    has_cpu_build <- "import sys, torch; sys.exit(torch.version.cuda is not None)"
    if (python_succeeds(python_in(home), has_cpu_build)) run_pip(home, "uninstall", "-y", "torch")
    return()
  }
  pinned <- c(grep("^torch([^[:alnum:]_-]|$)", packages, value = TRUE), "torch<3")[1]
  if (!run_pip(home, "install", pinned, "--no-deps", "--retries", "1", "--index-url", cpu_index)) {
    message("The small build of torch could not be had from ", cpu_index, ". Taking the one that ",
            "pip finds instead, which can bring up to 5 GB of CUDA. To avoid that, stop now and ",
            "try again where that address can be reached.")
  }
}

cpu_index <- "https://download.pytorch.org/whl/cpu"

require_python <- function(python) {
  found <- if (is.character(python) && length(python) == 1) Sys.which(path.expand(python)) else ""
  if (!python_succeeds(found, "import sys; sys.exit(sys.version_info < (3, 11))")) {
    abort("`python` must be the path or the name of a Python 3.11 or later.")
  }
  if (startsWith(found, python_home())) abort("`python` must be outside ", python_home(), ".")
  if (is_cached(found)) abort("`python` lies in reticulate's cache, which it deletes.")
  unname(found)
}

# reticulate empties its cache after 120 days, which would break an environment made from it.
is_cached <- function(path) {
  cache <- normalizePath(tools::R_user_dir("reticulate", "cache"), "/", FALSE)
  startsWith(normalizePath(path, "/", FALSE), cache)
}

is_lasting <- function(home) {
  settings <- file.path(home, "pyvenv.cfg")
  base <- if (file.exists(settings)) grep("^home = ", readLines(settings), value = TRUE)
  !is.na(python_in(home)) && !any(is_cached(sub("^home = ", "", base)))
}

lasting_python <- function() {
  folder <- file.path(dirname(python_home()), "base")
  downloaded <- function() python_in(utils::head(Sys.glob(file.path(folder, "cpython-*")), 1))
  found <- c(reticulate::virtualenv_starter(">=3.11", all = TRUE)$path, downloaded())
  found <- found[!is.na(found) & !is_cached(found)]
  if (length(found)) {
    return(found[1])
  }
  reticulate::uv_run_tool("uv", c("python", "install", "3.12", "--no-bin", "--install-dir",
                                  shQuote(folder)))
  if (is.na(downloaded())) {
    abort("No Python 3.11 or later was found, and none could be downloaded. Install one, and give ",
          "it as `python`.", class = "pycqr_setup_error")
  }
  downloaded()
}

make_environment <- function(home, python) {
  system2(python, c("-m", "venv", "--clear", shQuote(home)))
}

run_pip <- function(home, ...) {
  python <- python_in(home)
  !is.na(python) && system2(python, c("-m", "pip", shQuote(c(...)))) == 0
}

pip_install <- function(home, ...) {
  if (!run_pip(home, "install", ...)) {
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
