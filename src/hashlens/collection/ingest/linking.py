"""Linking files to items, so that annotations and item numbers follow a photo through moves and edits."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.annotations.automatic import DirectoryClasses, apply_directory_labels, apply_metadata_labels
from hashlens.collection.storage import item_updates, scan_results
from hashlens.collection.storage.embeddings import EmbeddingTable, find_content_row, read_tables
from hashlens.collection.storage.item_updates import FileLink
from hashlens.collection.storage.log_entries import Entry, Kind
from hashlens.collection.storage.log_writer import append_batch
from hashlens.collection.storage.store import Store
from hashlens.collection.storage.tables import modify_items
from hashlens.images import FINGERPRINT_BYTES, KeywordPath, Match, match_fingerprints
from hashlens.progress import Progress


@dataclass
class UpdateCounts:
    """What an update found."""

    added: int = 0
    changed: int = 0
    moved: int = 0
    removed: int = 0
    skipped: int = 0
    embedded: int = 0  # new embeddings; copies and moves need none
    held: int = 0  # changed items whose annotations are now held for review
    unsupported: dict[str, int] = field(default_factory=dict)  # other media files, by extension


class ReadFile(NamedTuple):
    link: FileLink
    keyword_paths: Sequence[KeywordPath]


class Linker:
    def __init__(self, store: Store, counts: UpdateCounts) -> None:
        self._store, self._catalog, self._counts = store, store.catalog, counts
        self._classes = DirectoryClasses(store.source) if store.settings.labels_from_folders else None
        self._overwritten: list[tuple[bytes, ReadFile]] = []  # with the old content

    def link_files(self, files: Sequence[ReadFile]) -> None:
        """Link `files` in the caller's transaction, except the overwritten ones, which `finish_scan` links."""
        known = item_updates.read_contents(self._catalog, (file.link.path for file in files))
        new_files, unchanged_files = [], []
        for file in files:
            old_content, row = known.get(file.link.path, (None, None))
            if old_content is None:
                new_files.append(file)
            elif old_content == file.link.content:
                unchanged_files.append(file)
                self._counts.added += row is None
            else:  # only a complete scan shows whether the old content has moved elsewhere
                self._overwritten.append((old_content, file))
        item_updates.update_items(self._catalog, (file.link for file in unchanged_files))
        moved_count = item_updates.add_items(self._catalog, [file.link for file in new_files])
        self._counts.moved += moved_count
        self._counts.added += len(new_files) - moved_count
        self._apply_labels(new_files + unchanged_files)

    def finish_scan(self, progress: Progress) -> None:
        """Link the overwritten files, and mark those that are gone as missing."""
        if self._overwritten:
            self._link_overwritten_files(self._match_overwritten_files(progress))
        for page in scan_results.iterate_vanished_pages(self._catalog):
            with modify_items(self._catalog):
                for path, content in page:
                    item_updates.mark_missing(self._catalog, path, content)
                self._apply_classes({content for _, content in page if content})
            self._counts.removed += len(page)
        scan_results.finish_scan(self._catalog)

    def _match_overwritten_files(self, progress: Progress) -> list[Match]:
        tables = list(read_tables(self._store).values())
        old_contents = {old_content for old_content, _ in self._overwritten}
        new_contents = {file.link.content for _, file in self._overwritten}
        matches = []
        for old_content, ((path, _, content), _) in self._overwritten:
            has_moved = old_content in new_contents or item_updates.has_arrived(self._catalog, old_content, path)
            if has_moved and (content in old_contents or item_updates.find_known_contents(self._catalog, [content])[0]):
                match = Match.DIFFERENT  # the files were renamed, and even frames of a burst keep their own labels
            else:
                match = match_fingerprints(*(self._read_fingerprint(tables, key) for key in (old_content, content)))
            matches.append(Match.DIFFERENT if has_moved and match is Match.UNCERTAIN else match)
            progress("Comparing", len(matches), len(self._overwritten))
        return matches

    def _link_overwritten_files(self, matches: list[Match]) -> None:
        """One transaction, since files may have exchanged their contents."""
        catalog, edited, replaced, edits = self._catalog, [], [], []
        for (old_content, file), match in zip(self._overwritten, matches, strict=True):
            if match is Match.DIFFERENT:
                replaced.append(file.link)
            else:
                edited.append(file.link)
                edits.append(Entry(Kind.EDIT, file.link.content, value=match is Match.SAME, detail=old_content))
        old_contents = {old_content for old_content, _ in self._overwritten}
        with modify_items(catalog):
            item_updates.detach_items(catalog, [link.path for link in replaced])
            item_updates.add_items(catalog, replaced)
            item_updates.reattach_contents(catalog, old_contents - {link.content for link in replaced})
            item_updates.update_items(catalog, edited)
            if edits:
                append_batch(catalog, edits)
            self._apply_labels([file for _, file in self._overwritten])
            self._apply_classes(old_contents)
        self._counts.changed += len(matches)
        self._counts.held += len(item_updates.find_held_contents(catalog, (link.content for link in edited)))

    def _read_fingerprint(self, tables: list[EmbeddingTable], content: bytes) -> NDArray[np.uint8]:
        """Return the most complete fingerprint that any table has for `content`, or zeros."""
        best = np.zeros(FINGERPRINT_BYTES, np.uint8)
        for table in tables:
            if (row := find_content_row(self._catalog, table, content)) is not None:
                best = max(best, table.get_fingerprint(row), key=np.count_nonzero)
        return best

    def _apply_labels(self, files: list[ReadFile]) -> None:
        self._apply_classes({file.link.content for file in files})
        if keywords := [(link.content, os.fsdecode(link.path), paths) for link, paths in files if paths]:
            apply_metadata_labels(self._catalog, keywords)

    def _apply_classes(self, contents: set[bytes]) -> None:
        if self._classes:
            apply_directory_labels(
                self._catalog, self._classes, scan_results.list_current_paths(self._catalog, contents)
            )
