"""Boosted shared hashing (Liu, Mu, Lang and Chang, ICMR 2012), implemented from its authors' slides.

Each bit is associated with a few labels, and each label with many bits. A query compares only the bits that are
associated with its keywords.
"""

from copy import copy
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar
from sklearn.utils._param_validation import StrOptions

from hashlens.codes import Query, pack_bits
from hashlens.hashers.arrays import Mask, Vectors, compute_mean_row, sample_rows, to_signs
from hashlens.hashers.base import FRACTION, NONNEGATIVE_REAL, POSITIVE_INTEGER, Constraints
from hashlens.hashers.bsh_boosting import Booster, SharedBit
from hashlens.hashers.bsh_triplets import build_triplets
from hashlens.hashers.labels import Labels
from hashlens.hashers.linear import LinearHasher
from hashlens.hashers.pca import compute_principal_axes

MAX_LABELLED_ROWS = 20_000
MAX_UNLABELLED_ROWS = 1_000
AXIS_COUNT = 64


class BSH(LinearHasher):
    """Stores `n_bits`, of which a query with keywords uses `query_bits`.

    Args:
        sharing: the labels associated with a bit: "greedy", as published; "all"; or "random", `n_shared` on average.
        n_homogeneous, n_heterogeneous: each row is paired with this many nearest rows with, and without, its label.
        step: the maximum weight of a bit in the loss. A smaller weight is used if it gives a lower loss.
        min_gain: a label joins a bit's set only if that increases the bit's gain by this fraction.

    Attributes:
        association_: (labels, n_bits), whether a bit is associated with a label.
        losses_: the loss after each bit, relative to the initial loss.
    """

    uses_keywords = True
    needs_labels = True
    _parameter_constraints: ClassVar[Constraints] = LinearHasher._parameter_constraints | {
        "query_bits": [POSITIVE_INTEGER],
        "sharing": [StrOptions({"greedy", "all", "random"})],
        "n_shared": [NONNEGATIVE_REAL],
        "n_homogeneous": [POSITIVE_INTEGER],
        "n_heterogeneous": [POSITIVE_INTEGER],
        "step": [FRACTION],
        "min_gain": [FRACTION],
    }

    def __init__(
        self,
        n_bits: int = 192,
        query_bits: int = 32,
        sharing: str = "greedy",
        n_shared: float = 3,
        n_homogeneous: int = 15,
        n_heterogeneous: int = 30,
        step: float = 0.3,
        min_gain: float = 0.05,
        random_state: int | None = None,
    ) -> None:
        self.n_bits = n_bits
        self.query_bits = query_bits
        self.sharing = sharing
        self.n_shared = n_shared
        self.n_homogeneous = n_homogeneous
        self.n_heterogeneous = n_heterogeneous
        self.step = step
        self.min_gain = min_gain
        self.random_state = random_state

    def truncate_bits(self, n_bits: int) -> Self:
        """Return a copy with the first `n_bits`, which equals a fit with that `n_bits`."""
        self._check_fitted()
        check_scalar(n_bits, "n_bits", int, min_val=1, max_val=self.n_bits)
        truncated = copy(self)
        truncated.n_bits = truncated.code_bits_ = n_bits
        for name in "projections_", "thresholds_", "association_", "losses_", "label_mean_signs_", "mean_signs_":
            setattr(truncated, name, vars(self)[name][..., :n_bits])
        return truncated

    def _fit(self, X: Vectors, labels: Labels, rng: np.random.Generator) -> None:
        unlabelled = sample_rows(np.delete(np.arange(len(X)), labels.rows), MAX_UNLABELLED_ROWS, rng)
        labels = labels.sample_rows(MAX_LABELLED_ROWS, rng)
        centered = X[np.concatenate([labels.rows, unlabelled])]
        self.mean_ = compute_mean_row(centered)
        centered -= self.mean_
        axes, _ = compute_principal_axes(centered, AXIS_COUNT)
        reduced = centered @ axes
        triplets = build_triplets(reduced, labels.matrix, self.n_homogeneous, self.n_heterogeneous, rng)
        booster = Booster(reduced, triplets, self.step)
        if not booster.losses.any():
            raise ValueError(f"BSH needs a positive and a second row to pair it with, got n_samples={len(X)}.")
        self._fit_bits(booster, axes, rng)
        positives, signs = labels.to_positive_matrix(), to_signs(self._bits(X[labels.rows]))
        self.label_mean_signs_ = positives.T @ signs / np.maximum(positives.sum(axis=0), 1)[:, None]  # (labels, bits)
        self.mean_signs_ = np.mean(to_signs(centered @ self.projections_ > self.thresholds_), axis=0)

    def _fit_bits(self, booster: Booster, axes: Vectors, rng: np.random.Generator) -> None:
        self.projections_ = np.empty((len(axes), self.n_bits), np.float32)
        self.thresholds_ = thresholds = np.empty(self.n_bits, np.float32)
        self.association_ = np.zeros((len(self.classes_), self.n_bits), bool)
        self.losses_ = np.empty(self.n_bits)
        initial_loss = booster.losses.sum()
        for index in range(self.n_bits):
            bit = self._fit_next_bit(booster, rng)
            booster.add_bit(bit)
            self.projections_[:, index], thresholds[index] = axes @ bit.w, bit.threshold
            self.association_[bit.labels, index] = True
            self.losses_[index] = booster.losses.sum() / initial_loss

    def _fit_next_bit(self, booster: Booster, rng: np.random.Generator) -> SharedBit:
        if self.sharing == "greedy":
            return booster.fit_greedy_bit(self.min_gain)
        labels = np.arange(len(self.classes_))
        if self.sharing == "random":
            labels = sample_rows(labels, max(int(self.n_shared + rng.random()), 1), rng)
        return booster.fit_bit(labels.tolist())

    def _query(self, X: Vectors | None, wanted: NDArray[np.int8]) -> Query:
        # An extension of the slides: without X, or for an excluded label, a bit's value comes from the labels' rows.
        default_bits = bits = wanted @ self.label_mean_signs_ > 0
        if X is not None:
            is_included, is_excluded = ((wanted == sign) @ self.association_ for sign in (1, -1))
            default_bits = self._bits(X)
            bits = np.where(is_excluded & ~is_included, bits, default_bits)
        confidence = to_signs(bits) * (wanted @ (self.label_mean_signs_ - self.mean_signs_))
        is_selected = select_bits(self.association_, wanted != 0, self.query_bits, confidence)
        bits = np.where(is_selected, bits, default_bits)
        if X is not None:
            is_selected[~(wanted == 1).any(axis=1)] = True
        return Query(pack_bits(bits), is_selected.astype(np.float32))


def select_bits(association: Mask, keywords: Mask, count: int, confidence: Vectors) -> Mask:
    """Return, for each query, the `count` bits whose label sets have the highest Jaccard index with its keywords.

    Most bits tie. `confidence` breaks ties: how much more often the keywords' rows have the query's bit than all rows.
    """
    intersection = keywords.astype(np.float32) @ association
    union = keywords.sum(axis=1)[:, None] + association.sum(axis=0) - intersection
    is_selected = np.zeros(intersection.shape, bool)
    np.put_along_axis(is_selected, np.lexsort((-confidence, -intersection / union))[:, :count], True, axis=1)
    return is_selected
