"""The annotations of each label as rows of the embedding table, cached by the label's version."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hashlens.collection.storage import annotation_queries
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.embeddings import Rows
from hashlens.collection.storage.records import Box

RECENT_COUNT = 100


@dataclass(frozen=True)
class LabelCount:
    """The field names are JSON keys of the HTTP API."""

    yes: int
    no: int
    exclusive: bool
    recent_yes_rate: float  # the share of positives among the label's latest 100 annotations


@dataclass(frozen=True, eq=False)
class AnnotatedRows:
    """The rows that are annotated for one label. The four sets are ascending and disjoint."""

    positives: Rows
    negatives: Rows  # explicit
    implied_negatives: Rows  # positive for another exclusive label
    weak_negatives: Rows  # listed by an imported file without this label
    positive_positions: Rows  # log positions, parallel to `positives`
    negative_positions: Rows
    boxes: dict[int, list[Box]]  # of positive rows
    confirmed: Rows  # a user reviewed the annotation and kept it

    @cached_property
    def version(self) -> str:
        """A digest that changes only when the rows or boxes do."""
        row_sets = self.positives, self.negatives, self.implied_negatives, self.weak_negatives
        return _compute_digest([*row_sets, repr(self.boxes).encode()])


@dataclass(frozen=True, eq=False)
class ExplicitRows:
    """The explicit annotations of one label. The arrays are parallel, and ascending by row."""

    rows: Rows
    values: Rows  # 1, 0, or -1 for an annotation that does not count, and is no weak negative either
    positions: Rows
    is_confirmed: Rows
    boxes: dict[int, list[Box]]

    @cached_property
    def positives(self) -> Rows:
        return self.rows.compress(self.values == 1)

    @cached_property
    def negatives(self) -> Rows:
        return self.rows.compress(self.values == 0)

    @cached_property
    def digest(self) -> str:
        return _compute_digest([self.positives, self.negatives])


class LabelRowCache:
    """Valid while the catalog's `items_version` and `labels_version` stay the same."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._values: dict[tuple[str, str], tuple[int, Any]] = {}
        self._vocabulary_rows: dict[int, Rows] = {}

    @cached_property
    def labels(self) -> dict[str, annotation_queries.Label]:
        return annotation_queries.read_labels(self._catalog)

    @cached_property
    def vocabularies(self) -> dict[int, frozenset[str]]:
        return {key: frozenset(labels) for key, labels in annotation_queries.read_vocabularies(self._catalog).items()}

    @cached_property
    def exclusive_labels(self) -> list[str]:
        return [key for key, label in self.labels.items() if label.is_exclusive]

    def get_name(self, label: str) -> str:
        return self.labels[label].name if label in self.labels else label

    def get_label_counts(self) -> dict[str, LabelCount]:
        """Return the counts over the searchable items, by display name."""
        counts = self._get_current(self._read_count, None)
        return {self.get_name(label): count for label, count in counts.items() if count}

    def get_explicit_rows(self, labels: Iterable[str] | None = None) -> dict[str, ExplicitRows]:
        """Return the explicit annotations of `labels`, by default of all, ordered by key."""
        return self._get_current(self._read_explicit_rows, labels)

    def get_vocabulary_rows(self, vocabulary_id: int) -> Rows:
        if vocabulary_id not in self._vocabulary_rows:
            self._vocabulary_rows[vocabulary_id] = np.unique(
                self._catalog.fetch_integers(
                    "SELECT group_concat(row) FROM weak_negatives CROSS JOIN items USING (content)"
                    " WHERE vocabulary = ?",
                    vocabulary_id,
                )
            )
        return self._vocabulary_rows[vocabulary_id]

    def get_annotated_rows(self, label: str) -> AnnotatedRows:
        is_exclusive = label in self.labels and self.labels[label].is_exclusive
        by_label = self.get_explicit_rows(self.exclusive_labels if is_exclusive else [label])
        own = by_label.pop(label, None) or self._read_explicit_rows(label)
        implied = _subtract_rows([other.positives for other in by_label.values()], own.rows[own.values >= 0])
        weak_sets = [self.get_vocabulary_rows(key) for key, labels in self.vocabularies.items() if label in labels]
        return AnnotatedRows(
            own.positives,
            own.negatives,
            implied,
            _subtract_rows(weak_sets, np.concatenate([own.rows, implied])),
            own.positions[own.values == 1],
            own.positions[own.values == 0],
            own.boxes,
            own.rows[(own.is_confirmed == 1) & (own.values >= 0)],
        )

    def compute_training_digest(self, method: str, bits: int | None) -> str:
        """Return a digest of all that a hasher is fitted on, other than the embeddings."""
        digests = {key: rows.digest for key, rows in self.get_explicit_rows().items() if (rows.values >= 0).any()}
        weak = sorted(
            (sorted(labels & digests.keys()), _compute_digest([self.get_vocabulary_rows(key)]))
            for key, labels in self.vocabularies.items()
        )
        exclusive_labels = [label for label in self.exclusive_labels if label in digests]
        return _compute_digest([json.dumps([method, bits, digests, exclusive_labels, weak]).encode()])

    def _get_current[T](self, read: Callable[[str], T], labels: Iterable[str] | None) -> dict[str, T]:
        """Return `read(label)` for the labels that were ever annotated, calling it only if the version changed."""
        query, values = "SELECT label, version FROM label_versions", {}
        catalog = self._catalog
        versions = (
            catalog.execute(query) if labels is None else catalog.fetch_matching(f"{query} WHERE label IN", labels)
        )
        for label, version in sorted(versions):
            # A write between the two reads stores a newer value under the older version, which is then read again.
            cached = self._values.get((read.__name__, label))
            if cached is None or cached[0] != version:
                cached = self._values[read.__name__, label] = version, read(label)
            values[label] = cached[1]
        return values

    def _read_explicit_rows(self, label: str) -> ExplicitRows:
        tables = "annotations CROSS JOIN items USING (content) WHERE label = ? AND +row IS NOT NULL"
        with self._catalog.read_transaction():
            fields = self._catalog.fetch_integers(
                f"SELECT group_concat(concat_ws(',', row, coalesce(value, -1), position, is_confirmed)) FROM {tables}",
                label,
            ).reshape(-1, 4)
            boxes = self._catalog.execute(f"SELECT row, boxes FROM {tables} AND value AND boxes IS NOT NULL", label)
        rows, values, positions, is_confirmed = fields[np.unique(fields[:, 0], return_index=True)[1]].T
        boxes_by_row = {row: list(map(tuple, json.loads(text))) for row, text in sorted(boxes)}
        return ExplicitRows(rows, values, positions, is_confirmed, boxes_by_row)

    def _read_count(self, label: str) -> LabelCount | None:
        if not annotation_queries.find_label_name(self._catalog, label):
            return None
        tables = "annotations CROSS JOIN items USING (content) WHERE label = ?1 AND value IS NOT NULL"
        positive_count, count, recent_rate = self._catalog.execute(
            f"SELECT total(value), count(*), (SELECT avg(value) FROM (SELECT DISTINCT content, value FROM {tables}"
            f" ORDER BY position DESC LIMIT ?2)) FROM {tables} AND +row IS NOT NULL",
            *(label, RECENT_COUNT),
        )[0]
        is_exclusive = label in self.labels and self.labels[label].is_exclusive
        return LabelCount(int(positive_count), count - int(positive_count), is_exclusive, recent_rate or 0.0)


def read_keyword_paths(catalog: Catalog) -> dict[str, tuple[str, ...]]:
    """Return, by display name, the levels of each label that was read from a hierarchical keyword."""
    return {
        label.name: label.keyword_path
        for label in annotation_queries.read_labels(catalog).values()
        if label.keyword_path
    }


def _subtract_rows(row_sets: list[Rows], excluded_rows: Rows) -> Rows:
    """Return the ascending union of the ascending `row_sets`, without `excluded_rows`."""
    if not row_sets:
        return np.empty(0, np.int64)
    rows = np.sort(np.concatenate(row_sets), kind="stable")
    return rows[(np.diff(rows, prepend=-1) > 0) & ~np.isin(rows, excluded_rows)]


def _compute_digest(parts: Iterable[Any]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()
