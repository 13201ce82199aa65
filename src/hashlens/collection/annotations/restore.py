"""Restoring a backup by content, with its sources. It never overrides a manual annotation of this store."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Set
from itertools import product
from pathlib import Path

from hashlens.collection.annotations.backup import REPLACED_PREFIX, SOURCE_CODES
from hashlens.collection.annotations.backup_reader import Backup, BackupRow
from hashlens.collection.annotations.declarations import declare_labels
from hashlens.collection.annotations.importing import (
    ImportResult,
    check_single_class,
    find_conflicts,
    format_file_name,
    make_mismatch_error,
)
from hashlens.collection.annotations.source_history import find_aliases
from hashlens.collection.storage import annotation_queries, items, log
from hashlens.collection.storage.audits import make_audit_entry, read_audit_samples
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.item_updates import add_detached_contents, find_known_contents
from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.log_entries import (
    FORMAT_1_IMPORT,
    MANUAL,
    UNKNOWN_ROW_DIGEST,
    Entry,
    Kind,
    has_manual_rank,
)
from hashlens.collection.storage.log_writer import append_batch
from hashlens.collection.storage.replay import ContentState

_REPLACED_PATH_PREFIX = re.compile(f"^{REPLACED_PREFIX}[0-9a-f]*:")


def restore_backup(
    catalog: Catalog, root: Path | None, file: Path, backup: Backup, partial: bool, exclusive: bool
) -> ImportResult:
    """Apply `backup` as one change. With `partial`, its weak negatives are left out."""
    names = list(dict.fromkeys(a.name for row in backup.rows for a in row.annotations if a.value is not None))
    if exclusive:
        check_single_class((row.path, [a.name for a in row.annotations if a.value]) for row in backup.rows)
    class_keys = set(map(make_label_key, names)) if exclusive else backup.exclusive_keys
    with catalog.write_transaction():
        rows_by_content, edits, unmatched_paths = _match_rows(catalog, root, backup.rows)
        builder = _RestoreBuilder(catalog, file, backup, class_keys)
        for content, state in log.iterate_content_states(catalog, rows_by_content):
            builder.add_row(rows_by_content[content], content, state, partial)
        builder.add_aliases(rows_by_content.keys())
        builder.add_audits()
        labels = annotation_queries.read_labels(catalog)
        body = [entry for _, stage in sorted(builder.entries_by_stage.items()) for entry in stage] + edits
        declarations = declare_labels(catalog, names if body else (), class_keys if body else ())
        declarations += [
            Entry(Kind.KEYWORD_PATH, label=key, detail=json.dumps(levels))
            for key, levels in backup.keyword_paths.items()
            if body and not (key in labels and labels[key].keyword_path)
        ]
        change = append_batch(catalog, declarations + body, f"restore {format_file_name(file)}") if body else None
        paths = {content: row.path for content, row in rows_by_content.items()}
        conflicts = find_conflicts(catalog, builder.claims, paths)
    return ImportResult(len(backup.rows) - len(unmatched_paths), unmatched_paths, conflicts, 0, len(edits), change)


def _match_rows(
    catalog: Catalog, root: Path | None, rows: list[BackupRow]
) -> tuple[dict[bytes, BackupRow], list[Entry], list[str]]:
    """Return the row for each content, uncertain edits for files that have changed, and the unmatched paths."""
    digests = [row.content if root else None for row in rows]
    item_contents, detached_contents = find_known_contents(catalog, filter(None, digests))
    unknown_paths = [row.path for row, digest in zip(rows, digests, strict=True) if digest not in item_contents]
    matches = items.match_items(catalog, root, unknown_paths)
    described_contents = set(digests)
    rows_by_content: dict[bytes, BackupRow] = {}
    edits, unmatched_paths, detached = [], [], []
    for row, content in zip(rows, digests, strict=True):
        if content not in item_contents:
            content_at_path = matches.get(row.path, (None, None))[0]
            if content is None:
                content = content_at_path
            elif (edited_content := log.follow_edits(catalog, content, 0)) != content:
                content = edited_content
            elif content_at_path and content_at_path not in described_contents and content not in detached_contents:
                # The backup has no pixels to compare, so an edit cannot be told from an unrelated photo.
                edits.append(Entry(Kind.EDIT, content_at_path, value=False, detail=content))
            else:
                unmatched_paths.append(row.path)
                detached.append((content, _REPLACED_PATH_PREFIX.sub("", row.path)))
        if content is None:
            unmatched_paths.append(row.path)
        if content is None and not root:  # an id is its own content, and may be added later
            detached.append((content := os.fsencode(row.path), row.path))
        if content:
            rows_by_content.setdefault(content, row)
    if rows and len(unmatched_paths) == len(rows) and not detached_contents:
        raise make_mismatch_error(catalog, rows[0].path)
    add_detached_contents(catalog, detached)
    return rows_by_content, edits, unmatched_paths


class _RestoreBuilder:
    """Collects entries in stages, so that each annotation precedes or follows its label's audits as it did."""

    def __init__(self, catalog: Catalog, file: Path, backup: Backup, class_keys: set[str]) -> None:
        self._catalog, self._file, self._backup = catalog, file, backup
        self._class_keys = class_keys | {
            key for key, label in annotation_queries.read_labels(catalog).items() if label.is_exclusive
        }
        self._sources = {code: source for source, code in SOURCE_CODES.items()}
        self._aliases = {
            (self._get_source(code), label, value): target for (code, label, value), target in backup.aliases.items()
        }
        self._vocabulary_ids: dict[int, int] = {}
        self._first_position = log.get_next_position(catalog)
        self.entries_by_stage: defaultdict[int, list[Entry]] = defaultdict(list)
        self.claims: list[Entry] = []  # including those that are not written

    def add_row(self, row: BackupRow, content: bytes, state: ContentState, partial: bool) -> None:
        manual_claims = [claim for claim in state.claims.values() if has_manual_rank(claim.source)]
        manual_keys = {claim.label for claim in manual_claims if claim.value is not None or claim.source == MANUAL}
        has_manual_class = any(claim.value and claim.label in self._class_keys for claim in manual_claims)
        row_sources: dict[int, list[int]] = {}  # the vocabulary numbers for each imported file
        for name, value, boxes, code, kind, audit_count in row.annotations:
            key, source = make_label_key(name), self._get_source(code)
            entry = Entry(kind, content, key, value, source, boxes)
            self.claims.append(entry)
            if has_manual_rank(source):
                is_needed = key not in manual_keys and not (has_manual_class and value and key in self._class_keys)
            else:
                is_needed = (key, value, source) not in (claim[:3] for claim in state.claims.values())
            if is_needed:
                self.entries_by_stage[2 * audit_count].append(entry)
            if source >= FORMAT_1_IMPORT:
                row_sources[source] = []
        for number in () if partial else row.vocabulary_numbers:
            if number in self._backup.vocabularies:
                row_sources.setdefault(self._get_source(self._backup.vocabularies[number][0]), []).append(number)
        written_paths = {self._get_source(code): paths for code, paths in row.written_paths.items()}
        for source in (row_sources.keys() | written_paths.keys()) - {source for source, _ in state.vocabularies}:
            vocabularies: list[int | None] = [*map(self._get_vocabulary_id, row_sources.get(source, ()))]
            paths = written_paths.get(source) or [_REPLACED_PATH_PREFIX.sub("", row.path)]
            for path, (index, vocabulary) in product(paths, enumerate(vocabularies or [None])):
                detail = UNKNOWN_ROW_DIGEST + os.fsencode(path) + b"\0" * index  # one path has one vocabulary
                self.entries_by_stage[0].append(Entry(Kind.IMPORT_ROW, content, None, vocabulary, source, detail))

    def add_aliases(self, listed_contents: Set[bytes]) -> None:
        """Apply the renames and deletions of the backup's store to what this store took from the same sources."""
        contents = annotation_queries.find_annotated_contents(self._catalog, {label for _, label, _ in self._aliases})
        for content, state in log.iterate_content_states(self._catalog, contents):
            for (source, key), (label, value, *_) in state.claims.items():
                if label == key and value is not None and (source, key, value) in self._aliases:
                    self.entries_by_stage[-2].append(Entry(Kind.ANNOTATE, content, key, None, source))
                    if (target := self._aliases[source, key, value]) and content not in listed_contents:
                        self.entries_by_stage[-1].append(Entry(Kind.ANNOTATE, content, target, value, source))
        current_aliases = find_aliases(self._catalog)
        for (source, label, value), target in self._aliases.items():
            if current_aliases.get((source, label, value), label) != target:
                self.entries_by_stage[0].append(Entry(Kind.ALIAS, None, label, value, source, target))

    def add_audits(self) -> None:
        existing = [
            (audit.label, audit.summary, [entry[1:] for entry in audit.contents])
            for audit in read_audit_samples(self._catalog)
        ]
        for label, index, summary, contents in self._backup.audits:
            if (label, summary, [entry[1:] for entry in contents]) not in existing:
                self.entries_by_stage[2 * index + 1].append(make_audit_entry(label, summary, contents))

    def _get_source(self, code: str) -> int:
        if code not in self._sources:
            self._sources[code] = log.get_import_source(self._catalog, self._backup.import_paths.get(code, self._file))
        return self._sources[code]

    def _get_vocabulary_id(self, number: int) -> int:
        if number not in self._vocabulary_ids:
            code, labels = self._backup.vocabularies[number]
            vocabulary_id = self._vocabulary_ids[number] = self._first_position + len(self._vocabulary_ids)
            entry = Entry(Kind.VOCABULARY, None, None, vocabulary_id, self._get_source(code), json.dumps(labels))
            self.entries_by_stage[0].append(entry)
        return self._vocabulary_ids[number]
