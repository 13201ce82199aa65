"""Normalization, rotation and exact scoring of single vectors."""

import math

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_helper, compile_inline, compile_kernel
from hashlens.codes.kernels.vector_operations import prefetch_line
from hashlens.neighbors.kernels.float_vectors import HADAMARD_SIZE, add_unordered, apply_hadamard, multiply_row

type Floats = NDArray[np.float32]

LINE_HALVES = 32  # float16 values in a cache line
PREFETCH_ROWS = 4


@compile_helper
def normalize_vector(vector: Floats, unit: Floats) -> bool:
    """Write `vector` at length 1 to the start of `unit`. Return False if it is zero or not finite."""
    squared_norm = 0.0
    for index in range(len(vector)):
        squared_norm = add_unordered(squared_norm, float(np.float64(vector[index]) ** 2))
    factor = 1 / math.sqrt(squared_norm)
    for index in range(len(vector)):
        unit[index] = vector[index] * factor
    return 0 < squared_norm < np.inf


@compile_helper
def rotate_vector(
    vector: Floats, permutations: NDArray[np.uint32], signs: Floats, scratch: Floats, rotated: Floats
) -> None:
    """Apply rounds of a permutation, sign flips and a blockwise Hadamard transform: a rotation in O(dim) steps.

    `rotated` and `scratch` have the padded length of a row of `permutations`. `signs` includes the normalization.
    """
    for index in range(len(vector)):
        rotated[index] = vector[index]
    for index in range(len(vector), len(rotated)):
        rotated[index] = 0
    for round_ in range(len(permutations)):
        for index in range(len(rotated)):
            scratch[index] = rotated[permutations[round_, index]] * signs[round_, index]
        for offset in range(0, len(rotated), HADAMARD_SIZE):
            apply_hadamard(scratch, rotated, offset)


@compile_kernel
def rotate_rows(vectors: Floats, permutations: NDArray[np.uint32], signs: Floats, rotated: Floats) -> None:
    scratch = np.empty(rotated.shape[1], np.float32)
    for row in range(len(vectors)):
        rotate_vector(vectors[row], permutations, signs, scratch, rotated[row])


@compile_kernel
def accumulate_rows(vectors: Floats, assignments: NDArray[np.int64], sums: Floats) -> None:
    """Compute `np.add.at(sums, assignments, vectors)`, vectorized."""
    for row in range(len(vectors)):
        vector, total = vectors[row], sums[assignments[row]]
        for index in range(len(vector)):
            total[index] += vector[index]


@compile_inline
def _prefetch_row(halves: NDArray[np.uint16], row: int) -> None:
    for column in range(0, halves.shape[1], LINE_HALVES):
        prefetch_line(halves, row * halves.shape[1] + column)


@compile_helper
def score_rows(halves: NDArray[np.uint16], rows: NDArray[np.int64], count: int, query: Floats, scores: Floats) -> None:
    """Write the cosines of a unit `query` with the first `count` of `rows`. A zero row scores 0."""
    dim = halves.shape[1]
    for index in range(-PREFETCH_ROWS, count):
        if index + PREFETCH_ROWS < count:
            _prefetch_row(halves, rows[index + PREFETCH_ROWS])
        if index >= 0:
            product, squared_norm = multiply_row(halves, rows[index] * dim, query, dim)
            scores[index] = product / np.sqrt(squared_norm + np.float32(1e-30))


@compile_kernel
def score_selected_rows(halves: NDArray[np.uint16], rows: NDArray[np.int64], query: Floats) -> Floats:
    scores = np.empty(len(rows), np.float32)
    score_rows(halves, rows, len(rows), query, scores)
    return scores
