"""Updating a collection from its image directory: scan, embed what is new, and commit in batches."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import closing
from itertools import batched, chain

import numpy as np

from hashlens.collection.ingest.linking import Linker, ReadFile, UpdateCounts
from hashlens.collection.ingest.scan import NO_STAMP, DirectoryWalker, find_differences
from hashlens.collection.storage import item_updates, items, scan_results, tables
from hashlens.collection.storage.embeddings import EmbeddingTable, find_content_row, read_active_table
from hashlens.collection.storage.item_updates import FileLink
from hashlens.collection.storage.permissions import restrict_store
from hashlens.collection.storage.store import Store
from hashlens.encoders import DEFAULT_ENCODER, Encoder, RegionQuantizer, dump_encoder
from hashlens.images import FINGERPRINT_BYTES, FINGERPRINT_VERSION
from hashlens.pipeline import FileTask, process_files
from hashlens.progress import Progress

MAX_BATCH_SIZE = 4096
MAX_BATCH_SECONDS = 1.0

logger = logging.getLogger("hashlens")


class DirectoryUpdate:
    """One run, under the "index" lock. After a crash, the next run continues from the last commit."""

    def __init__(
        self,
        store: Store,
        encoder: Encoder,
        progress: Progress,
        device: str,
        executor: Executor | None,
        workers: int | None,
    ) -> None:
        self._store, self._catalog, self._encoder, self._progress = store, store.catalog, encoder, progress
        self._settings, self._root = store.settings, store.source
        self._path_prefix = os.path.join(os.fsencode(self._root), b"")
        self._device, self._executor, self._worker_count = device, executor, workers
        self._counts = UpdateCounts()
        self._pending_contents: set[bytes] = set()  # requested from the pipeline, and not committed
        self._failures: dict[bytes | None, FileTask] = {}

    def apply_changes(self) -> UpdateCounts:
        if not self._root.is_dir():
            raise FileNotFoundError(
                f"The directory {self._root} does not exist. If it has moved, give its new path with its --store."
            )
        active_table = read_active_table(self._store)
        has_differences = self._scan_directory()
        self._table = self._open_table(active_table)
        if active_table is None or active_table.id != self._table.id:
            self._change_table(has_previous=active_table is not None)
            has_differences = self._scan_directory() if active_table else has_differences
        if has_differences:
            linker = Linker(self._store, self._counts)
            total = scan_results.count_present_files(self._catalog)
            for batch in self._process_tasks("Indexing", self._iterate_scanned_tasks(), total, self._claim_content):
                self._commit_batch(batch, linker)
            linker.finish_scan(self._progress)
        self._update_fingerprints()
        if self._store.complete_task("announce encoder") and self._encoder.name != DEFAULT_ENCODER:
            logger.warning(
                "This collection keeps its encoder, %s. New collections use %s, which finds any word and small objects."
                " To switch, run `hashlens index` with `--encoder %s`; labels are kept.",
                *(self._encoder.name, DEFAULT_ENCODER, DEFAULT_ENCODER),
            )
        return self._counts

    def _scan_directory(self) -> bool:
        walker, count = DirectoryWalker(self._root, self._settings), 0
        scan_results.clear_results(self._catalog)
        for batch in batched(find_differences(walker, scan_results.iterate_stamps(self._catalog)), 5000, strict=False):
            scan_results.add_results(self._catalog, batch)
            count += len(batch)
            self._progress("Scanning", count, None)
        restrict_store(self._store.path, walker.access)
        self._counts.unsupported = dict(walker.unsupported_counts.most_common())
        return count > 0

    def _open_table(self, table: EmbeddingTable | None) -> EmbeddingTable:
        encoder, arguments = self._encoder, dump_encoder(self._encoder)
        if table is None or (table.signature, table.encoder_arguments) != (encoder.signature, arguments):
            region_bytes = RegionQuantizer(encoder.dim, len(encoder.region_boxes)).record_bytes
            table = tables.open_table(self._store, encoder.signature, arguments, encoder.dim, region_bytes)
        for row_file in table.row_files:
            row_file.check_size()
        if table.fingerprints.width < FINGERPRINT_BYTES:
            table = tables.replace_fingerprints(self._store, table, {})
        return table

    def _change_table(self, has_previous: bool) -> None:
        """Embed every file into the new table, which searches use only once it is complete."""
        if has_previous:
            files = scan_results.iterate_unchanged_files(self._catalog, self._table.id, 0)
            tasks = chain((self._make_task(path, None, b"", key) for path, key in files), self._iterate_scanned_tasks())
            item_count, failures = items.count_items(self._catalog), []
            total = item_count + scan_results.count_present_files(self._catalog)
            for batch in self._process_tasks("Embedding", tasks, total, self._claim_content):
                self._commit_batch(batch, None)
                failures += [task for task in batch if task.error and task.context[1] is None]
            if len(failures) > max(1, item_count // 10):
                raise OSError(
                    f"The encoder was not changed, since {len(failures):,} indexed images could not be embedded again,"
                    f" such as {os.fsdecode(failures[0].path)}: {failures[0].error}."
                )
        tables.activate_table(self._catalog, self._table)

    def _update_fingerprints(self) -> None:
        """Compute the current fingerprints and the attributes of images that an earlier version embedded."""
        if not (total := item_updates.count_outdated_fingerprints(self._catalog, self._table.id)):
            return
        scan_results.clear_results(self._catalog)
        files = scan_results.iterate_unchanged_files(self._catalog, self._table.id, FINGERPRINT_VERSION)
        tasks = (FileTask(self._path_prefix + path, digest=content, needs_fingerprint=True) for path, content in files)
        results = chain.from_iterable(self._process_tasks("Fingerprinting", tasks, total, lambda _: False))
        # Each chunk rewrites the fingerprint file, so their number is bounded.
        for chunk in batched(results, max(MAX_BATCH_SIZE, self._table.row_count // 10), strict=False):
            if records := {task.digest: task.record for task in chunk if task.digest and task.record}:
                with tables.modify_items(self._catalog):
                    attributes = ((content, record.attributes) for content, record in records.items())
                    item_updates.write_image_attributes(self._catalog, attributes)
                fingerprints = {content: record.fingerprint for content, record in records.items()}
                self._table = tables.replace_fingerprints(self._store, self._table, fingerprints)

    def _iterate_scanned_tasks(self) -> Iterator[FileTask]:
        return (self._make_task(*fields) for fields in scan_results.iterate_present_files(self._catalog))

    def _make_task(self, path: bytes, stamp: bytes | None, sidecars: bytes, content: bytes | None) -> FileTask:
        return FileTask(
            self._path_prefix + path,
            context=(path, stamp),
            digest=content,
            read_keywords=self._settings.labels_from_metadata and content is None,
            sidecar_names=tuple(os.fsdecode(sidecars).split("/")) if sidecars else (),
        )

    def _claim_content(self, content: bytes) -> bool:
        """Return whether `content` needs embedding, which is true only for the first file that has it."""
        if content in self._pending_contents or find_content_row(self._catalog, self._table, content) is not None:
            return False
        self._pending_contents.add(content)
        return True

    def _process_tasks(
        self, stage: str, tasks: Iterable[FileTask], total: int, needs_embedding: Callable[[bytes], bool]
    ) -> Iterator[list[FileTask]]:
        """Yield the completed tasks in batches that are bounded in size and in time."""
        self._progress(stage, 0, total)
        self._pending_contents, self._failures = set(), {}
        batch, deadline = [], time.monotonic() + MAX_BATCH_SECONDS
        results = process_files(
            tasks,
            self._encoder,
            needs_embedding,
            device=self._device,
            executor=self._executor,
            worker_count=self._worker_count,
        )
        with closing(results):
            for count, task in enumerate(results, 1):
                self._progress(stage, min(count, total), total)
                batch.append(task)
                if len(batch) >= MAX_BATCH_SIZE or time.monotonic() >= deadline:
                    yield batch
                    batch, deadline = [], time.monotonic() + MAX_BATCH_SECONDS
        if batch:
            yield batch

    def _commit_batch(self, batch: list[FileTask], linker: Linker | None) -> None:
        records = {task.digest: task.record for task in batch if task.is_new and task.digest and task.record}
        columns = [(record.vector, record.fingerprint, record.region_record) for record in records.values()]
        arrays = (np.array([column[index] for column in columns]) for index in range(3))
        with tables.append_rows(self._catalog, self._table, *arrays) as extended_table:
            item_updates.register_contents(self._catalog, self._table.id, records, self._table.row_count)
            item_updates.write_image_attributes(
                self._catalog, ((key, value.attributes) for key, value in records.items())
            )
            if linker:
                self._link_batch(batch, linker)
        self._table = extended_table
        self._pending_contents.difference_update(records)
        self._counts.embedded += len(records)

    def _link_batch(self, batch: list[FileTask], linker: Linker) -> None:
        files, skipped_files = [], []
        for task in batch:
            path, stamp = task.context
            if task.error and task.is_new:
                self._failures[task.digest] = task
            # The copies of a file that could not be embedded were not decoded themselves.
            outcome = task if task.error else self._failures.get(task.digest, task)
            if outcome.error or not task.digest:
                skipped_files.append((path, NO_STAMP if outcome.is_transient else stamp, str(outcome.error)))
            else:
                files.append(ReadFile(FileLink(path, stamp, task.digest), task.keyword_paths))
        item_updates.skip_files(self._catalog, skipped_files)
        linker.link_files(files)
        self._counts.skipped += len(skipped_files)
