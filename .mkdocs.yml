site_name: jitstride
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Overview: index.md
  - Views and copies: views.md
  - Sparse tensors: sparse.md
  - Solvers: solvers.md
  - Files and the command line: files.md
  - Threads and compiled code: threads.md
  - Clusters: clusters.md
  - Coming from other libraries: migrating.md
  - Performance: performance.md
  - API reference: api.md
  - Architecture: architecture.md
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: docs
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            inherited_members: true
            show_bases: false
            show_source: false
            show_root_heading: true
            heading_level: 3
            merge_init_into_class: true
            filters: ["!^_"]
