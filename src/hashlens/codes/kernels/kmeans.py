"""The assignment and update steps of k-means on bits.

words     uint32[rows, words]         the codes
blocks    uint32[blocks, words, 32]   the centroids, transposed in blocks of 32
tags      uint32[blocks * 32]         each centroid's index, or FULL_TAG if it takes no more rows
keys      int64[rows]                 distance << CENTROID_INDEX_BITS | centroid index
"""

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_kernel
from hashlens.codes.kernels.word_operations import CENTROID_INDEX_BITS, accumulate_bits, find_nearest_centroid

FULL_TAG = 0x7FFF_0000
INDEX_MASK = (1 << CENTROID_INDEX_BITS) - 1

type Words = NDArray[np.uint32]
type Indices = NDArray[np.int64]


@compile_kernel
def assign_nearest(words: Words, blocks: Words, tags: Words, keys: Indices) -> None:
    for row in range(len(words)):
        keys[row] = find_nearest_centroid(words, row * words.shape[1], words.shape[1], blocks, tags, len(blocks))


@compile_kernel
def assign_with_capacity(
    words: Words, blocks: Words, tags: Words, keys: Indices, row_order: Indices, capacities: Indices
) -> None:
    for row in row_order:
        if not capacities[keys[row] & INDEX_MASK]:
            keys[row] = find_nearest_centroid(words, row * words.shape[1], words.shape[1], blocks, tags, len(blocks))
        centroid = keys[row] & INDEX_MASK
        capacities[centroid] -= 1
        if not capacities[centroid]:
            tags[centroid] = FULL_TAG


@compile_kernel
def count_set_bits(words: Words, assignments: Indices, bit_counts: NDArray[np.int32]) -> None:
    for row in range(len(words)):
        for word in range(words.shape[1]):
            accumulate_bits(bit_counts, assignments[row] * bit_counts.shape[1] + 32 * word, words[row, word])
