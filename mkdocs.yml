site_name: bayessurv
site_description: Bayesian survival and duration models on PyMC
strict: true
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            members_order: source
            heading_level: 3
nav:
  - index.md
  - translations.md
  - Data:
      - data.md
      - descriptive.md
  - Models:
      - models.md
      - partial.md
      - frailty.md
      - late_entry.md
      - curves.md
      - competing.md
      - cure.md
      - recurrent.md
      - selection.md
      - rare.md
      - counts.md
      - virtual_response.md
      - priors.md
      - families.md
  - Results:
      - fitting.md
      - predictions.md
      - checks.md
      - plots.md
      - many.md
      - saving.md
  - Reference:
      - validation.md
      - unfamiliar.md
      - performance.md
      - combinations.md
      - limits.md
      - api.md
