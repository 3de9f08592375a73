"""Row-distributed matrices over MPI. Importing any module here needs mpi4py."""
