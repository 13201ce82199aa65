"""The embeddings of a batch of rows, and linear functions of them.

An item is a bag of instances: its global embedding first, then its regions if the encoder has any.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hashlens.codes import Codes
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows, Vectors
from hashlens.encoders import RegionQuantizer
from hashlens.linalg import normalize_rows

type Floats = NDArray[np.float32]

GLOBAL_SHARE = 0.15  # the global embedding's weight in pooling; the regions share the rest equally


@dataclass(frozen=True, eq=False)
class Features:
    """The embeddings at `rows`, read on first use."""

    table: EmbeddingTable
    rows: Rows

    @cached_property
    def stored_vectors(self) -> Vectors:
        return self.table.take(self.rows)

    @cached_property
    def unit_vectors(self) -> Vectors:
        return normalize_rows(self.stored_vectors)

    @property
    def region_means(self) -> Vectors:
        """The mean region of each item; without regions, its global embedding."""
        return self._regions[0] if has_regions(self.table) else self.unit_vectors

    def score_instances(self, weights: Floats) -> Floats:
        """Return the product of `weights` with each instance, of shape (rows, instances)."""
        global_scores = (self.unit_vectors @ weights)[:, None]
        if not has_regions(self.table):
            return global_scores
        from hashlens.collection.learning.sign_kernels import multiply_signs

        means, scales, codes = self._regions
        residual_scores = multiply_signs(codes, get_quantizer(self.table).rotate(weights)).reshape(scales.shape)
        return np.hstack([global_scores, (means @ weights)[:, None] + scales * residual_scores])

    def sum_instances(self, coefficients: Floats) -> Floats:
        """Return the sum of all instances, weighted by `coefficients` (rows, instances)."""
        total: Floats = coefficients[:, 0] @ self.unit_vectors
        if has_regions(self.table):
            from hashlens.collection.learning.sign_kernels import combine_signs

            means, scales, codes = self._regions
            residual = combine_signs(codes, np.ravel(coefficients[:, 1:] * scales))
            total += coefficients[:, 1:].sum(axis=1) @ means + get_quantizer(self.table).unrotate(residual)
        return total

    def average_instances(self, shares: Floats) -> Vectors:
        """Return each row's own weighted sum of instances, of shape (rows, dim)."""
        averages: Vectors = shares[:, :1] * self.unit_vectors
        if has_regions(self.table):
            from hashlens.collection.learning.sign_kernels import combine_signs

            means, scales, codes = self._regions
            bags = zip(codes.reshape(*scales.shape, -1), shares[:, 1:] * scales, strict=True)
            residuals = np.array([combine_signs(*bag) for bag in bags])
            averages += shares[:, 1:].sum(axis=1, keepdims=True) * means + get_quantizer(self.table).unrotate(residuals)
        return averages

    @cached_property
    def _regions(self) -> tuple[Vectors, Floats, Codes]:
        means, scales, codes = get_quantizer(self.table).split(self.table.regions.array.take(self.rows, axis=0))
        return means, scales, np.array(codes, order="C").reshape(-1, codes.shape[2])


def has_regions(table: EmbeddingTable) -> bool:
    return table.regions.width > 0


def get_quantizer(table: EmbeddingTable) -> RegionQuantizer:
    return RegionQuantizer(table.dim, len(table.encoder.region_boxes))


def count_instances(table: EmbeddingTable) -> int:
    return 1 + len(table.encoder.region_boxes) if has_regions(table) else 1


def make_instance_priors(instance_count: int) -> Floats:
    """Return each instance's weight in pooling. The weights sum to 1."""
    priors = np.full(instance_count, (1 - GLOBAL_SHARE) / max(instance_count - 1, 1), np.float32)
    priors[0] = GLOBAL_SHARE if instance_count > 1 else 1
    return priors


def pool_scores(scores: Floats, priors: Floats | None = None) -> tuple[Floats, Floats]:
    """Return the log of each row's weighted mean of `exp(scores)`, and its gradient: the share of each instance.

    >>> pooled, shares = pool_scores(np.log(np.float32([[1, 3]])), np.float32([0.5, 0.5]))
    >>> np.exp(pooled).round(3), shares.round(3)
    (array([2.], dtype=float32), array([[0.25, 0.75]], dtype=float32))
    """
    if scores.shape[1] == 1:
        return scores[:, 0], np.ones_like(scores)
    with np.errstate(divide="ignore"):  # a prior of 0 masks its instance
        shares = scores + np.log(make_instance_priors(scores.shape[1]) if priors is None else priors)
    peaks = shares.max(axis=1, keepdims=True)
    totals = np.exp(shares - peaks, out=shares).sum(axis=1, keepdims=True)
    return (peaks + np.log(totals))[:, 0], np.divide(shares, totals, out=shares)
