"""Importing a label file. A file is identified by its resolved path, and a re-import applies only its changes."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hashlens.collection.annotations.declarations import declare_labels
from hashlens.collection.annotations.editing import encode_boxes
from hashlens.collection.annotations.records import ALL_OTHERS, LabelRecord
from hashlens.collection.annotations.statements import diff_statements
from hashlens.collection.storage import annotation_queries, items, log
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.log_entries import (
    DELETED_ROW,
    ROW_DIGEST_BYTES,
    UNKNOWN_ROW_DIGEST,
    Change,
    Entry,
    Kind,
)
from hashlens.collection.storage.log_writer import append_batch

logger = logging.getLogger("hashlens")


@dataclass(frozen=True)
class ImportResult:
    item_count: int  # rows with annotations that match an item
    unmatched_paths: list[str]  # rows that match no item
    conflicts: list[tuple[str, str]] = field(default_factory=list)  # (path, label) that a manual annotation outranks
    retracted_count: int = 0  # annotations of the previous import that the file no longer has
    review_count: int = 0  # items of a backup whose file has changed, and whose annotations are held for review
    change: Change | None = None  # None if the import changed nothing


def import_records(
    catalog: Catalog, root: Path | None, file: Path, records: Sequence[LabelRecord], partial: bool, exclusive: bool
) -> ImportResult:
    """Apply the `records` of `file` as one change. `root` is the image directory, or None for ids."""
    if exclusive:
        check_single_class((record.path, record.positives) for record in records)
    matches = items.match_items(catalog, root, (record.path for record in records))
    with catalog.write_transaction():
        source = log.get_import_source(catalog, file)
        previous_rows = log.read_import_rows(catalog, source)
        if records and not matches and not any(record.path in previous_rows for record in records):
            raise make_mismatch_error(catalog, records[0].path)
        builder = _ImportBuilder(catalog, source, records, partial)
        for record in records:
            builder.add_record(record, matches.get(record.path, (None, None))[0], previous_rows.get(record.path))
        retained_count = builder.resolve_omitted_rows(previous_rows, {record.path for record in records})
        claims = diff_statements(catalog, source, builder.statements)
        claimed_keys = {claim.label for claim in claims if claim.value is not None}
        names = builder.names
        class_keys = {make_label_key(name) for name in (names if exclusive else _list_classes(records))}
        class_keys = {
            key for key in class_keys if key in claimed_keys or annotation_queries.find_label_name(catalog, key)
        }
        class_keys -= annotation_queries.find_exclusive_labels(catalog, class_keys) - claimed_keys
        entries = declare_labels(catalog, [name for name in names if make_label_key(name) in claimed_keys], class_keys)
        entries += builder.row_entries + claims
        change = append_batch(catalog, entries, f"import {format_file_name(file)}") if entries else None
        conflicts = find_conflicts(catalog, claims, builder.path_by_content)
    if retracted_count := sum(claim.value is None for claim in claims):
        logger.warning(
            f"Removed {retracted_count:,} annotations that {format_file_name(file)} had at its last import and no"
            " longer has. To keep them, run `hashlens label undo` and import the file under another name."
        )
    if retained_count:
        logger.info(
            f"{format_file_name(file)} shares under half of its items with its last import, so the annotations of the"
            f" {retained_count:,} items that it omits are kept. To retract them, list those items without tags."
        )
    return ImportResult(builder.item_count, builder.unmatched_paths, conflicts, retracted_count, change=change)


class _ImportBuilder:
    """Collects what the file states about each content, and the entries that record its rows."""

    def __init__(self, catalog: Catalog, source: int, records: Sequence[LabelRecord], partial: bool) -> None:
        self._catalog, self._source, self._partial = catalog, source, partial
        self.names = list(dict.fromkeys(name for record in records for name in record.positives + record.negatives))
        self.statements: dict[bytes, dict[str, tuple[int, str | None]]] = {}
        self.path_by_content: dict[bytes, str] = {}
        self.row_entries: list[Entry] = []
        self.unmatched_paths: list[str] = []
        self.item_count = 0
        self._first_position, self._aliases = log.get_next_position(catalog), log.read_aliases(catalog)
        self._vocabulary_ids: dict[tuple[str, ...], int] = {}
        self._stored_vocabularies = {
            detail: vocabulary_id
            for *_, vocabulary_id, entry_source, detail in log.read_label_entries(catalog, [Kind.VOCABULARY])
            if entry_source == source
        }

    def add_record(self, record: LabelRecord, content: bytes | None, previous: log.ImportRow | None) -> None:
        """`content` is that of the item at the record's path, and `previous` the same row at the last import."""
        boxes = {make_label_key(name): encode_boxes(label_boxes) for name, label_boxes in record.boxes.items()}
        statement: dict[str, tuple[int, str | None]] = {make_label_key(name): (0, None) for name in record.negatives}
        statement |= {key: (1, boxes.get(key)) for key in map(make_label_key, record.positives)}
        written = {key: value for key, (value, _) in statement.items()} if record.has_pixel_boxes else statement
        digest = hashlib.blake2b(repr(sorted(written.items())).encode(), digest_size=ROW_DIGEST_BYTES).digest()
        content_at_path, previous_content = content, previous and previous.content
        if previous and content != previous.content:
            previous_content = log.follow_edits(self._catalog, previous.content, previous.position)
            # An unchanged row still describes the same photo, even if that has moved or been overwritten.
            if content is None or previous.digest in (digest, UNKNOWN_ROW_DIGEST):
                content = previous_content
        if content is None:
            self.unmatched_paths.append(record.path)
            return
        self.path_by_content[content] = record.path
        is_unchanged = previous and previous.digest in (digest, UNKNOWN_ROW_DIGEST)
        if record.has_pixel_boxes and is_unchanged and (not boxes or content != content_at_path):
            self.item_count += 1
            return  # the photo is not at the row's path, so its boxes cannot be scaled again
        merged = self.statements.setdefault(content, {})
        merged |= {key: claim for key, claim in statement.items() if key not in merged or claim[0] > merged[key][0]}
        vocabulary = self._get_vocabulary_id(record)
        self.item_count += bool(statement or vocabulary)
        if not previous or (previous_content, previous.digest, previous.vocabulary) != (content, digest, vocabulary):
            self._add_row_entry(record.path, content, digest, vocabulary)

    def resolve_omitted_rows(self, rows: dict[str, log.ImportRow], paths: set[str]) -> int:
        """Retract or retain the earlier `rows` that are not among `paths`, and return how many items are retained.

        A file that shares under half of its items with its last import (by Jaccard index) is not a revision but
        another set of annotations under the same name, which retracts no row.
        """
        if rows.keys() <= paths:
            return 0
        retention_position = log.find_retention_position(self._catalog, self._source)
        listed, last_contents, omitted_rows = self.path_by_content.keys(), set(), []
        for path, row in rows.items():
            content = (
                row.content if row.content in listed else log.follow_edits(self._catalog, row.content, row.position)
            )
            # A backup does not record which version of the file a row is from.
            is_retractable = row.position >= retention_position and row.digest != UNKNOWN_ROW_DIGEST
            if is_retractable:
                last_contents.add(content)
            if path not in paths and (is_retractable or content in listed):
                omitted_rows.append((path, row, content))
        is_revision = 2 * len(last_contents & listed) >= len(last_contents | listed)
        retained_count = 0 if is_revision else len(last_contents - listed)
        for path, row, current_content in omitted_rows:
            if is_revision or current_content in listed:  # the latter has another path now
                for content in {row.content, current_content}:
                    self.statements.setdefault(content, {})
                    self._add_row_entry(path, content, row.digest, DELETED_ROW)
        if retained_count and self.row_entries:
            self.row_entries.append(Entry(Kind.RETAIN_ROWS, value=self._first_position, source=self._source))
        return retained_count

    def _add_row_entry(self, path: str, content: bytes, digest: bytes, value: int | None) -> None:
        self.row_entries.append(Entry(Kind.IMPORT_ROW, content, None, value, self._source, digest + os.fsencode(path)))

    def _get_vocabulary_id(self, record: LabelRecord) -> int | None:
        """Return the id of the set of labels for which `record` is a weak negative."""
        # A row with only negatives does not claim to list what the image shows.
        names = (ALL_OTHERS if record.positives else ()) if record.weak_negatives is None else record.weak_negatives
        if self._partial or not names:
            return None
        if names not in self._vocabulary_ids:
            aliases = self._aliases
            keys = map(make_label_key, self.names if names == ALL_OTHERS else names)
            detail = json.dumps(sorted({alias for key in keys if (alias := aliases.get((self._source, key, 0), key))}))
            if detail not in self._stored_vocabularies:
                vocabulary_id = self._stored_vocabularies[detail] = self._first_position + len(self.row_entries)
                self.row_entries.append(Entry(Kind.VOCABULARY, None, None, vocabulary_id, self._source, detail))
            self._vocabulary_ids[names] = self._stored_vocabularies[detail]
        return self._vocabulary_ids[names]


