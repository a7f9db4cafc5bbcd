site_name: galton
site_dir: build/site
strict: true
use_directory_urls: false
exclude_docs: "*.py"
hooks: [docs/site_pages.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # nothing comes from another host
  palette: { primary: blue grey }
  features: [navigation.sections, toc.integrate, content.code.copy, search.highlight]

plugins:
  - search:
      separator: '[\s\u200b\-_,:!=\[\]()"`/]+|\.(?!\d)' # jieba puts \u200b between Chinese words
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # GitHub's anchors

nav:
  - Home: README.md
  - Start:
      - choosing.md
      - Tutorial: tutorial.md
      - Coming from other tools: coming-from.md
  - Guides:
      - grouped-data.md
      - surveys.md
      - experiments.md
      - Epidemiology: epidemiology.md
      - Pricing: actuaries.md
      - papers.md
      - scikit-learn.md
  - Models:
      - formulas.md
      - outcomes.md
      - mixed-models.md
      - absorbed-effects.md
      - smooths.md
      - constraints.md
      - penalties.md
      - groups.md
  - Results:
      - inference.md
      - effects.md
      - checks.md
      - evaluating.md
      - plots.md
      - deployment.md
      - saved-models.md
  - Data:
      - files.md
      - scale.md
      - devices.md
      - examples.md
  - Look up:
      - reference.md
      - grid.md
      - api.md
      - guarantees.md
      - benchmarks.md
      - architecture.md
      - CHANGELOG.md
  - 中文:
      - 简介: README.zh.md
      - 教程: tutorial.zh.md
