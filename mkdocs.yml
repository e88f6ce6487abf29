site_name: hiergp
site_description: Hierarchical Gaussian processes for related time series
use_directory_urls: false # so that the built site also opens from a folder
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site
extra_css: [style.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_unknown_params: false }
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            filters: ["!^_"]
markdown_extensions: [tables]
validation:
  anchors: warn
nav:
  - index.md
  - Tutorials: [cohorts.md, ecology.md]
  - Models: [api.md, trajectories.md, questions.md, gpedm.md, fishery.md, smap.md, regression.md]
  - Use: [commands.md, files.md, saved-fits.md, simulators.md, parallel.md]
  - API reference:
      - reference/trajectories.md
      - reference/gpedm.md
      - reference/smap.md
      - reference/regression.md
      - reference/building-blocks.md
      - reference/tools.md
  - About: [benchmarks.md, architecture.md]
