"""Strided passes over ndarrays: plain copies, casts, and loops over several operands."""

from jitstride._copy.casting import cast_into, converted
from jitstride._copy.moving import copy_into, gathered

__all__ = ["cast_into", "converted", "copy_into", "gathered"]
