"""Strided tensors: a layout algebra that needs no buffers, and the Tensor class over it."""
