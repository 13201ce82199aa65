"""Writing the backup: a label file whose extra columns hold all else that the annotations' current state has.

docs/store.md describes the columns, and `restore.py` reads them.
"""

import csv
import json
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from itertools import batched, groupby, zip_longest
from pathlib import Path
from typing import Any, TextIO

from hashlens.collection.annotations.formats.cells import escape_spreadsheet_cell
from hashlens.collection.annotations.source_history import find_aliases, find_moved_rows
from hashlens.collection.storage import annotation_queries, log
from hashlens.collection.storage.audits import read_audit_samples
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.log_entries import AUDIT, DIRECTORY, FORMAT_1_DIRECTORY, MANUAL, METADATA
from hashlens.collection.storage.replay import Annotation

HEADER = ["path", "tags", "without", "content", "sources", "details"]
SOURCE_CODES = {MANUAL: "m", AUDIT: "a", FORMAT_1_DIRECTORY: "f", DIRECTORY: "d", METADATA: "k"}
REPLACED_PREFIX = "replaced:"
MAX_SHARED_DETAIL_LENGTH = 30_000  # Excel truncates a cell at 32,767 characters

type Fact = list[Any]  # its kind, followed by its values


def write_backup(catalog: Catalog, file: TextIO, root: Path | None) -> None:
    """Write one CSV row for each annotated path, including those of missing files. `root` is the image directory."""
    with catalog.read_transaction():  # ends before `file`, which may be a slow pipe, is written
        builder = _RowBuilder(catalog, root)
        rows = list(builder.iterate_rows())
        shared_facts = list(_pack_facts(builder.iterate_shared_facts())) if rows or builder.audits else []
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(HEADER)
    for row, extra_facts in zip_longest(rows, shared_facts):
        cells, facts = row or ([""] * (len(HEADER) - 1), [])
        writer.writerow([*cells, _encode_json(all_facts) if (all_facts := facts + (extra_facts or [])) else ""])


class _RowBuilder:
    def __init__(self, catalog: Catalog, root: Path | None) -> None:
        self._moved_rows, self._import_paths = find_moved_rows(catalog, root), log.read_import_paths(catalog)
        self._catalog, self._labels = catalog, annotation_queries.read_labels(catalog)
        self._cells = {key: escape_spreadsheet_cell(label.name) for key, label in self._labels.items()}
        self._vocabularies = annotation_queries.read_vocabularies(catalog)
        self.audits = read_audit_samples(catalog)
        self._audit_positions = defaultdict(list)
        for audit in self.audits:
            self._audit_positions[audit.label].append(audit.position)
        self._used_labels: set[str] = set()
        # Numbered in the order of first use, so that equal annotations give equal files.
        self._import_numbers: dict[int, int] = {}
        self._vocabulary_numbers: dict[tuple[int, int], int] = {}

    def iterate_rows(self) -> Iterator[tuple[list[str], list[Fact]]]:
        for chunk in batched(annotation_queries.iterate_annotated_paths(self._catalog), 2000, strict=False):
            contents = {content for _, content, _ in chunk}
            annotations, weak_codes = defaultdict(list), defaultdict(list)
            for annotation in annotation_queries.read_annotations(self._catalog, contents):
                annotations[annotation.content].append(annotation)
            weak_negatives = annotation_queries.read_weak_negatives(self._catalog, contents)
            for content, *key in sorted(weak_negatives, key=lambda entry: self._import_paths[entry[2]]):
                weak_codes[content].append(key)
            for path, content, is_replaced in chunk:
                numbers = self._vocabulary_numbers
                codes = [f"w{numbers.setdefault((key[0], key[1]), len(numbers))}" for key in weak_codes[content]]
                digest = "" if content == path.encode(errors="surrogateescape") else content.hex()
                # No other program may take the annotations of an overwritten file for those of its successor.
                path = f"{REPLACED_PREFIX}{digest[:8]}:{path}" if is_replaced else path
                cells, facts = self._build_row(path, digest, annotations[content], codes)
                moved_rows = self._moved_rows.get(content, ())
                yield cells, facts + [["row", self._encode_source(source), written] for source, written in moved_rows]

    def iterate_shared_facts(self) -> Iterator[Fact]:
        """Yield the facts that belong to no row. Call it after `iterate_rows`."""
        for (vocabulary_id, source), number in self._vocabulary_numbers.items():
            labels = [key for key in self._vocabularies.get(vocabulary_id, ()) if key in self._used_labels]
            for chunk in batched(labels, 100, strict=False):
                yield ["weak", number, self._encode_source(source), *chunk]
        aliases = find_aliases(self._catalog).items()
        yield from (["alias", self._encode_source(source), *key, target] for (source, *key), target in sorted(aliases))
        paths = self._import_paths
        yield from (["import", number, paths[source]] for source, number in self._import_numbers.items())
        labels_in_use = {key: label for key, label in self._labels.items() if key in self._used_labels}
        for chunk in batched((key for key, label in labels_in_use.items() if label.is_exclusive), 100, strict=False):
            yield ["exclusive", *chunk]
        yield from (["keyword", key, *label.keyword_path] for key, label in labels_in_use.items() if label.keyword_path)
        for number, audit in enumerate(sorted(self.audits, key=lambda audit: audit.label)):
            yield ["audit", number, audit.label, audit.summary, len(audit.contents)]
            for index, (content, inclusion, predicted) in enumerate(audit.contents):
                yield ["sample", number, index, content.hex(), inclusion, predicted]

    def _build_row(
        self, path: str, digest: str, annotations: list[Annotation], weak_codes: list[str]
    ) -> tuple[list[str], list[Fact]]:
        columns: tuple[list[tuple[str, str]], list[tuple[str, str]]] = [], []  # positives, negatives
        facts: list[Fact] = []
        for annotation in annotations:
            key = annotation.label
            self._used_labels.add(key)
            code = self._encode_source(annotation.source) + "!" * annotation.is_confirmed
            if key in self._audit_positions and (
                audit_count := bisect(self._audit_positions[key], annotation.position)
            ):
                code += f"@{audit_count}"
            if annotation.value is not None:
                columns[not annotation.value].append((code, self._cells.get(key) or escape_spreadsheet_cell(key)))
                facts += [["boxes", key, *json.loads(annotation.boxes)]] if annotation.boxes else []
            elif annotation.held_value is not None:
                name = self._labels[key].name if key in self._labels else key
                facts.append(["held", name, annotation.held_value, code])
            else:
                facts.append(["removed", key])
        positives, negatives = (sorted(column, key=lambda pair: pair[0]) for column in columns)
        runs = ((code, len(list(run))) for code, run in groupby(code for code, _ in positives + negatives))
        codes = [code if count == 1 else f"{code}*{count}" for code, count in runs]
        label_cells = (";".join(cell for _, cell in column) for column in (positives, negatives))
        return [escape_spreadsheet_cell(path), *label_cells, digest, " ".join(codes + weak_codes)], facts

    def _encode_source(self, source: int) -> str:
        return SOURCE_CODES.get(source) or f"i{self._import_numbers.setdefault(source, len(self._import_numbers))}"


def _pack_facts(facts: Iterator[Fact]) -> Iterator[list[Fact]]:
    """Yield `facts` in groups that each fit a spreadsheet cell."""
    group: list[Fact] = []
    length = 0
    for fact in facts:
        fact_length = len(_encode_json(fact)) + 1
        if group and length + fact_length > MAX_SHARED_DETAIL_LENGTH:
            yield group
            group, length = [], 0
        group.append(fact)
        length += fact_length
    if group:
        yield group


def _encode_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
