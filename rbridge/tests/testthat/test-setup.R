# A stand-in for Python, which records its arguments and can make an environment of itself.
local_recording_python <- function(env = parent.frame()) {
  testthat::skip_on_os("windows")
  folder <- withr::local_tempdir(.local_envir = env)
  withr::local_envvar(R_USER_DATA_DIR = folder, .local_envir = env)
  paths <- list(python = file.path(folder, "python3"), log = file.path(folder, "log"))
  writeLines(con = paths$python, c(
    "#!/bin/sh", paste('echo "$*" >>', shQuote(paths$log)),
    'if [ "$2" = venv ]; then mkdir -p "$4/bin" && cp "$0" "$4/bin/python"; fi',
    'case "$*" in *whl/cpu) [ -z "$UNREACHABLE" ];; esac'
  ))
  Sys.chmod(paths$python, "755")
  paths
}

test_that("the Python side is installed from a clone or a git URL, never by name", {
  refused(install_pycqr("pycqr"), "clone of pycqr, or its git URL")
  expect_equal(pip_requirement("git@example.org:a/b.git"), "git+ssh://git@example.org/a/b.git")
  origin <- list(RemoteType = "xgit", RemoteUrl = "https://example.org/b.git", RemoteSha = "f00")
  expect_equal(pip_requirement(installed_from(origin)), "git+https://example.org/b.git@f00")
})

test_that("an installation says its size, uses the given Python and replaces the old code", {
  paths <- local_recording_python()
  from <- "https://example.org/b.git"
  expect_message(install_pycqr(from, "torch==2.13.0", paths$python), "0.3 GB")
  calls <- readLines(paths$log)
  expect_match(calls[2], "^-m venv")
  expect_match(calls[3], "install torch==2.13.0 .*whl/cpu$")
  expect_equal(calls[4], paste0("-m pip install --force-reinstall --no-deps git+", from))
  expect_equal(readLines(build_record()), this_build())
  expect_match(download_notice("here", "gpu", "Linux"), "5 GB")
  refused(install_pycqr(from, python = tempfile()), "3.11 or later")
})

test_that("where the small build of torch cannot be had, the installation says so and goes on", {
  paths <- local_recording_python()
  withr::local_envvar(UNREACHABLE = "1")
  said <- capture_messages(install_pycqr("https://example.org/b.git", python = paths$python))
  expect_match(said[2], "small build of torch could not be had")
  expect_equal(readLines(build_record()), this_build())
})

test_that("no environment rests on a Python in reticulate's cache", {
  paths <- local_recording_python()
  withr::local_envvar(R_USER_CACHE_DIR = withr::local_tempdir())
  cached <- file.path(tools::R_user_dir("reticulate", "cache"), "uv", "python")
  make_environment(python_home(), paths$python)
  expect_true(is_lasting(python_home()))
  writeLines(paste("home =", dirname(cached)), file.path(python_home(), "pyvenv.cfg"))
  expect_false(is_lasting(python_home()))
  local_mocked_bindings(virtualenv_starter = function(...) list(path = c(cached, paths$python)),
                        .package = "reticulate")
  expect_equal(lasting_python(), paths$python)
})

test_that("the two sides must be one build", {
  local_recording_python()
  ours <- list(Version = "1.0", RemoteSha = strrep("a", 40), Built = "today")
  python <- list(version = "1.0", bridge = bridge_revision, prefix = python_home())
  differs <- function(python, pattern) {
    expect_error(require_same_build(python, ours), pattern, class = "pycqr_setup_error")
  }
  expect_no_error(require_same_build(c(python, commit = ours$RemoteSha), ours))
  differs(c(python, commit = strrep("b", 40)), "its commit is b")
  differs("1.0", "bridge revision")
  differs("0.9", "version")
  dir.create(python_home(), recursive = TRUE)
  writeLines("yesterday", build_record())
  differs(python, "its build is yesterday")
})

test_that("without the Python side, a call fails with the cure and does not start Python", {
  skip_if_not_installed("callr")
  ask_without <- function() {
    error <- tryCatch(pycqr::cqr_data("engel"), error = identity)
    list(error, pycqr::pycqr_available(), reticulate::py_available())
  }
  unset <- c(RETICULATE_PYTHON = tempfile(), PYTHON_SESSION_INITIALIZED = NA)
  found <- callr::r(ask_without, env = c(callr::rcmd_safe_env(), unset))
  expect_s3_class(found[[1]], "pycqr_setup_error")
  expect_match(conditionMessage(found[[1]]), "install_pycqr(from)", fixed = TRUE)
  expect_equal(found[-1], list(FALSE, FALSE))
})
