"""Selection of the largest values of a float32 array by counting with SIMD comparisons, without a heap.

Each array has SPARE_COUNT entries after its `count` values: padding, which `pad_values` fills, then scratch space.
"""

from collections.abc import Callable
from typing import cast

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_helper, compile_inline
from hashlens.codes.kernels.word_operations import count_ones, count_trailing_zeros
from hashlens.neighbors.kernels.float_vectors import MASK_SIZE, mask_above, store_lane_maxima

MIN_SCORE = -4.0  # below every cosine and every bound on one
MAX_SCORE = 2.0
MAX_BISECTIONS = 22
SPARE_COUNT = 2 * MASK_SIZE

# Numba compiles a helper once more for each integer literal that reaches it, unless the literal goes through this.
as_int64 = cast(Callable[[int], int], np.int64)


@compile_inline
def pad_values(values: NDArray[np.float32], count: int) -> None:
    for index in range(MASK_SIZE):
        values[np.uint64(count + index)] = -np.inf


@compile_inline
def count_above(values: NDArray[np.float32], count: int, threshold: float) -> int:
    total = 0
    for offset in range(0, count, MASK_SIZE):
        total += count_ones(mask_above(values, offset, threshold))
    return total


@compile_helper
def take_largest(
    values: NDArray[np.float32], count: int, target_count: int, floor: float, indices: NDArray[np.int64]
) -> tuple[int, bool]:
    """Remove the largest values above `floor`: at least `target_count` if there are as many, and about twice at most.

    Their indices go into `indices`. Return their count, and whether any value above `floor` may remain.
    """
    low, high, sample, sample_count = floor, MAX_SCORE, values, count
    if count > 4 * MASK_SIZE and 2 * target_count < MASK_SIZE:  # so few values are mostly in different lanes
        sample, sample_count = values[count + MASK_SIZE :], MASK_SIZE
        store_lane_maxima(values, (count + MASK_SIZE - 1) // MASK_SIZE, sample)
    if floor == MIN_SCORE or count_above(sample, sample_count, floor) > 2 * target_count:
        for _ in range(MAX_BISECTIONS):
            middle = (low + high) / 2
            above_count = count_above(sample, sample_count, middle)
            if above_count < target_count:
                high = middle
            else:
                low = middle
                if above_count <= 2 * target_count:
                    break
    taken_count = 0
    for offset in range(0, count, MASK_SIZE):
        mask = mask_above(values, offset, low)
        while mask:
            index = offset + count_trailing_zeros(mask)
            indices[np.uint64(taken_count)], values[np.uint64(index)] = index, -np.inf
            taken_count += 1
            mask &= mask - 1
    return taken_count, low > floor


@compile_helper
def argsort_descending(values: NDArray[np.float32], count: int, order: NDArray[np.int64]) -> None:
    """A rank sort: quadratic but free of branches, so fastest for a few hundred values."""
    pad_values(values, count)
    for index in range(count):
        order[index] = -1
    for index in range(count):
        rank = count_above(values, count, values[index])
        while order[rank] >= 0:  # a tie
            rank += 1
        order[rank] = index
