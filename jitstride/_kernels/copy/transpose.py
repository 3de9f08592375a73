"""Copy kernels for a source and a target that are contiguous along different axes.

A block, as `walk.py` defines it, is cut into *squares* of `side x side` items of `size` bytes. Each
square is loaded as rows, transposed by shuffles in SIMD registers, and stored as rows. Pixels of a
few channels, which are too narrow for squares, have shuffles of their own.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jitstride._kernels import Array
from jitstride._kernels.copy.walk import (
    ACROSS,
    ACROSS_TO,
    BLOCKS,
    INNER,
    INNER_FROM,
    MAX_EDGE,
    REGISTER_BYTES,
    TRANSPOSED_BLOCK_BYTES,
    block_addresses,
)
from jitstride._kernels.copy.writing import write_cached, write_streamed
from jitstride._kernels.simd.memory import (
    address_of,
    prefetch_address,
)
from jitstride._kernels.simd.scalars import free, get, heap_array, put, stack_array
from jitstride._kernels.simd.shuffles import merge_channels, split_channels, transpose_square
from jitstride._kernels.split import even_share
from jitstride._runtime.atomics import fence
from jitstride._runtime.jit import inline, kernel
from jitstride._runtime.machine import LINE_BYTES

_SOURCE_AHEAD, _TARGET_AHEAD = 256, 1024  # bytes
_STAGE_BYTES = TRANSPOSED_BLOCK_BYTES + 2 * LINE_BYTES * MAX_EDGE


def _block_transposer(size: int, side: int) -> Callable[..., None]:
    @inline
    def transpose_block(plan: Array, target: Any, source: int, following: int) -> None:
        """Transpose one block, and prefetch the block whose source is `following`.

        `target` is `(base, rows, first_row)`: row j goes to the address
        `base + rows[first_row + j]`.
        """
        inner, across = get(plan, INNER), get(plan, ACROSS)
        base, rows, first_row = target
        for i_start in range(0, inner, side):
            i = min(i_start, inner - side)
            next_source, next_i = source, min(i + side, inner - side)
            if next_i == i:
                next_source, next_i = following, 0
            for j_start in range(0, across, side):
                j = min(j_start, across - side)
                if j_start * size % LINE_BYTES == 0:
                    line = next_source + j_start * size + LINE_BYTES - 1
                    for k in range(side):
                        prefetch_address(line + get(plan, INNER_FROM + next_i + k))
                square = source + j * size, plan, INNER_FROM + i
                transpose_square((base + i * size, rows, first_row + j), square, size, side)

    return transpose_block


@functools.cache
def direct_transpose_kernel(size: int, side: int) -> kernel:
    """Return the kernel that stores squares straight to a target which is compact or in cache."""
    transpose_block = _block_transposer(size, side)

    @kernel
    def transpose_directly(
        task: int, tasks: int, plan: Array, target_at: int, source_at: int
    ) -> None:
        first, stop = even_share(task, tasks, get(plan, BLOCKS))
        following = block_addresses(plan, first, target_at, source_at)
        for block in range(first, stop):
            target, source = following
            following = block_addresses(plan, block + 1, target_at, source_at)
            transpose_block(plan, (target, plan, ACROSS_TO), source, following[1])

    return transpose_directly


@functools.cache
def strips_kernel(size: int, side: int) -> kernel:
    """Return the kernel that reads a few long source rows side by side, and writes in order."""

    @kernel
    def copy_strips(task: int, tasks: int, plan: Array, target_at: int, source_at: int) -> None:
        inner, across = get(plan, INNER), get(plan, ACROSS)
        first, stop = even_share(task, tasks, get(plan, BLOCKS))
        for block in range(first, stop):
            target, source = block_addresses(plan, block, target_at, source_at)
            for j_start in range(0, across, side):
                j = min(j_start, across - side)
                later = target + get(plan, ACROSS_TO + j) + _TARGET_AHEAD
                for i_start in range(0, inner, side):
                    i = min(i_start, inner - side)
                    if j_start * size % LINE_BYTES == 0:
                        line = source + j * size + _SOURCE_AHEAD
                        for k in range(side):
                            prefetch_address(line + get(plan, INNER_FROM + i + k))
                    for k in range(0, side * side * size, LINE_BYTES):
                        prefetch_address(later + i * side * size + k)
                    square = source + j * size, plan, INNER_FROM + i
                    transpose_square((target + i * size, plan, ACROSS_TO + j), square, size, side)

    return copy_strips


@functools.cache
def buffered_transpose_kernel(size: int, side: int, streamed: bool) -> kernel:
    """Return the kernel that transposes each block into a buffer, and copies its rows from there.

    Both arrays are then visited in whole rows. Otherwise, strides that are multiples of 4096 bytes
    would evict each cache line before it is used up. If `streamed`, the stores bypass the caches.
    """
    write_row = write_streamed if streamed else write_cached
    transpose_block = _block_transposer(size, side)

    @kernel
    def transpose_through_buffer(
        task: int, tasks: int, plan: Array, target_at: int, source_at: int
    ) -> None:
        inner, across = get(plan, INNER), get(plan, ACROSS)
        memory = heap_array(_STAGE_BYTES, np.uint8)
        stage = address_of(memory)
        rows = stack_array(MAX_EDGE, np.intp)
        # An odd number of cache lines in a row spreads a column over all sets of the cache.
        pitch = ((inner * size + LINE_BYTES - 1) // LINE_BYTES | 1) * LINE_BYTES
        for j in range(across):
            put(rows, j, j * pitch)
        first, stop = even_share(task, tasks, get(plan, BLOCKS))
        following = block_addresses(plan, first, target_at, source_at)
        for block in range(first, stop):
            target, source = following
            following = block_addresses(plan, block + 1, target_at, source_at)
            transpose_block(plan, (stage, rows, 0), source, following[1])
            for j in range(across):
                row = target + get(plan, ACROSS_TO + j)
                later_row = target + get(plan, ACROSS_TO + min(j + 2, across - 1))
                write_row(row, stage + j * pitch, inner * size, later_row)
        fence()
        free(memory)

    return transpose_through_buffer


@functools.cache
def split_kernel(size: int, channels: int) -> kernel:
    """Return the kernel from interleaved pixels (RGBRGB...) to a plane for each channel."""
    width = REGISTER_BYTES // size

    @kernel
    def copy_to_planes(task: int, tasks: int, plan: Array, target_at: int, source_at: int) -> None:
        pixels = get(plan, INNER)
        first, stop = even_share(task, tasks, get(plan, BLOCKS))
        for block in range(first, stop):
            target, source = block_addresses(plan, block, target_at, source_at)
            for start in range(0, pixels, width):
                offset = min(start, pixels - width) * size
                planes = target + offset, plan, ACROSS_TO
                split_channels(planes, source + offset * channels, size, channels, width)

    return copy_to_planes


@functools.cache
def merge_kernel(size: int, channels: int) -> kernel:
    """Return the kernel from a plane for each channel to interleaved pixels."""
    width = REGISTER_BYTES // size

    @kernel
    def copy_from_planes(
        task: int, tasks: int, plan: Array, target_at: int, source_at: int
    ) -> None:
        pixels = get(plan, ACROSS)
        first, stop = even_share(task, tasks, get(plan, BLOCKS))
        for block in range(first, stop):
            target, source = block_addresses(plan, block, target_at, source_at)
            for start in range(0, pixels, width):
                offset = min(start, pixels - width) * size
                planes = source + offset, plan, INNER_FROM
                merge_channels(target + offset * channels, planes, size, channels, width)

    return copy_from_planes
