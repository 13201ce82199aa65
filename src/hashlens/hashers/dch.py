"""Dual complementary hashing (Li, Cheng and Lu, Neurocomputing 2013), implemented from a summary.

Boosting at two levels: within a table, SPLH corrects the errors of earlier bits; between tables, the pairs that one
table hashes best are dropped from the following tables.
"""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from hashlens.hashers.arrays import Vectors
from hashlens.hashers.base import FRACTION, Constraints
from hashlens.hashers.labels import Labels
from hashlens.hashers.pairs import drop_best_hashed_pairs
from hashlens.hashers.sequential import TrainingPairs
from hashlens.hashers.splh import SPLH


class DCH(SPLH):
    """`n_tables` complementary SPLH tables of `n_bits` each.

    Args:
        drop_share: the fraction of the remaining pairs that each table drops. For the other parameters, see `SPLH`.
    """

    _parameter_constraints: ClassVar[Constraints] = SPLH._parameter_constraints | {"drop_share": [FRACTION]}

    def __init__(
        self,
        n_bits: int = 32,
        n_tables: int = 5,
        n_anchors: int | None = None,
        regularization: float | None = None,
        deflation: float | None = None,
        step: float | None = None,
        drop_share: float = 0.1,
        random_state: int | None = None,
    ) -> None:
        super().__init__(n_bits, n_anchors, regularization, deflation, step, random_state)
        self.n_tables = n_tables
        self.drop_share = drop_share

    def truncate_bits(self, n_bits: int) -> Self:
        raise ValueError(f"Each table of DCH depends on all bits of the previous ones. Refit with n_bits={n_bits}.")

    def _iterate_pairs(self, X: Vectors, labels: Labels, rngs: list[np.random.Generator]) -> Iterator[TrainingPairs]:
        labels, S = next(super()._iterate_pairs(X, labels, rngs))
        projected = self._project_rows(X[labels.rows])
        for table in range(self.n_tables):
            if table:
                previous_bits = self._compute_table_bits(projected, slice(table - 1, table))
                S = drop_best_hashed_pairs(S, previous_bits, self.drop_share)
            yield labels, S
