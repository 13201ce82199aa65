"""Conversion of every accepted form of `y` to one matrix of positive, negative and unknown cells."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hashlens.hashers.arrays import Indices, Mask, sample_rows

if TYPE_CHECKING:
    from scipy import sparse

type LabelMatrix = NDArray[np.int8]

POSITIVE, NEGATIVE, UNKNOWN = 1, 0, -1
TAG_CONTAINERS = (list, tuple, set, np.ndarray)


@dataclass(frozen=True)
class Labels:
    """The annotations of the labelled rows of X; unlabelled rows are not stored. `fit` also accepts this as `y`."""

    rows: Indices  # ascending row indices of X
    matrix: LabelMatrix  # (len(rows), len(classes)) of POSITIVE, NEGATIVE and UNKNOWN
    classes: NDArray[Any]
    exclusive: bool  # declared, never inferred: a row has at most one of the classes
    weak: Mask | None = None  # the shape of `matrix`: True where a NEGATIVE is only an omitted tag

    def select_rows(self, selection: Indices | Mask) -> Labels:
        """Return a subset of the labelled rows, given as a mask or as ascending positions in `rows`."""
        weak = None if self.weak is None else self.weak[selection]
        return replace(self, rows=self.rows[selection], matrix=self.matrix[selection], weak=weak)

    def get_weak_mask(self) -> Mask:
        """Return the mask of the weak negatives. A negative that an exclusive class implies is never weak."""
        if self.weak is None:
            return np.zeros(self.matrix.shape, bool)
        is_implied = self.exclusive & (self.matrix == POSITIVE).any(axis=1, keepdims=True)
        return np.asarray(self.weak & (self.matrix == NEGATIVE) & ~is_implied)

    def select_positive_rows(self) -> Labels:
        """Return the rows that have at least one positive."""
        return self.select_rows((self.matrix == POSITIVE).any(axis=1))

    def sample_rows(self, count: int, rng: np.random.Generator) -> Labels:
        """Return a random subset of up to `count` labelled rows."""
        return self.select_rows(sample_rows(np.arange(len(self.rows)), count, rng))

    def to_positive_matrix(self) -> sparse.csr_array:
        """Return the indicator matrix P of the positives. `P @ P.T` counts the labels that two rows share."""
        from scipy import sparse

        return sparse.csr_array(self.matrix == POSITIVE, dtype=np.float32)


def parse_labels(y: Any, row_count: int) -> Labels:
    """Return the labels in `y`: None, a class per row, a list of tags per row, or a matrix of 1, 0 and -1.

    >>> parse_labels([["sky", "sea"], None, ["sky"]], 3).matrix.tolist()
    [[1, 1], [0, 1]]
    """
    if isinstance(y, Labels):
        if len(y.rows) and y.rows[-1] >= row_count:
            raise ValueError(f"X has {row_count} rows but y labels row {y.rows[-1]}.")
        if y.weak is not None and y.weak.shape != y.matrix.shape:
            raise ValueError(f"y.weak must have the shape of y.matrix, {y.matrix.shape}, got {y.weak.shape}.")
        return y
    if y is None:
        return Labels(np.empty(0, np.intp), np.empty((0, 0), np.int8), np.empty(0, str), exclusive=False)
    values = np.fromiter(y, object, len(y)) if isinstance(y, list | tuple) else np.asarray(y)
    if values.ndim not in (1, 2):
        raise ValueError(f"y must have one or two dimensions, got shape {values.shape}.")
    if len(values) != row_count:
        raise ValueError(f"X has {row_count} rows but y has {len(values)}.")
    if values.ndim == 2:
        return _parse_matrix(values, getattr(y, "columns", range(values.shape[-1])))
    if values.dtype == object and any(isinstance(value, TAG_CONTAINERS) for value in values):
        return _parse_tags(values)
    return _parse_classes(values)


def find_label_columns(classes: NDArray[Any], words: Iterable[Any]) -> list[int]:
    """Return the index in `classes` of each of `words`."""
    names = classes.astype(str).tolist() if (words := list(words)) else []
    return [names.index(check_known_label(str(word), names)) for word in words]


def check_known_label(word: str, names: Sequence[str]) -> str:
    """Return `word` if it is in `names`; otherwise raise a ValueError that lists the closest names."""
    if word in names:
        return word
    if not names:
        raise ValueError(f'No label "{word}": nothing has been labelled yet.')
    closest = get_close_matches(word, names, n=3, cutoff=0.5)
    quoted = [f'"{name}"' for name in closest or names[:5]]
    hint = f"Did you mean {' or '.join(quoted)}?" if closest else f"The {len(names)} known include {', '.join(quoted)}."
    raise ValueError(f'No label "{word}". {hint}')


def _is_missing(value: Any) -> bool:
    """Return whether `value` is None, -1, NaN or pandas' NA. Comparing NA gives NA, which has no truth value."""
    return value is None or str(value == value) != "True" or (not isinstance(value, str) and value == -1)


def _parse_classes(values: NDArray[Any]) -> Labels:
    rows = np.flatnonzero([not _is_missing(value) for value in values.tolist()])
    classes, columns = np.unique(np.array(values[rows].tolist()), return_inverse=True)
    if classes.dtype.kind == "f":
        if (classes % 1).any():
            raise ValueError(f"Unknown label type: classes must be integers or strings, got {classes[:3].tolist()}.")
        classes = classes.astype(np.int64)
    matrix = np.full((len(rows), len(classes)), NEGATIVE, np.int8)
    matrix[np.arange(len(rows)), columns] = POSITIVE
    return Labels(rows, matrix, classes, exclusive=True)


def _parse_tags(values: NDArray[Any]) -> Labels:
    tags_by_row = {}
    for row, tags in enumerate(values):
        if isinstance(tags, TAG_CONTAINERS):
            tags_by_row[row] = list(tags)
        elif not _is_missing(tags):
            raise ValueError(f"Row {row} of y is {tags!r}, but other rows are lists of tags. Write [{tags!r}].")
    classes, columns = np.unique([tag for tags in tags_by_row.values() for tag in tags], return_inverse=True)
    matrix = np.full((len(tags_by_row), len(classes)), NEGATIVE, np.int8)
    matrix[np.repeat(np.arange(len(matrix)), [len(tags) for tags in tags_by_row.values()]), columns] = POSITIVE
    return Labels(np.array(list(tags_by_row), np.intp), matrix, classes, exclusive=False)


def _parse_matrix(values: NDArray[Any], names: Iterable[Any]) -> Labels:
    is_invalid = (values != POSITIVE) & (values != NEGATIVE) & (values != UNKNOWN)
    if is_invalid.any():
        row, column = np.argwhere(is_invalid)[0]
        raise ValueError(
            "A two-dimensional y must contain 1 (positive), 0 (negative) or -1 (unknown), "
            f"but row {row} has {values[row, column]}."
        )
    rows = np.flatnonzero((values != UNKNOWN).any(axis=1))
    return Labels(rows, values[rows].astype(np.int8), np.array(list(names)), exclusive=False)
