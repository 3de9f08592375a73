"""Passes over strided ndarrays. A *pass* visits each item of its operands once, on all threads.

`copy/`, `map/` and `reduce/` each plan one kind of pass from shapes and strides alone. The modules
beside them choose between such a pass and NumPy, and deal with operands that overlap.
"""

from jitstride._passes.casting import cast_into, converted
from jitstride._passes.moving import copy_into, gathered

__all__ = ["cast_into", "converted", "copy_into", "gathered"]
