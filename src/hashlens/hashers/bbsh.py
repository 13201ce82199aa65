"""Bagging–boosting-based semi-supervised hashing (Ng, Zhou, Tian, Wang and Yeung, Neurocomputing 2018, Algorithm 1).

Boosting across tables leaves later tables few training pairs. BBSH therefore boosts the bits within a table, by BSPLH,
and bags the tables: each is trained on all labelled rows and its own bootstrap sample of the unlabelled rows.
"""

from typing import ClassVar

import numpy as np

from hashlens.hashers.arrays import Indices, sample_rows
from hashlens.hashers.base import FRACTION, Constraints
from hashlens.hashers.bsplh import BSPLH
from hashlens.hashers.labels import Labels

MAX_BAG_POPULATION = 70_000  # the size of the paper's largest data set; bags do not grow beyond it


class BBSH(BSPLH):
    """`n_tables` tables of `n_bits` each, compared by unweighted Hamming distance.

    Args:
        bag_share: p, the fraction of the unlabelled rows that each table draws. For the other parameters, see `BSPLH`.
    """

    _parameter_constraints: ClassVar[Constraints] = BSPLH._parameter_constraints | {"bag_share": [FRACTION]}

    def __init__(
        self,
        n_bits: int = 32,
        n_tables: int = 5,
        bag_share: float = 0.4,
        n_anchors: int | None = 300,
        regularization: float | None = None,
        deflation: float | None = None,
        alpha: float = 1.0,
        beta: float = -1.0,
        random_state: int | None = None,
    ) -> None:
        super().__init__(n_bits, n_anchors, regularization, deflation, alpha, beta, random_state)
        self.n_tables = n_tables
        self.bag_share = bag_share

    def _sample_bag(self, row_count: int, labels: Labels, rng: np.random.Generator) -> Indices:
        """Return the labelled rows, and unlabelled rows drawn with replacement (Section 3.1.1)."""
        unlabelled = np.delete(np.arange(row_count), labels.rows)
        drawn = rng.choice(unlabelled, round(self.bag_share * min(len(unlabelled), MAX_BAG_POPULATION)))
        return np.concatenate([sample_rows(labels.rows, MAX_BAG_POPULATION // 2, rng), drawn])
