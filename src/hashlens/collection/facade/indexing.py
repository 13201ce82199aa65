"""The methods of `Collection` that ingest items, reclaim space and fit the hasher."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from hashlens.collection.facade.base import CollectionBase
from hashlens.collection.ingest import external_vectors
from hashlens.collection.ingest.linking import UpdateCounts
from hashlens.collection.learning import training
from hashlens.collection.storage import tables
from hashlens.collection.storage.embeddings import Vectors
from hashlens.collection.thumbnails import delete_orphaned_thumbnails
from hashlens.encoders import DEVICES
from hashlens.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from hashlens.hashers import Labels

# Rows of removed external vectors are reclaimed once they exceed both this count and half of the rows in use.
MIN_RECLAIMED_ROWS = 256


class IndexingMethods(CollectionBase):
    def update(
        self,
        executor: Executor | None = None,
        *,
        workers: int | None = None,
        device: str = "auto",
        progress: Progress = ignore_progress,
    ) -> UpdateCounts:
        """Ingest new, changed, moved and removed files.

        `executor` decodes and embeds them, `workers` at a time, on `device`: "auto", "cpu", "cuda" or "mps".
        """
        from hashlens.collection.ingest.update import DirectoryUpdate

        if device not in DEVICES:
            raise ValueError(f"device must be one of {', '.join(DEVICES)}, got {device!r}.")
        with self._store.lock_job("index"):
            store, snapshot, counts = self._store, self._get_snapshot(), UpdateCounts()
            table, source = snapshot.table, store.source
            if external_vectors.has_mirrored_source(store, table):
                counts = external_vectors.mirror_source(store, source, progress)
            elif not table or table.has_images:
                encoder = store.select_encoder(table.encoder_arguments if table else None)
                counts = DirectoryUpdate(store, encoder, progress, device, executor, workers).apply_changes()
                if self._get_snapshot().items_version != snapshot.items_version:
                    delete_orphaned_thumbnails(store)
            self._finish_ingest(progress)
        return counts

    def add(
        self,
        ids: Sequence[str],
        vectors: ArrayLike,
        *,
        replace: bool = False,
        attributes: external_vectors.Attributes | None = None,
    ) -> None:
        """Add external vectors atomically. With `replace`, an existing id gets the new vector and keeps its labels.

        `attributes` maps names to columns of values, parallel to `ids`, for the `where` filter.
        """
        with self._store.lock_job("index"):
            external_vectors.add_vectors(self._store, ids, vectors, replace, attributes)
            self._finish_ingest(ignore_progress)

    def remove(self, ids: Sequence[str]) -> None:
        """Remove external vectors. Their annotations apply again if the ids are added again."""
        with self._store.lock_job("index"):
            external_vectors.remove_vectors(self._store, ids)
            self._finish_ingest(ignore_progress)

    def compact(self, *, progress: Progress = ignore_progress) -> int:
        """Delete the embeddings of missing files and of earlier encoders, and return the number of bytes freed.

        Annotations stay. A missing file that returns is embedded again.
        """
        with self._store.lock_job("index"), self._store.lock_job("train"):
            size = self._store.measure_size()
            self._compact_tables(progress)
            self._catalog.release_free_pages()
            self._update_derived_files(progress)
            return max(0, size - self._store.measure_size())

    @property
    def is_behind(self) -> bool:
        """Whether `train` would fit the hasher on different data."""
        return training.is_hasher_stale(self._get_snapshot())

    @property
    def generation(self) -> int:
        """The number of the latest training; 0 while there is no hasher."""
        return record.generation if (record := self._get_snapshot().hasher_record) else 0

    def train(self, *, progress: Progress = ignore_progress) -> None:
        """Fit the hasher on the current annotations, and encode every item. Searches continue meanwhile."""
        with self._store.lock_job("train"):
            training.train_hasher(self._get_snapshot(), progress)

    def refresh(self, *, progress: Progress = ignore_progress) -> bool:
        """Train if `is_behind`, and return whether it was. Otherwise only encode new items."""
        with self._store.lock_job("train"):
            return training.refresh_hasher(self._get_snapshot(), progress)

    def training_set(self) -> tuple[Vectors, Labels]:
        """Return what `train` fits on: the annotated embeddings with a sample of the others, and their labels."""
        return training.build_training_set(self._get_snapshot())[:2]

    def _finish_ingest(self, progress: Progress) -> None:
        snapshot = self._get_snapshot()
        has_external_vectors = snapshot.table and not snapshot.table.has_images
        if has_external_vectors and len(snapshot.unused_rows) > max(MIN_RECLAIMED_ROWS, snapshot.used_row_count // 2):
            with self._store.try_lock_job("train") as is_locked:  # a training relies on the row numbers
                if is_locked:
                    self._compact_tables(progress)
        self._update_derived_files(progress)

    def _compact_tables(self, progress: Progress) -> None:
        """The caller holds both locks."""
        with training.preserve_training_digest(self._get_snapshot):
            tables.compact_tables(self._store, progress)
        self._get_snapshot().load_generation(progress)
