"""The conformance suite that every hasher passes. Run it on your own with `check_hasher`, or in pytest:

@pytest.mark.parametrize("check", CHECKS)
def test_my_hasher(check):
    check(MyHasher(n_bits=12))
"""

import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less, assert_equal, assert_raises_regex
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from hashlens.codes import Query, unpack_bits
from hashlens.hashers.arrays import Indices, Vectors
from hashlens.hashers.base import Hasher
from hashlens.hashers.registry import load

LABEL_NAMES = np.array(["cat", "dog", "sky"])


def check_hasher(hasher: Hasher) -> None:
    """Raise an AssertionError at the first check that an unfitted hasher fails. A small `n_bits` keeps it fast."""
    for check in CHECKS:
        check(hasher)


def check_codes(hasher: Hasher) -> None:
    """Check that codes are packed and zero-padded, and that a row's code does not depend on its batch."""
    X, fitted = _make_blobs()[0], _fit_clone(hasher)
    codes = fitted.transform(X)
    assert_equal((codes.dtype, codes.shape), (np.uint8, (len(X), -(-fitted.code_bits_ // 8))))
    assert_equal(unpack_bits(codes, 8 * codes.shape[1])[:, fitted.code_bits_ :].any(), False)
    single_row_codes = np.vstack([fitted.transform(row[None]) for row in X[:20]])
    assert_array_less(np.bitwise_count(single_row_codes ^ codes[:20]).sum(), 3)  # rounding may flip up to 2 bits
    assert_equal(fitted.transform(X[:0]).shape, (0, codes.shape[1]))


def check_queries(hasher: Hasher) -> None:
    """Check the shapes and weights of queries, and that keywords change the query or are rejected."""
    X, fitted = _make_blobs()[0], _fit_clone(hasher)
    assert_equal(len(fitted.query(X[:0])), 0)
    _assert_valid_query(fitted, by_example := fitted.query(X[:2]), 2)
    if fitted.uses_keywords:
        _assert_valid_query(fitted, mixed := fitted.query(X[:2], [[], ["dog", "sky"]], [["cat"], []]), 2)
        is_same = np.array_equal(mixed.codes, by_example.codes) and np.array_equal(
            _get_weights(mixed), _get_weights(by_example)
        )
        assert_equal(is_same, False, "query() ignores keywords and exclude.")
    message = 'Did you mean "dog"' if fitted.uses_keywords else "cannot search by keyword"
    assert_raises_regex(ValueError, message, fitted.query, X[:1], [["dgo"]])


def check_quality(hasher: Hasher) -> None:
    """Check that mAP on three well-separated clusters is above 0.4. A random ranking gives about 1/3."""
    X, classes = _make_blobs()
    assert_array_less(0.4, _fit_clone(hasher).score(X, LABEL_NAMES[classes]))


def check_copies(hasher: Hasher) -> None:
    """Check that saving and loading, pickling, and refitting with the same seed all give the same hasher."""
    fitted, file = _fit_clone(hasher), io.BytesIO()
    fitted.save(file)
    file.seek(0)
    for copy in load(file), pickle.loads(pickle.dumps(fitted)), _fit_clone(hasher):
        assert_equal((type(copy), copy.get_params()), (type(fitted), fitted.get_params()))
        _assert_same_results(copy, fitted, _make_blobs()[0])


def check_array_forms(hasher: Hasher) -> None:
    """Check that memory order, strides and dtype do not change the result, and that the input is not modified."""
    X, fitted = _make_blobs()[0], _fit_clone(hasher)
    read_only = X.copy()
    read_only.flags.writeable = False
    strided = np.repeat(X, 2, axis=1)[:, ::2]
    dtypes = np.float32, np.float16, np.float64, np.uint8
    for form in *map(X.astype, dtypes), np.asfortranarray(X), strided, X.tolist(), read_only:
        _assert_same_results(_fit_clone(hasher, form), fitted, form)
        assert_array_equal(form, X)


def check_label_forms(hasher: Hasher) -> None:
    """Check fitting on overlapping tags, unknown cells, a label with no negative, and a label with one example."""
    X, classes = _make_blobs()
    tags = [[LABEL_NAMES[k], *["red"] * (row % 2)] if row % 5 == 0 else None for row, k in enumerate(classes)]
    partial = np.where(np.random.default_rng(0).random((len(X), 3)) < 0.2, np.eye(3, dtype=int)[classes], -1)
    positives_only = np.where(np.arange(len(X)) < 3, 1, -1)[:, None]
    for y, class_count in (tags, 4), (partial, 3), (positives_only, 1), (["cat", *[None] * (len(X) - 1)], 1):
        fitted = _fit_clone(hasher, X, y)
        assert_equal(len(fitted.classes_), class_count)
        _assert_valid_query(fitted, fitted.query(X), len(X))
    if hasher.needs_labels:
        assert_raises_regex(ValueError, "Label a few", clone(hasher).fit, X)
    else:
        assert_equal(len(clone(hasher).fit(X).query(X)), len(X))


def check_degenerate_rows(hasher: Hasher) -> None:
    """Check that equal rows, constant columns, and fewer rows or columns than bits give a finite state and queries.

    `fit` may reject a small shape with a ValueError that contains `n_samples=` or `n_features=` and the value.
    """
    X, classes = _make_blobs()
    for rows in np.ones_like(X), X * (np.arange(X.shape[1]) < 2), X[:, :1], X[:2], X[:1]:
        try:
            with np.errstate(divide="raise", invalid="raise"):
                fitted = _fit_clone(hasher, rows, classes[: len(rows)])
                _assert_valid_query(fitted, fitted.query(rows), len(rows))
        except (FloatingPointError, ValueError) as error:
            names_shape = f"n_samples={len(rows)}" in str(error) or f"n_features={rows.shape[1]}" in str(error)
            assert_equal(names_shape and rows.shape != X.shape, True, f"Degenerate X of shape {rows.shape}: {error!r}")
            continue
        for name, value in vars(fitted).items():
            if name.endswith("_") and isinstance(value, np.ndarray | float) and np.asarray(value).dtype.kind == "f":
                assert_equal(np.isfinite(value).all(), True, f"{name} is not finite for X of shape {rows.shape}.")


def check_bad_rows(hasher: Hasher) -> None:
    """Check that the error for NaN or infinity names the row, and that for a wrong feature count both counts."""
    X, fitted = _make_blobs()[0], _fit_clone(hasher)
    for method in fitted.transform, fitted.query:
        assert_raises_regex(ValueError, f"5 features.* {X.shape[1]} features", method, X[:, :5])
    for value in np.nan, np.inf:
        X[7, 3] = value
        for method in fitted.transform, fitted.query, lambda X: _fit_clone(hasher, X):
            assert_raises_regex(ValueError, "Row 7", method, X)


def check_scikit_learn(hasher: Hasher) -> None:
    """Run scikit-learn's estimator checks at one bit per table, since their data has as few as two columns."""
    check_estimator(clone(hasher).set_params(n_bits=1), on_skip=None)


CHECKS: tuple[Callable[[Hasher], None], ...] = (
    check_codes,
    check_queries,
    check_quality,
    check_copies,
    check_array_forms,
    check_label_forms,
    check_degenerate_rows,
    check_bad_rows,
    check_scikit_learn,
)


def _make_blobs() -> tuple[Vectors, Indices]:
    """Return three clusters and their classes. The values are integers below 256, exact in every tested dtype."""
    rng = np.random.default_rng(0)
    classes = np.arange(120) // 2 % 3
    return (rng.integers(200, size=(3, 64))[classes] + rng.integers(56, size=(120, 64))).astype(np.float32), classes


def _fit_clone(hasher: Hasher, X: Any = None, y: Any = None) -> Hasher:
    blobs, classes = _make_blobs()
    y = [LABEL_NAMES[k] if row % 2 else None for row, k in enumerate(classes)] if y is None else y
    seeded: Hasher = clone(hasher).set_params(random_state=0)
    return seeded.fit(blobs if X is None else X, y)


def _assert_valid_query(hasher: Hasher, query: Query, query_count: int) -> None:
    assert_equal((query.codes.dtype, query.codes.shape), (np.uint8, (query_count, -(-hasher.code_bits_ // 8))))
    if query.weights is not None:
        assert_equal((query.weights.dtype, query.weights.shape), (np.float32, (query_count, hasher.code_bits_)))
        assert_equal(((query.weights >= 0) & np.isfinite(query.weights)).all(), True, "Weights must be finite, >= 0.")


def _assert_same_results(actual: Hasher, expected: Hasher, X: Any) -> None:
    assert_array_equal(actual.transform(X), expected.transform(X))
    queries = actual.query(X), expected.query(X)
    assert_array_equal(queries[0].codes, queries[1].codes)
    assert_allclose(_get_weights(queries[0]), _get_weights(queries[1]), rtol=1e-5)


def _get_weights(query: Query) -> Vectors:
    return np.ones(1, np.float32) if query.weights is None else query.weights
