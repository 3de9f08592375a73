site_name: jitstride
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Overview: index.md
  - Views and copies: views.md
  - Computing with tensors: computing.md
  - Sparse tensors: sparse.md
  - Direct solves: direct.md
  - Iterative solvers: solvers.md
  - Eigenvalues and more: spectral.md
  - SciPy's programs, unchanged: accelerating.md
  - Files and the command line: files.md
  - Threads and compiled code: threads.md
  - Clusters: clusters.md
  - Coming from other libraries: migrating.md
  - Upgrading: upgrading.md
  - Performance: performance.md
  - API reference: api.md
  - Architecture: architecture.md
exclude_docs: make_api.py
