"""Products of float vectors with packed sign vectors, without unpacking them.

`codes` is uint8[vectors, bytes] in little bit order; a set bit is +1 and a clear bit -1. Both kernels use a
float32[bytes, 256] table with one entry for each value of each byte.
"""

import numpy as np
from numpy.typing import NDArray

from hashlens.codes import Codes, unpack_bits
from hashlens.codes.kernels.jit import compile_kernel

type Floats = NDArray[np.float32]

NEGLIGIBLE_COEFFICIENT = 1e-6
_BYTE_SIGNS = 2 * unpack_bits(np.arange(256, dtype=np.uint8)[:, None], 8).astype(np.float32) - 1


def multiply_signs(codes: Codes, weights: Floats) -> Floats:
    """Return `signs @ weights`."""
    products = np.empty(len(codes), np.float32)
    _sum_table_entries(codes, weights.reshape(-1, 8) @ _BYTE_SIGNS.T, products)
    return products


def combine_signs(codes: Codes, coefficients: Floats) -> Floats:
    """Return `coefficients @ signs`, skipping negligible coefficients."""
    histogram = np.zeros((codes.shape[1], 256), np.float32)
    _accumulate_histogram(codes, coefficients, histogram)
    return np.ravel(histogram @ _BYTE_SIGNS)


def precompile_kernels() -> None:
    codes = np.zeros((1, 1), np.uint8)
    combine_signs(codes, multiply_signs(codes, np.ones(8, np.float32)))


@compile_kernel
def _sum_table_entries(codes: Codes, table: Floats, sums: Floats) -> None:
    last = len(codes) - 1
    for first in range(0, len(codes), 4):  # four independent sums hide the latency of an addition
        second, third, fourth = min(first + 1, last), min(first + 2, last), min(first + 3, last)
        a = b = c = d = np.float32(0)
        for column in range(codes.shape[1]):
            a += table[column, codes[first, column]]
            b += table[column, codes[second, column]]
            c += table[column, codes[third, column]]
            d += table[column, codes[fourth, column]]
        sums[first], sums[second], sums[third], sums[fourth] = a, b, c, d


@compile_kernel
def _accumulate_histogram(codes: Codes, coefficients: Floats, histogram: Floats) -> None:
    for row in range(len(codes)):
        coefficient = coefficients[row]
        if abs(coefficient) > NEGLIGIBLE_COEFFICIENT:
            for column in range(codes.shape[1]):
                histogram[column, codes[row, column]] += coefficient
