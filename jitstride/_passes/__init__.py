"""Strided passes over ndarrays: plain copies, casts, and loops over several operands."""

from jitstride._passes.casting import cast_into, converted
from jitstride._passes.moving import copy_into, gathered

__all__ = ["cast_into", "converted", "copy_into", "gathered"]
