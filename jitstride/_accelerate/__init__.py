"""`accelerate`: SciPy's own sparse matrices and direct solvers, on our kernels.

A *route* is a function of ours that stands in for one of SciPy's, with SciPy's meaning. A *hook*
takes SciPy's place, and sends each call either down the route or on to SciPy. A route changes
nothing before it is sure to succeed, so a call that it declines is simply made again by SciPy.
"""
