# Suggested packages that must be told about the class, whether they load before pycqr or after.

.onLoad <- function(libname, pkgname) { # nolint: object_name_linter.
  options(marginaleffects_model_classes = union(getOption("marginaleffects_model_classes"), "cqr"))
  if (isNamespaceLoaded("parsnip")) register_engines()
  setHook(packageEvent("parsnip", "onLoad"), register_engines)
}
