"""The annotations as the label matrix that hashers are fitted on."""

from typing import TYPE_CHECKING

import numpy as np

from hashlens.collection.storage.label_state import LabelRowCache

if TYPE_CHECKING:
    from hashlens.hashers import Labels


def build_label_matrix(cache: LabelRowCache, row_count: int) -> Labels:
    """Return the labels of the annotated rows below `row_count`, with the rows of the embedding table."""
    from hashlens.hashers import NEGATIVE, POSITIVE, UNKNOWN, Labels

    explicit = {key: rows for key, rows in cache.get_explicit_rows().items() if (rows.values >= 0).any()}
    keys = np.array(list(explicit), str)
    weak_sets = [
        (cache.get_vocabulary_rows(key), np.isin(keys, [*labels])) for key, labels in cache.vocabularies.items()
    ]
    row_sets = [own.rows for own in explicit.values()] + [weak_rows for weak_rows, _ in weak_sets]
    rows = np.unique(np.concatenate([np.empty(0, np.intp), *row_sets]))
    matrix = np.full((len(rows), len(keys)), UNKNOWN, np.int8)
    is_weak, has_class = np.zeros(matrix.shape, bool), np.zeros(len(rows), bool)
    for weak_rows, is_in_vocabulary in weak_sets:
        is_weak[rows.searchsorted(weak_rows)] |= is_in_vocabulary
    is_exclusive = np.isin(keys, cache.exclusive_labels)
    for column, own in enumerate(explicit.values()):
        is_weak[rows.searchsorted(own.rows), column] = False
        has_class[rows.searchsorted(own.positives)] |= is_exclusive[column]
    is_implied = np.ix_(has_class, is_exclusive)
    is_weak[is_implied], matrix[is_implied] = False, NEGATIVE
    matrix[is_weak] = NEGATIVE
    for column, own in enumerate(explicit.values()):
        matrix[rows.searchsorted(own.positives), column] = POSITIVE
        matrix[rows.searchsorted(own.negatives), column] = NEGATIVE
    is_kept = (matrix != UNKNOWN).any(axis=1) & (rows < row_count)
    classes, all_exclusive = (
        np.array(list(map(cache.get_name, explicit)), str),
        len(keys) > 1 and bool(is_exclusive.all()),
    )
    return Labels(rows[is_kept], matrix[is_kept], classes, all_exclusive, is_weak[is_kept] if is_weak.any() else None)
