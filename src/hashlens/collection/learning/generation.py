"""A fitted hasher with its codes. The catalog holds the hasher; the codes are derived from it, in a file beside it."""

import io
import threading
from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hashlens import hashers
from hashlens.codes import CodeIndex
from hashlens.collection.learning.features import Features, Floats
from hashlens.collection.storage.catalog import StoreError
from hashlens.collection.storage.embeddings import EmbeddingTable
from hashlens.collection.storage.hasher_records import HasherRecord
from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.store import Store
from hashlens.progress import Progress, ignore_progress

MAX_CACHED_PROBABILITIES = 1 << 25
MAX_PRECOMPUTED_ROWS = 500_000


class Generation:
    """`index` has a code for each stored embedding, with its row as the id. The file may lack the last rows."""

    def __init__(self, store: Store, record: HasherRecord, hasher: hashers.Hasher) -> None:
        self.number, self.hasher = record.generation, hasher
        self.path = store.path / record.codes_file_name
        self.index = CodeIndex(hasher.code_bits_)
        self.classes: list[str] = hasher.classes_.tolist()
        self.predictor: hashers.SupportsProbabilities | None = None
        if self.classes and isinstance(hasher, hashers.SupportsProbabilities):
            self.predictor = hasher
        self._columns = {make_label_key(name): column for column, name in enumerate(self.classes)}
        self._saved_row_count = 0
        self._lock = threading.Lock()

    @classmethod
    def load(cls, store: Store, record: HasherRecord, serialized_hasher: bytes) -> Generation:
        try:
            generation = cls(store, record, hashers.load(io.BytesIO(serialized_hasher)))
        except ValueError as error:
            raise StoreError(f"The hasher in {store.path} is unreadable. Run `hashlens train`. ({error})") from error
        with suppress(FileNotFoundError, ValueError):  # missing or damaged codes are computed again
            generation.index = CodeIndex.load(generation.path)
            generation._saved_row_count = len(generation.index)
        return generation

    def find_column(self, label: str) -> int | None:
        """Return the index of `label` in `classes`, or None if the hasher was not trained on it."""
        return self._columns.get(make_label_key(label))

    def find_classes(self, labels: list[str]) -> list[str]:
        """Return the hasher's spelling of each of `labels` that it was trained on."""
        return [self.classes[column] for column in map(self.find_column, labels) if column is not None]

    def encode_new_rows(self, table: EmbeddingTable, progress: Progress = ignore_progress) -> None:
        with self._lock:
            self._table = table
            for rows, vectors in table.iterate_chunks(len(self.index)):
                self.index.add(self.hasher.transform(vectors), rows)
                progress("Encoding", len(self.index), table.row_count)

    def needs_saving(self) -> bool:
        """Encoding a few new rows on each opening costs less than writing all the codes again."""
        unsaved_count = len(self.index) - self._saved_row_count
        return not self._saved_row_count or unsaved_count > max(1024, self._saved_row_count // 1000)

    def save(self) -> None:
        with self._lock:
            self.index.save(self.path)
            self._saved_row_count = len(self.index)

    def predict_probabilities(self, features: Features) -> Floats:
        """Return the probabilities, of shape (rows, classes). Those of this store's rows are cached if they fit."""
        assert self.predictor
        rows, (is_cached, cache) = features.rows, self._probability_cache
        if not len(rows):
            return cache[:0]
        if features.table.vectors.path != self._table.vectors.path or rows.max() >= len(is_cached):
            return self.predictor.predict_proba(features.stored_vectors)
        if (is_new := ~is_cached[rows]).any():
            cache[rows[is_new]] = self.predictor.predict_proba(features.stored_vectors[is_new])
            is_cached[rows[is_new]] = True
        return cache[rows]

    def fill_probability_cache(self) -> None:
        """Predict for every row, if that takes only seconds."""
        table = self._table
        if self.predictor and table.row_count <= min(MAX_PRECOMPUTED_ROWS, len(self._probability_cache[0])):
            for rows in np.array_split(np.arange(table.row_count), 1 + table.row_count // 4096):
                self.predict_probabilities(Features(table, rows))

    @cached_property
    def _probability_cache(self) -> tuple[NDArray[np.bool_], Floats]:
        row_count = min(2 * len(self.index), MAX_CACHED_PROBABILITIES // len(self.classes))
        return np.zeros(row_count, bool), np.zeros((row_count, len(self.classes)), np.float32)
