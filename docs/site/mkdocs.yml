site_name: fastchunk
docs_dir: ..
site_dir: ../../build/site
exclude_docs: site/
use_directory_urls: false
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, toc.integrate]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, { toc: { permalink: true } }]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../../src]
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Using it: [xarray.md, zarr.md, hdf5.md, reducing.md, converting.md, loading.md, writing.md, decoding.md]
  - Looking up: [reference.md, performance.md, limits.md]
  - Working on it: [architecture.md, contributing.md]
