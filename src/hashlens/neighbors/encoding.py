"""RaBitQ records of unit vectors (Gao and Long, SIGMOD 2024), and their layout in lists.

A row's residual from its centroid is rotated, and the signs of the result are kept with two factors:

    scale  = |residual|^2 / (rotate(residual) . signs)
    offset = centroid . residual - scale * (rotate(centroid - mean) . signs)

For any vector v, `scale * (rotate(v) . signs)` is then an unbiased estimate of `v . residual`. The offset lets one
set of lookup tables serve every list; `kernels/fast_scan.py` has that formula and the layout.
"""

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.vector_operations import LEAF_SIZE
from hashlens.linalg import make_read_only
from hashlens.neighbors.kernels.fast_scan import FACTOR_BYTES, Bytes
from hashlens.neighbors.kernels.float_vectors import HADAMARD_SIZE
from hashlens.neighbors.kernels.probing import Lists
from hashlens.neighbors.kernels.vectors import Floats, rotate_rows

ROTATION_ROUNDS = 3
PADDING = np.zeros(LEAF_SIZE, np.uint8)  # a scan loads LEAF_SIZE bytes of each column, however short the last leaf is


def draw_rotation(dim: int, rng: np.random.Generator) -> tuple[NDArray[np.uint32], Floats]:
    """Return the permutations and signs of a random rotation of vectors zero-padded to a multiple of 64 values."""
    bit_count = dim + -dim % HADAMARD_SIZE
    permutations = np.array([rng.permutation(bit_count) for _ in range(ROTATION_ROUNDS)], np.uint32)
    signs = rng.choice([-1, 1], permutations.shape) / np.sqrt(HADAMARD_SIZE)
    return make_read_only(permutations), make_read_only(signs.astype(np.float32))


def rotate_vectors(vectors: Floats, permutations: NDArray[np.uint32], signs: Floats) -> Floats:
    rotated = np.empty((len(vectors), permutations.shape[1]), np.float32)
    rotate_rows(vectors, permutations, signs, rotated)
    return rotated


def encode_records(rotated_rows: Floats, rotated_centroids: Floats, rotated_mean: Floats) -> Bytes:
    """Return one record for each row, relative to the corresponding centroid."""
    residuals = rotated_rows - rotated_centroids
    signs = np.copysign(np.float32(1), residuals)
    scales = np.vecdot(residuals, residuals) / np.maximum(np.vecdot(residuals, signs), np.float32(1e-20))
    offsets = np.vecdot(rotated_centroids, residuals) - scales * np.vecdot(rotated_centroids - rotated_mean, signs)
    factors = np.stack([scales, offsets], axis=1).astype("<f2").view(np.uint8)
    return np.hstack([np.packbits(signs > 0, axis=1, bitorder="little"), factors])


def count_record_bytes(bit_count: int) -> int:
    return bit_count // 8 + FACTOR_BYTES


def transpose_leaves(records: Bytes) -> list[Bytes]:
    """Return the bytes of the full leaves, then those of the last one."""
    full_count = len(records) - len(records) % LEAF_SIZE
    full_leaves = records[:full_count].reshape(-1, LEAF_SIZE, records.shape[1])
    return [full_leaves.transpose(0, 2, 1).ravel(), records[full_count:].T.ravel()]


def create_empty_lists(list_count: int) -> Lists:
    return Lists(PADDING, np.empty(0, np.uint32), np.zeros(list_count + 1, np.int64))


def append_records(lists: Lists, assignments: NDArray[np.uint16], records: Bytes) -> Lists:
    """Return `lists` with the next rows added. Of each list's old leaves, only the last is transposed again."""
    record_bytes, order = records.shape[1], np.argsort(assignments, kind="stable")
    counts = np.bincount(assignments, minlength=len(lists.starts) - 1)
    offsets = np.append(0, np.cumsum(counts))
    byte_parts, row_parts, copied = [], [], 0
    for index in np.flatnonzero(counts):
        added, end = order[offsets[index] : offsets[index + 1]], lists.starts[index + 1]
        leaf_start = end - (end - lists.starts[index]) % LEAF_SIZE
        last_leaf = lists.records[leaf_start * record_bytes : end * record_bytes].reshape(record_bytes, -1)
        byte_parts.append(lists.records[copied * record_bytes : leaf_start * record_bytes])
        byte_parts += transpose_leaves(np.concatenate([last_leaf.T, records[added]]))
        row_parts += [lists.rows[copied:end], (len(lists.rows) + added).astype(np.uint32)]
        copied = end
    byte_parts.append(lists.records[copied * record_bytes :])
    row_parts.append(lists.rows[copied:])
    return Lists(*map(make_read_only, (np.concatenate(byte_parts), np.concatenate(row_parts), lists.starts + offsets)))
