# Everything that `make test` needs, for Python and for R. pycqr itself comes from the clone.
name: pycqr
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - setuptools>=77
  # The package
  - formulaic>=1.2,<2
  - joblib>=1.4
  - matplotlib-base>=3.8.4
  - numpy>=2
  - pandas>=2.2.2
  - pytorch-cpu>=2.4.1,<3
  - scikit-learn>=1.6
  - scipy>=1.13
  - statsmodels>=0.14.6
  - threadpoolctl>=3.5
  - tqdm>=4.66
  # Tests
  - dask-core
  - distributed
  - hypothesis
  - mypy
  - polars
  - pyarrow
  - pytest
  - pytest-xdist
  - ruff
  # The manual and the vignettes
  - ipykernel
  - jupytext
  - mkdocs
  - mkdocstrings-python
  - nbclient
  - pandoc
  - qpdf  # R CMD check wants it beside built vignettes
  - r-ggplot2
  - r-knitr
  - r-rmarkdown
  # R. Without libopenblas, rpy2 cannot load its compiled interface.
  - libopenblas
  - r-base=4.5
  - r-broom
  - r-callr
  - r-data.table
  - r-emmeans
  - r-future
  - r-generics
  - r-ggeffects
  - r-haven
  - r-insight
  - r-laeken
  - r-lintr
  - r-lme4
  - r-marginaleffects
  - r-mass
  - r-mice
  - r-modelsummary
  - r-parsnip
  - r-performance
  - r-quantreg
  - r-reticulate>=1.45
  - r-roxygen2
  - r-rsample
  - r-survey
  - r-survival
  - r-testthat>=3.2
  - r-tibble
  - r-withr
  - r-workflows
  - rpy2>=3.6


  # Not on conda-forge
  - pip:
      - quantile-forest
