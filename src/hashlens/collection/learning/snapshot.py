"""The state of a store that searches need, cached until the next write."""

import threading
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from hashlens.collection.storage import annotation_queries, filters, hasher_records, items
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows, read_active_table, read_unused_rows
from hashlens.collection.storage.filters import ItemFilter
from hashlens.collection.storage.label_names import make_label_key, normalize_label
from hashlens.collection.storage.label_state import AnnotatedRows, LabelCount, LabelRowCache
from hashlens.collection.storage.store import Store
from hashlens.hashers import check_known_label
from hashlens.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from hashlens.collection.learning.generation import Generation

MAX_CACHED_LABELS = 256


class Snapshot:
    """Values are read on first use, so they may include rows past `table.row_count` that were appended since."""

    def __init__(self, store: Store, previous: Snapshot | None) -> None:
        self.store, self.catalog = store, store.catalog
        with self.catalog.read_transaction():
            self.revision = self.catalog.get_revision()
            table, self.hasher_record = read_active_table(store), hasher_records.read_hasher_record(self.catalog)
            self.items_version, self._labels_version = store.read_versions()
            # An annotation changes neither the items nor other labels, so what was read about those stays valid.
            same_items = previous if previous and previous.items_version == self.items_version else None
            self.unused_rows: Rows = same_items.unused_rows if same_items else read_unused_rows(self.catalog)
        self._item_cache: dict[str, Any] = same_items._item_cache if same_items else {}
        is_cache_valid = same_items and same_items._labels_version == self._labels_version
        self.label_cache: LabelRowCache = (
            same_items.label_cache if same_items and is_cache_valid else LabelRowCache(self.catalog)
        )
        self.table: EmbeddingTable | None = previous.table if previous and previous.table == table else table
        #: Objects derived from the table, under keys of their modules' choice. Snapshots of one table id share it.
        self.table_cache: dict[Any, Any] = {}
        if previous and previous.table and table and previous.table.id == table.id:
            self.table_cache = previous.table_cache
        self._lock = self.table_cache.setdefault("generation lock", threading.Lock())
        self._generations: dict[int, Generation] = self.table_cache.setdefault("generations", {})
        self._get_annotated_rows = lru_cache(MAX_CACHED_LABELS)(self.label_cache.get_annotated_rows)

    @property
    def used_row_count(self) -> int:
        """The number of searchable rows. Identical files count once."""
        return self.table.row_count - len(self.unused_rows) if self.table else 0

    @property
    def item_count(self) -> int:
        if "item count" not in self._item_cache:
            self._item_cache["item count"] = items.count_items(self.catalog)
        return int(self._item_cache["item count"])

    @cached_property
    def label_counts(self) -> dict[str, LabelCount]:
        """The counts of every label, by display name."""
        return self.label_cache.get_label_counts()

    @cached_property
    def annotated_item_counts(self) -> annotation_queries.AnnotatedItemCounts:
        return annotation_queries.count_annotated_items(self.catalog)

    @cached_property
    def exclusive_labels(self) -> frozenset[str]:
        return frozenset(map(self.label_cache.get_name, self.label_cache.exclusive_labels))

    @cached_property
    def all_annotated_rows(self) -> Rows:
        """The ascending rows with an explicit annotation for any label."""
        row_sets = [own.rows[own.values >= 0] for own in self.label_cache.get_explicit_rows().values()]
        return np.unique(np.concatenate([np.empty(0, np.int64), *row_sets]))

    @cached_property
    def training_digest(self) -> str:
        settings = self.store.settings
        return self.label_cache.compute_training_digest(settings.method, settings.bits)

    def find_label(self, word: str) -> str | None:
        """Return the display name of the label that `word` denotes, or None if there is no such label."""
        try:
            return annotation_queries.find_label_name(self.catalog, make_label_key(word))
        except ValueError:  # no label can have this name
            return None

    def require_label(self, word: str) -> str:
        """Return `find_label(word)`, or raise a ValueError that lists similar labels."""
        return self.find_label(word) or check_known_label(normalize_label(word), list(self.label_counts))

    def get_annotated_rows(self, label: str) -> AnnotatedRows:
        """Return the rows annotated for `label`. They are empty if there is no such label."""
        try:
            key = make_label_key(label)
        except ValueError:
            key = ""
        return self._get_annotated_rows(key)

    def get_filtered_rows(self, item_filter: ItemFilter) -> Rows | None:
        """Return the ascending rows of the matching items, or None if `item_filter` has no condition."""
        if item_filter == filters.NO_FILTER:
            return None
        last: tuple[ItemFilter, Rows | None] | None = self._item_cache.get("last filter")
        if last is None or last[0] != item_filter:
            last = self._item_cache["last filter"] = item_filter, filters.find_filtered_rows(self.catalog, item_filter)
        return last[1]

    def sample_rows(self, max_count: int, excluded_rows: Rows) -> Rows:
        """Return a seeded, ascending sample of the searchable rows. The cost is proportional to the table's size."""
        is_eligible = np.ones(self.table.row_count if self.table else 0, bool)
        is_eligible[self.unused_rows] = False
        is_eligible[excluded_rows[excluded_rows < len(is_eligible)]] = False
        rows = np.flatnonzero(is_eligible)
        if len(rows) <= max_count:
            return rows
        return np.sort(np.random.default_rng(0).choice(rows, max_count, replace=False))

    def load_generation(self, progress: Progress = ignore_progress) -> Generation | None:
        """Return the fitted hasher with a code for every row, or None before the first training."""
        if self.hasher_record is None or self.table is None:
            return None
        with self._lock:
            generation = self._generations.get(self.hasher_record.generation) or self._read_generation(self.table)
        if generation:
            generation.encode_new_rows(self.table, progress)
            if generation.needs_saving():
                with suppress(OSError):  # a read-only store is still searchable
                    generation.save()
        return generation

    def cache_generation(self, generation: Generation) -> None:
        """Keep `generation` for this snapshot and later ones."""
        self._generations[generation.number] = generation
        for number in sorted(self._generations)[:-2]:
            self._generations.pop(number, None)

    def _read_generation(self, table: EmbeddingTable) -> Generation | None:
        from hashlens.collection.learning.generation import Generation

        # A training may have replaced this snapshot's hasher. The newer one is valid for the same table.
        if not (stored := hasher_records.read_serialized_hasher(self.catalog, table.id)):
            return None
        generation = self._generations.get(stored[0].generation) or Generation.load(self.store, *stored)
        self.cache_generation(generation)
        return generation
