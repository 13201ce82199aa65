"""A fixed pseudo-random orthogonal matrix for each dimension.

Stored region codes depend on it, so it must never change. It uses only SHAKE-256 and exact integer arithmetic, and so
is independent of NumPy's generators and of LAPACK.
"""

import hashlib
import math
from functools import cache

import numpy as np

from hashlens.encoders.protocols import FloatArray

_ROUND_COUNT = 3
_MAX_BLOCK_SIZE = 256


@cache
def get_rotation(dim: int) -> FloatArray:
    """Return the read-only matrix, of shape (dim, dim), that rotates row vectors: `vectors @ rotation`.

    Each round permutes the coordinates, flips their signs and applies a block-diagonal Walsh-Hadamard transform.
    """
    block_size = math.gcd(dim, _MAX_BLOCK_SIZE)
    indices = np.arange(block_size)
    hadamard = np.where(np.bitwise_count(indices & indices[:, None]) % 2, np.float32(-1), np.float32(1))
    matrix = np.eye(dim, dtype=np.float32)  # integers up to 256³ = 2²⁴, which float32 represents exactly
    for round_index in range(_ROUND_COUNT):
        keys = np.frombuffer(hashlib.shake_256(f"hashlens {dim} {round_index}".encode()).digest(8 * dim), "<u8")
        matrix = matrix[np.argsort(keys, kind="stable")] * np.where(keys % 2, np.float32(-1), np.float32(1))[:, None]
        matrix = (hadamard @ matrix.reshape(-1, block_size, dim)).reshape(dim, dim)
    matrix /= np.float32(math.sqrt(block_size**_ROUND_COUNT))
    matrix.flags.writeable = False
    return matrix
