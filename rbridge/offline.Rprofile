# For R_PROFILE_USER: R CMD check --as-cran then consults an empty repository, not the network.
local({
  folder <- file.path(tempdir(), "repository")
  dir.create(file.path(folder, "src", "contrib"), recursive = TRUE)
  file.create(file.path(folder, "src", "contrib", "PACKAGES"))
  url <- paste0("file://", folder)
  options(repos = c(CRAN = url, BioCsoft = url, BioCann = url, BioCexp = url))
  Sys.setenv(
    R_CRAN_WEB = url, R_CRAN_SRC = url,
    `_R_CHECK_CRAN_INCOMING_REMOTE_` = "false", `_R_CHECK_SYSTEM_CLOCK_` = "0"
  )
})
