# The lowest versions that pyproject.toml declares. `make test` runs the core tests on them too.
name: pycqr-lowest
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - setuptools>=77
  - numpy=2.0.0
  - pytorch-cpu=2.4.1
  - pip:
      - formulaic==1.2.0
      - joblib==1.4.0
      - matplotlib==3.8.4
      - pandas==2.2.2
      - scikit-learn==1.6.0
      - scipy==1.13.0
      - statsmodels==0.14.6
      - threadpoolctl==3.5.0
      - tqdm==4.66.1
      - hypothesis
      - polars
      - pyarrow<22
      - pytest
      - pytest-xdist
