# `make docs` builds this. The site has the repository's layout: hooks.py adds its files.
site_name: pystream
site_description: Brook kernels on NumPy data, on GPUs and CPUs
docs_dir: theme
site_dir: ../../build/site
hooks: [hooks.py]

theme:
  name: material
  font: false
  icon: { logo: material/waves }
  favicon: waves.svg
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: { icon: material/weather-night, name: Go dark }
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: { icon: material/weather-sunny, name: Go light }
extra_css: [style.css]
extra:
  polyfills: [iframe-worker.js]

plugins:
  - offline
  - search:
      separator: '[\s\-,:!=\[\]()<>"`/@%]+|\.(?!\d)'

markdown_extensions:
  - attr_list
  - md_in_html
  - tables
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Home: README.md
  - Start:
      - docs/tutorial.md
      - Gallery:
          - Overview: docs/gallery/README.md
          - docs/gallery/fluid.py
          - docs/gallery/particles.py
          - docs/gallery/path_tracer.py
          - docs/gallery/painting.py
          - docs/gallery/fit.py
      - Notebooks: notebooks
      - docs/jupyter.md
  - Guide:
      - docs/kernels.md
      - docs/language.md
      - docs/streams.md
      - docs/arithmetic.md
      - docs/library.md
      - docs/gradients.md
      - docs/pytorch.md
      - docs/fusion.md
      - docs/large-data.md
      - docs/interop.md
      - docs/devices.md
      - docs/tuning.md
  - Reference:
      - docs/api.md
      - docs/performance.md
      - docs/limits.md
      - docs/command-line.md
      - docs/porting.md
      - docs/architecture.md
      - CHANGELOG.md
not_in_nav: |
  *
  !/docs/*.md
  !/docs/gallery/*.py
