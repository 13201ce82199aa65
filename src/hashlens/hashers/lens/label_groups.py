"""The training rows of each label. Labels that are known on the same rows form a group and share a factorization."""

from typing import NamedTuple

import numpy as np

from hashlens.hashers.arrays import Indices, Mask, Vectors
from hashlens.hashers.labels import NEGATIVE, POSITIVE, UNKNOWN, LabelMatrix

MAX_UNSHARED_ROWS = 600  # up to this many rows, a separate factorization per label is cheap
MIN_OVERLAP = 0.6  # beyond it, labels share one if each is known on this fraction of the group's rows
SUFFICIENT_NEGATIVES = 30
MAX_UNBIASED_CONCENTRATION = 2.0


class LabelGroup(NamedTuple):
    columns: Indices
    rows: Indices  # those known for any of `columns`, and the background rows if `selection_bias` is not 0
    is_background: Mask  # for each of `rows`
    row_weights: Vectors  # 1 for a known row; the background's total is at most the count of positives
    selection_bias: float  # from 0, if the known rows resemble a random sample of the collection, to 1


def build_label_groups(matrix: LabelMatrix, directions: Vectors, background: Indices) -> list[LabelGroup]:
    """Return the groups. `directions` are the rows' unit feature vectors, centered on the collection's mean."""
    positive_counts, negative_counts = (matrix == POSITIVE).sum(axis=0), (matrix == NEGATIVE).sum(axis=0)
    groups = []
    for is_known, columns in _merge_known_masks(matrix):
        concentration = max(compute_concentration(directions[is_known]), MAX_UNBIASED_CONCENTRATION)
        bias = max(
            1 - MAX_UNBIASED_CONCENTRATION / concentration,
            1 - float(negative_counts[columns].min()) / SUFFICIENT_NEGATIVES,
        )
        rows = np.union1d(np.flatnonzero(is_known), background if bias else background[:0])
        background_weight = bias * min(max(positive_counts[columns].mean(), 1) / len(background), 1)
        row_weights = np.where(is_known[rows], 1, background_weight).astype(np.float32)
        groups.append(LabelGroup(columns, rows, ~is_known[rows], row_weights, bias))
    return groups


def compute_concentration(directions: Vectors) -> float:
    """Return Rayleigh's statistic, ‖Σx‖² / Σ‖x‖²: about 1 for n random centered vectors, and n for equal ones."""
    return float(np.square(directions.sum(axis=0)).sum() / max(np.square(directions).sum(), 1e-6))


def _merge_known_masks(matrix: LabelMatrix) -> list[tuple[Mask, Indices]]:
    """Return sets of columns, each with the mask of the rows that are known for any of them."""
    is_known = np.ascontiguousarray(matrix.T != UNKNOWN)
    columns_by_mask: dict[bytes, list[int]] = {}
    for column, packed in enumerate(np.packbits(is_known, axis=1)):
        columns_by_mask.setdefault(packed.tobytes(), []).append(column)
    sizes = is_known.sum(axis=1)
    merged: list[tuple[Mask, Indices]] = []
    for columns in sorted(columns_by_mask.values(), key=lambda columns: -sizes[columns[0]]):
        mask, size = is_known[columns[0]], sizes[columns[0]]
        for index, (union, members) in enumerate(merged if size > MAX_UNSHARED_ROWS else []):
            if size >= MIN_OVERLAP * np.count_nonzero(union | mask):
                merged[index] = union | mask, np.append(members, columns)
                break
        else:
            merged.append((mask, np.array(columns)))
    return merged
