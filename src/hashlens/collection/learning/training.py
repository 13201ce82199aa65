"""Fitting a hasher, and committing it together with its codes."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.learning.training_data import build_label_matrix
from hashlens.collection.storage import hasher_records
from hashlens.collection.storage.embeddings import Rows, Vectors
from hashlens.collection.storage.hasher_records import HasherRecord
from hashlens.collection.storage.log import get_next_position
from hashlens.progress import Progress

if TYPE_CHECKING:
    from hashlens.hashers import Labels

MAX_UNLABELED_ROWS = 50_000
MAX_UNLABELED_VALUES = 30_000_000
MAX_GROWTH_FACTOR = 1.25


def is_hasher_stale(snapshot: Snapshot) -> bool:
    """Return whether the annotations or settings changed since the fit, or the collection grew by a quarter."""
    if not snapshot.used_row_count or (record := snapshot.hasher_record) is None:
        return bool(snapshot.used_row_count)
    has_grown = snapshot.used_row_count > MAX_GROWTH_FACTOR * record.fitted_row_count
    return has_grown or record.training_digest != snapshot.training_digest


@contextmanager
def preserve_training_digest(get_snapshot: Callable[[], Snapshot]) -> Iterator[None]:
    """Keep a current hasher current across a renumbering of the rows, on which its digest depends."""
    snapshot = get_snapshot()
    was_current = snapshot.hasher_record and snapshot.hasher_record.training_digest == snapshot.training_digest
    position = get_next_position(snapshot.catalog)
    yield
    with snapshot.catalog.write_transaction():
        if was_current and position == get_next_position(snapshot.catalog):
            hasher_records.write_training_digest(snapshot.catalog, get_snapshot().training_digest)


def build_training_set(snapshot: Snapshot) -> tuple[Vectors, Labels, Rows]:
    """Return the annotated embeddings with a seeded sample of the others, their labels, and the annotated rows."""
    if not snapshot.table or not snapshot.used_row_count:
        raise ValueError("The collection is empty, so there is nothing to train on. Index some images first.")
    labels = build_label_matrix(snapshot.label_cache, snapshot.table.row_count)
    sample_size = min(MAX_UNLABELED_ROWS, MAX_UNLABELED_VALUES // snapshot.table.dim)
    rows = np.union1d(labels.rows, snapshot.sample_rows(sample_size, excluded_rows=labels.rows))
    return snapshot.table.take(rows), replace(labels, rows=rows.searchsorted(labels.rows)), labels.rows


def refresh_hasher(snapshot: Snapshot, progress: Progress) -> bool:
    """Train if the hasher is stale, and return whether it was. Otherwise encode new rows, if there are any."""
    if is_stale := is_hasher_stale(snapshot):
        train_hasher(snapshot, progress)
    elif snapshot.hasher_record and snapshot.table:
        codes_path = snapshot.store.path / snapshot.hasher_record.codes_file_name
        vectors_path = snapshot.table.vectors.path
        if not codes_path.exists() or (
            vectors_path.exists() and codes_path.stat().st_mtime_ns < vectors_path.stat().st_mtime_ns
        ):
            snapshot.load_generation(progress)
    return is_stale


def train_hasher(snapshot: Snapshot, progress: Progress) -> None:
    """The caller holds the "train" lock. Searches use the previous generation until the new one is committed."""
    from hashlens.collection.learning.generation import Generation

    store, settings, digest = snapshot.store, snapshot.store.settings, snapshot.training_digest
    progress("Training", 0, None)
    vectors, labels, annotated_rows = build_training_set(snapshot)
    hasher = settings.make_hasher().fit(vectors, labels)
    del vectors, labels
    table = snapshot.table
    assert table
    number = hasher_records.get_next_generation(store.catalog)
    codes_path = table.get_derived_path(f"codes-{number}.index")
    record = HasherRecord(number, settings.method, hasher.code_bits_, digest, snapshot.used_row_count, codes_path.name)
    generation = Generation(store, record, hasher)
    generation.encode_new_rows(table, progress)
    generation.save()
    hasher.save(serialized := io.BytesIO())
    hasher_records.write_hasher(store.catalog, table.id, record, annotated_rows, serialized.getvalue())
    snapshot.cache_generation(generation)
    for obsolete_path in set(store.path.glob("*codes-*.index")) - {codes_path}:
        with suppress(OSError):  # Windows cannot delete a file that is mapped; the next training does
            obsolete_path.unlink()
