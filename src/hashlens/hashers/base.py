"""The base class of every method: input validation, bit packing, query construction and scoring."""

from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted, validate_data

from hashlens import codes, metrics
from hashlens.hashers.arrays import Bits, Vectors
from hashlens.hashers.labels import POSITIVE, Labels, find_label_columns, parse_labels
from hashlens.hashers.protocols import KeywordLists
from hashlens.hashers.registry import MAX_BITS
from hashlens.hashers.serialization import File, SavedHasher, get_saved_name, write_hasher

CHUNK_ROWS = 2048
MAX_SCORE_QUERIES = 1000

# Parameter ranges, for scikit-learn's `_parameter_constraints`.
type Constraints = dict[str, list[Any]]
POSITIVE_INTEGER = Interval(Integral, 1, None, closed="left")
NONNEGATIVE_INTEGER = Interval(Integral, 0, None, closed="left")
NONNEGATIVE_REAL = Interval(Real, 0, 1e6, closed="both")  # bounded, so that float32 products cannot overflow
FRACTION = Interval(Real, 0, 1, closed="both")


class Hasher(TransformerMixin, BaseEstimator, ABC, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """Maps vectors to codes, and example vectors and keywords to a `Query`.

    A subclass stores its parameters in `__init__` (including `n_bits` and `random_state`) and implements `_fit` and
    `_bits`, and `_query` if it weights bits. Its fitted state is arrays and scalars whose names end in `_`.
    """

    uses_keywords: ClassVar[bool] = False
    needs_labels: ClassVar[bool] = False  # `fit` rejects a `y` that has no positive
    _parameter_constraints: ClassVar[Constraints] = {
        "n_bits": [Interval(Integral, 1, MAX_BITS, closed="both")],
        "random_state": ["random_state"],
    }

    n_bits: int
    random_state: int | None

    @abstractmethod
    def _fit(self, X: Vectors, labels: Labels, rng: np.random.Generator) -> None:
        """Set the fitted state, without modifying X."""

    @abstractmethod
    def _bits(self, X: Vectors) -> Bits:
        """Return the bits of each row: (len(X), code_bits_)."""

    def _query(self, X: Vectors | None, wanted: NDArray[np.int8]) -> codes.Query:
        """Return the queries. `wanted` is (queries, classes): 1 for a keyword, -1 for an excluded one, else 0.

        X is None only if every query has a keyword.
        """
        return codes.Query(self.transform(X))

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Fit on all rows of X, and on the labels that `y` gives to some of them (see `parse_labels`)."""
        self._validate_params()
        vectors = self._validate_vectors(X, reset=True)
        labels = parse_labels(y, len(vectors))
        if self.needs_labels and not (labels.matrix == POSITIVE).any():
            cause = "requires y to be passed, but the target y is None" if y is None else "requires a positive in y"
            raise ValueError(f"{type(self).__name__} {cause}. Label a few rows, or use LensHash or ITQ.")
        self.classes_ = labels.classes
        self._fit(vectors, labels, np.random.default_rng(check_random_state(self.random_state).randint(2**31)))
        self.code_bits_: int = self._bits(vectors[:1]).shape[1]
        return self

    def transform(self, X: ArrayLike | None) -> codes.Codes:
        """Return the packed code of each row."""
        array = self._validate_array(X)
        packed = np.empty((len(array), -(-self.code_bits_ // 8)), np.uint8)
        for start in range(0, len(array), CHUNK_ROWS):  # a memory-mapped X is never copied whole
            chunk = slice(start, start + CHUNK_ROWS)
            packed[chunk] = codes.pack_bits(self._bits(to_finite_vectors(array[chunk], start)))
        return packed

    def query(
        self, X: ArrayLike | None = None, keywords: KeywordLists | None = None, exclude: KeywordLists | None = None
    ) -> codes.Query:
        """Return queries, where query i is similar to `X[i]`, has all of `keywords[i]` and none of `exclude[i]`."""
        self._check_fitted()
        vectors = None if X is None else self._validate_vectors(X)
        lengths = {len(argument) for argument in (vectors, keywords, exclude) if argument is not None}
        if len(lengths) != 1:
            raise ValueError(f"query() needs X, keywords or exclude, all of one length; got lengths {sorted(lengths)}.")
        keyword_signs = np.zeros((lengths.pop(), len(self.classes_)), np.int8)
        for sign, keyword_lists in ((1, keywords), (-1, exclude)):
            for row, words in enumerate([] if keyword_lists is None else keyword_lists):
                if isinstance(words, str):
                    raise ValueError(f"Each query takes a list of keywords: write [[{words!r}]], not [{words!r}].")
                if len(words) and not self.uses_keywords:
                    raise ValueError(f"{type(self).__name__} cannot search by keyword. LensHash and BSH can.")
                columns = find_label_columns(self.classes_, words)
                if (keyword_signs[row, columns] == -sign).any():
                    raise ValueError(f"Query {row} has the same label in keywords and in exclude.")
                keyword_signs[row, columns] = sign
        if vectors is None and not keyword_signs.any(axis=1).all():
            raise ValueError("When X is None, each query needs a label in keywords or exclude.")
        return self._query(vectors, keyword_signs)

    def score(self, X: ArrayLike, y: Any) -> float:
        """Return the mAP of up to 1,000 labelled rows as queries on the others. Relevant rows share a label."""
        vectors = self._validate_vectors(X)
        labels = parse_labels(y, len(vectors))
        vectors, positives = vectors[labels.rows], labels.to_positive_matrix()
        query_rows = np.arange(0, len(vectors), len(vectors) // (MAX_SCORE_QUERIES + 1) + 1)
        query = self.query(vectors[query_rows])
        distance_rows = codes.iterate_distance_rows(query, self.transform(vectors), self.code_bits_)
        rankings = (
            metrics.find_tie_groups(
                np.delete(distances, row), np.delete(positives @ (labels.matrix[row] == POSITIVE) > 0, row)
            )
            for row, distances in zip(query_rows, distance_rows, strict=True)
        )
        precisions = metrics.compute_per_query(rankings, lambda batch: batch.average_precision)
        if np.isnan(precisions).all():
            raise ValueError("score() needs two rows of X that share a label in y.")
        return float(metrics.average_over_queries(precisions))

    def save(self, path: File) -> None:
        """Write the parameters and the fitted state, as arrays and JSON. `hashlens.hashers.load` reads them."""
        self._check_fitted()
        state = {name: value for name, value in vars(self).items() if name.endswith("_")}
        write_hasher(path, SavedHasher(get_saved_name(type(self)), self.get_params(deep=False), state))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self.needs_labels
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _validate_vectors(self, X: ArrayLike | None, *, reset: bool = False) -> Vectors:
        """Return X as contiguous, finite float32."""
        return to_finite_vectors(self._validate_array(X, reset=reset))

    def _validate_array(self, X: ArrayLike | None, *, reset: bool = False) -> NDArray[Any]:
        """Return X as a numeric array with `n_features_in_` columns."""
        if not reset:
            self._check_fitted()
            feature_count = None if hasattr(self, "feature_names_in_") else self.n_features_in_
            if isinstance(X, np.ndarray) and X.dtype.kind in "fiu" and X.shape[1:] == (feature_count,):
                return np.asarray(X)  # `validate_data` takes longer than a whole query
        if isinstance(X, np.ndarray | list) and len(X) and np.isscalar(X[0]):
            raise ValueError(f"X must have a row for each vector, got shape {np.shape(X)}. Reshape your data: [X].")
        return np.asarray(validate_data(self, X, reset=reset, ensure_all_finite=False, ensure_min_samples=int(reset)))

    def _check_fitted(self) -> None:
        if not hasattr(self, "classes_"):  # `check_is_fitted` builds the estimator's tags, which is slow
            check_is_fitted(self, "classes_")


def to_finite_vectors(array: NDArray[Any], first_row: int = 0) -> Vectors:
    """Return `array` as contiguous float32, or raise an error that names the first row with NaN or infinity."""
    vectors = np.ascontiguousarray(array, np.float32)
    if array.dtype.kind not in "iu" and not (is_finite := np.isfinite(vectors)).all():
        raise ValueError(f"Row {first_row + is_finite.all(axis=1).argmin()} of X contains NaN or infinity.")
    return vectors
