# `mkdocs build --strict` writes site/, which needs no network to build or to read.
site_name: pycqr
site_description: Quantile regression under covariate shift
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false

nav:
  - Home: index.md
  - Vignettes:
      - Overview: vignettes/README.md
      - vignettes/getting_started.md
      - vignettes/concrete.md
      - vignettes/centiles.md
      - vignettes/weather.md
      - vignettes/medical_spending.md
      - vignettes/wage_gap.md
      - vignettes/trial_to_population.md
      - vignettes/small_areas.md
      - vignettes/deployed_model.md
      - vignettes/prognosis.md
      - vignettes/from_rq.md
      - vignettes/paper.md
  - Using pycqr:
      - choosing.md
      - data.md
      - results.md
      - populations.md
      - statistics.md
      - sites.md
      - surveys.md
      - censoring.md
      - warnings.md
      - saving.md
      - from-rq.md
      - r.md
      - scikit-learn.md
      - reference.md
  - Background:
      - method.md
      - benchmarks.md
      - architecture.md

hooks:
  - docs/hooks.py
exclude_docs: |
  /hooks.py
  __pycache__/
extra_css:
  - tables.css
watch:
  - pycqr
  - vignettes

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            show_bases: false
            show_root_heading: true
            show_source: false
