"""Every built-in method passes the public conformance suite, and every check fails for a hasher with its fault."""

import numpy as np
import pytest

from hashlens import Query
from hashlens.hashers import LSH, METHOD_NAMES, checks, make_hasher


def make_small_hasher(name):
    hasher = make_hasher(name).set_params(n_bits=11)
    fast = {"n_tables": 2, "n_iterations": 5, "regularization": 0.1}
    return hasher.set_params(**{key: value for key, value in fast.items() if key in hasher.get_params()})


@pytest.mark.parametrize("check", checks.CHECKS)
@pytest.mark.parametrize("name", METHOD_NAMES)
def test_built_in_method_passes_check(name, check):
    check(make_small_hasher(name))


class CentersOnBatch(LSH):
    def _bits(self, X):
        return (X - X.mean(axis=0)) @ self.projections_ > 0


class ReturnsNegativeWeights(LSH):
    def _query(self, X, wanted):
        return Query(self.transform(X), np.full((len(X), self.n_bits), -1, np.float32))


class IgnoresKeywords(LSH):
    uses_keywords = True


class ReturnsConstantBits(LSH):
    def _bits(self, X):
        return np.ones((len(X), self.n_bits), bool)


class IgnoresSeed(LSH):
    def _fit(self, X, labels, rng):
        super()._fit(X, labels, np.random.default_rng())


class ModifiesInput(LSH):
    def _fit(self, X, labels, rng):
        super()._fit(X, labels, rng)
        X -= self.mean_


class RequiresNegatives(LSH):
    def _fit(self, X, labels, rng):
        super()._fit(X, labels, rng)
        self.weight_ = 1 if (labels.matrix == 0).any() else np.inf

    def _query(self, X, wanted):
        return Query(self.transform(X), np.full((len(X), self.n_bits), self.weight_, np.float32))


class DividesByZeroDeviation(LSH):
    def _fit(self, X, labels, rng):
        super()._fit(X, labels, rng)
        self.projections_ /= X.std(axis=0)[:, None]


class HidesDivisionByZero(DividesByZeroDeviation):
    def _fit(self, X, labels, rng):
        with np.errstate(all="ignore"):
            super()._fit(X, labels, rng)

    def _bits(self, X):
        with np.errstate(all="ignore"):
            return super()._bits(X)


class InvertsSingularMatrix(LSH):
    def _fit(self, X, labels, rng):
        super()._fit(X, labels, rng)
        np.linalg.inv(np.diag(X.var(axis=0)))  # LinAlgError is a ValueError


class AcceptsNonFiniteRows(LSH):
    def transform(self, X):
        return super().transform(np.nan_to_num(X, posinf=0))


class ModifiesParameter(LSH):
    def _fit(self, X, labels, rng):
        self.n_bits += 1
        super()._fit(X, labels, rng)


FAULTS = [
    (checks.check_codes, CentersOnBatch),
    (checks.check_queries, ReturnsNegativeWeights),
    (checks.check_queries, IgnoresKeywords),
    (checks.check_quality, ReturnsConstantBits),
    (checks.check_copies, IgnoresSeed),
    (checks.check_array_forms, ModifiesInput),
    (checks.check_label_forms, RequiresNegatives),
    (checks.check_degenerate_rows, DividesByZeroDeviation),
    (checks.check_degenerate_rows, HidesDivisionByZero),
    (checks.check_degenerate_rows, InvertsSingularMatrix),
    (checks.check_bad_rows, AcceptsNonFiniteRows),
    (checks.check_scikit_learn, ModifiesParameter),
]


@pytest.mark.parametrize(("check", "cls"), FAULTS)
def test_check_fails_for_faulty_hasher(check, cls):
    with pytest.raises(AssertionError):
        check(cls(11))


def test_every_check_has_a_faulty_hasher_and_runs_in_check_hasher():
    assert {check for check, _ in FAULTS} == set(checks.CHECKS)
    with pytest.raises(AssertionError, match="Degenerate X"):
        checks.check_hasher(InvertsSingularMatrix(11))
