"""The distance from each query to every code, for metrics over whole rankings. A search uses `CodeIndex`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.hamming import compute_hamming_distances
from hashlens.codes.query import Codes, Query, unpack_bits, view_as_words

BLOCK_DISTANCES = 2**24


def iterate_distance_rows(query: Query, codes: Codes, n_bits: int) -> Iterator[NDArray[Any]]:
    """Yield each query's (weighted) Hamming distance to every code. The next row may overwrite the previous one."""
    if query.weights is None:
        columns = np.ascontiguousarray(view_as_words(codes).T)
        yield from (compute_hamming_distances(columns, words) for words in view_as_words(query.codes))
        return
    bits = np.ones((len(codes), n_bits + 1), np.float32)
    bits[:, :-1] = unpack_bits(codes, n_bits)
    query_bits, weights = unpack_bits(query.codes, n_bits), _round_for_exact_sums(query.weights)
    # w·(q xor x) = w·q + (w - 2·w·q)·x, which is one matrix product.
    coefficients = np.column_stack([np.where(query_bits, -weights, weights), (weights * query_bits).sum(axis=1)])
    block = np.empty((min(BLOCK_DISTANCES // (len(codes) + 1), len(query)) + 1, len(codes)), np.float32)
    for start in range(0, len(query), len(block)):
        batch = coefficients[start : start + len(block)]
        yield from np.matmul(batch, bits.T, out=block[: len(batch)])


def _round_for_exact_sums(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return weights that float32 sums exactly in any order, so that identical codes tie."""
    shift = 23 - np.frexp(weights.sum(axis=1, keepdims=True))[1]
    return np.asarray(np.ldexp(np.rint(np.ldexp(weights, shift)), -shift), np.float32)
