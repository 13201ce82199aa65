"""`IndexUpdater`: keeps an inverted file, in memory and on disk, consistent with an append-only array."""

import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from hashlens.files import write_atomically
from hashlens.neighbors.exact import Embeddings, Rows, is_small
from hashlens.neighbors.index import EmbeddingIndex
from hashlens.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from hashlens.neighbors.inverted_file import InvertedFile

# Each step has a cost proportional to the row count, so it runs when a fixed fraction of the rows is new.
RETRAINING_GROWTH = 2.0
RECALIBRATION_GROWTH = 1.2
SAVING_GROWTH = 1 + 1 / 64
ENCODING_GROWTH = 1 + 1 / 4096
MAX_UNENCODED_ROWS = 64  # that are tolerated at any size

logger = logging.getLogger("hashlens")


class IndexUpdater:
    """Serves the versions of one append-only array. The file at `path` is a cache: it may be missing or unwritable.

    Threads may share an updater, and processes its file.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._inverted_file: InvertedFile | None = None
        self._saved_count = 0

    def create_index(self, embeddings: Embeddings, unused_rows: Rows | None = None) -> EmbeddingIndex:
        """Return the index of this version of the array. Centroids are trained only if there are none."""
        if is_small(embeddings):
            return EmbeddingIndex(embeddings, unused_rows)
        with self._lock:
            current = self._load_latest_file(embeddings)
            current = self._encode_new_rows(current, embeddings) if current else self._build_inverted_file(embeddings)
        # A version that is older than the inverted file, in a race with a writer, is scanned exactly.
        return EmbeddingIndex(embeddings, unused_rows, current if current.row_count <= len(embeddings) else None)

    def update_file(self, embeddings: Embeddings, progress: Progress = ignore_progress) -> None:
        """Train, encode, calibrate and save as needed for the latest version of the array."""
        if is_small(embeddings):
            return
        with self._lock:
            current = self._load_latest_file(embeddings)
            if not current or not current.row_count <= len(embeddings) < RETRAINING_GROWTH * current.trained_count:
                self._build_inverted_file(embeddings, progress)
                return
            current = self._encode_new_rows(current, embeddings, progress)
            if current.row_count > RECALIBRATION_GROWTH * current.calibration.row_count:
                self._save_inverted_file(current.calibrate_search(embeddings), embeddings)
            elif current.row_count > SAVING_GROWTH * self._saved_count or not self._path.exists():
                self._save_inverted_file(current, embeddings)

    def _load_latest_file(self, embeddings: Embeddings) -> InvertedFile | None:
        """Return the inverted file in memory or, if another process may have a better one, that on disk."""
        from hashlens.neighbors.inverted_file import InvertedFile

        current = self._inverted_file
        if not current or len(embeddings) > RECALIBRATION_GROWTH * current.calibration.row_count:
            loaded = InvertedFile.load(self._path, embeddings)
            if loaded and loaded.calibration.row_count > (current.calibration.row_count if current else 0):
                self._saved_count = loaded.row_count
                if loaded.row_count > len(embeddings):
                    return loaded  # unchecked, so not kept
                self._inverted_file = loaded
        return self._inverted_file

    def _encode_new_rows(
        self, current: InvertedFile, embeddings: Embeddings, progress: Progress = ignore_progress
    ) -> InvertedFile:
        if len(embeddings) > max(ENCODING_GROWTH * current.row_count, current.row_count + MAX_UNENCODED_ROWS):
            current = self._inverted_file = current.add_rows(embeddings, progress)
        return current

    def _build_inverted_file(self, embeddings: Embeddings, progress: Progress = ignore_progress) -> InvertedFile:
        from hashlens.neighbors.inverted_file import InvertedFile

        if progress is ignore_progress:
            logger.info("Building the search index of %d embeddings.", len(embeddings))
        inverted_file = InvertedFile.build(embeddings, progress)
        self._save_inverted_file(inverted_file, embeddings)
        return inverted_file

    def _save_inverted_file(self, inverted_file: InvertedFile, embeddings: Embeddings) -> None:
        self._inverted_file, self._saved_count = inverted_file, inverted_file.row_count
        try:
            with write_atomically(self._path) as file:
                inverted_file.write_archive(file, embeddings)
        except OSError as error:
            logger.warning("Could not save the search index, so the next process will compute it again: %s", error)
