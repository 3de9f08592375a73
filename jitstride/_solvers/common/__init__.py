"""What all solvers share: checks of input, preconditioners, tuning and progress."""
