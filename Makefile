# `make demo` needs only Python 3.11 or later. `make test` also needs a conda-style installer.

PYTHON ?= python3
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
VENV := .venv
ENV := $(CURDIR)/.env
# The release that the tests are run with. The package itself accepts a range.
TORCH := torch==2.13.0
IN_ENV = "$(CONDA)" run $(if $(filter conda,$(notdir $(CONDA))),--no-capture-output) -p "$(ENV)"

.PHONY: demo test test-lowest test-python docs lint-python check-all check-python check-r check-rest

demo: $(VENV)/.package
	$(VENV)/bin/python -m pycqr.demo

test: .env/.ready test-lowest
	$(IN_ENV) $(MAKE) check-all

# pandas 2.2.2 cannot build the one test's index from dateutil's current time zones.
test-lowest .env-lowest/.ready: ENV := $(CURDIR)/.env-lowest
test-lowest: .env-lowest/.ready
	OMP_NUM_THREADS=1 $(IN_ENV) pytest -n 2 -m "not r" -k "not dateutil" tests/design tests/inputs \
	tests/storage tests/questions/test_bands.py tests/test_isolation.py tests/test_scikit.py

test-python: $(VENV)/.tests
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" $(MAKE) lint-python
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest -n 2 -m "not r"

docs: $(VENV)/.docs
	$(VENV)/bin/mkdocs build --strict

$(VENV)/.package: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "pycqr needs Python 3.11 or later: make PYTHON=/path/to/it")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet $(TORCH) --editable .
	touch $@

$(VENV)/.tests: $(VENV)/.package
	$(VENV)/bin/python -m pip install --quiet --editable ".[test]"
	touch $@

$(VENV)/.docs: $(VENV)/.package
	$(VENV)/bin/python -m pip install --quiet --editable ".[docs]"
	touch $@

.env/.ready: environment.yml
.env-lowest/.ready: environment-lowest.yml
.env/.ready .env-lowest/.ready: pyproject.toml
	@test -n "$(CONDA)" || { echo "make test needs micromamba, mamba or conda, to install R. See \
	https://mamba.readthedocs.io for micromamba, or run make test-python, which needs no R."; exit 1; }
	rm -rf "$(ENV)"
	"$(CONDA)" env create --yes --quiet --prefix "$(ENV)" --file $(filter %.yml,$^)
	$(IN_ENV) python -m pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

# The rest run inside an environment that is already set up.

lint-python:
	ruff check .
	ruff format --check .
	mypy

check-all:
	R CMD INSTALL rbridge
	$(MAKE) -j 2 check-python check-rest

check-rest:
	$(MAKE) -j 1 lint-python check-r
	mkdocs build --strict

check-python:
	OMP_NUM_THREADS=1 pytest -n 2

# Runs lintr, the examples and the testthat tests. The profile keeps the check off the network.
check-r:
	Rscript -e 'found <- lintr::lint_dir(".", exclusions = list("build", "site", ".env-lowest")); print(found); quit(status = length(found) > 0)'
	rm -rf build/r && mkdir -p build/r
	cd build/r && R CMD build ../../rbridge
	cd build/r && R_PROFILE_USER="$(CURDIR)/rbridge/offline.Rprofile" \
	R CMD check --as-cran --no-manual --ignore-vignettes pycqr_*.tar.gz
	tail -n 8 build/r/pycqr.Rcheck/tests/testthat.Rout
	! grep WARNING build/r/pycqr.Rcheck/00check.log
	grep -q "SKIP 0 " build/r/pycqr.Rcheck/tests/testthat.Rout