def check_single_class(positives_by_path: Iterable[tuple[str, Sequence[str]]]) -> None:
    for path, positives in positives_by_path:
        if len(positives) > 1:
            raise ValueError(f'"{path}" has {len(positives)} labels, so they cannot be exclusive.')


def make_mismatch_error(catalog: Catalog, example_path: str) -> ValueError:
    catalog_path = next(items.iterate_paths(catalog), None)
    comparison = f'the collection has paths like "{catalog_path}"' if catalog_path else "the collection is empty"
    return ValueError(
        f'No row of the label file matches an item: it has paths like "{example_path}", and {comparison}.'
    )


def format_file_name(file: Path) -> str:
    return f'"{os.fsencode(file.name).decode(errors="replace")}"'


def find_conflicts(catalog: Catalog, claims: list[Entry], paths: dict[bytes, str]) -> list[tuple[str, str]]:
    """Return the path and display name for each of `claims` whose value is not the current one."""
    labels = annotation_queries.read_labels(catalog)
    outranked = annotation_queries.find_outranked_claims(
        catalog, [claim for claim in claims if claim.value is not None]
    )
    return sorted((paths[content], labels[key].name if key in labels else key) for content, key in outranked)


def _list_classes(records: Iterable[LabelRecord]) -> list[str]:
    return [name for record in records for name in record.exclusive]
