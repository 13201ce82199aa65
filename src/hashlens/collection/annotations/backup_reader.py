"""Parsing the file that `backup.write_backup` writes."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hashlens.collection.annotations.backup import HEADER, Fact
from hashlens.collection.annotations.editing import encode_boxes
from hashlens.collection.annotations.formats.cells import split_labels, unescape_spreadsheet_cell
from hashlens.collection.annotations.formats.spreadsheets import list_candidate_tables
from hashlens.collection.storage.audits import AuditSample
from hashlens.collection.storage.label_names import make_label_key, normalize_label
from hashlens.collection.storage.log_entries import Kind
from hashlens.collection.storage.records import check_box

_CODE = re.compile(r"([mafdk]|i\d+)(!)?(?:@(\d+))?(?:\*(\d{1,5}))?")


class BackupAnnotation(NamedTuple):
    name: str
    value: int | None  # None for a removal
    boxes: str | None
    source_code: str
    kind: int
    audit_count: int  # the audits of its label that preceded it


class BackupRow(NamedTuple):
    path: str
    content: bytes | None  # None for an id
    annotations: list[BackupAnnotation]
    vocabulary_numbers: list[int]
    written_paths: dict[str, list[str]]  # by source code, where a label file has another path for this content


@dataclass
class Backup:
    rows: list[BackupRow] = field(default_factory=list)
    import_paths: dict[str, str] = field(default_factory=dict)  # by source code
    vocabularies: dict[int, tuple[str, list[str]]] = field(default_factory=dict)  # source code, label keys
    aliases: dict[tuple[str, str, int], str | None] = field(default_factory=dict)  # by source code, label and value
    exclusive_keys: set[str] = field(default_factory=set)
    keyword_paths: dict[str, list[str]] = field(default_factory=dict)
    audits: list[AuditSample] = field(default_factory=list)  # `position` is the index among its label's audits


def read_backup(file: Path) -> Backup | None:
    """Return the contents of `file`, or None if it is another kind of label file."""
    if file.is_dir() or file.suffix.lower() in (".json", ".jsonl", ".ndjson", ".xml", ".parquet", ".yaml", ".yml"):
        return None
    for table in list_candidate_tables(file):
        header: list[str] = []
        with suppress(ValueError):  # with the wrong separator, quotes appear misplaced
            header = next((cells for _, cells in islice(table(), 5) if set(HEADER) <= set(cells)), [])
        if not header:
            continue
        parser, columns = _BackupParser(), [header.index(name) for name in HEADER]
        rows = table()
        next(line for line, cells in rows if cells == header)
        for line, cells in rows:
            try:
                parser.add_row(*(cells[column] if column < len(cells) else "" for column in columns))
            except (ValueError, TypeError, RecursionError) as error:
                raise ValueError(f"{file}, line {line}: invalid backup row: {error}") from None
        return parser.build_backup(file)
    return None


class _BackupParser:
    def __init__(self) -> None:
        self._backup = Backup()
        self._audits: dict[int, tuple[str, dict[str, Any], int]] = {}
        self._samples: defaultdict[int, dict[int, tuple[bytes, float, float]]] = defaultdict(dict)

    def add_row(self, path: str, tags: str, without: str, content: str, sources: str, details: str) -> None:
        values = [(name, 1) for name in split_labels(tags)] + [(name, 0) for name in split_labels(without)]
        codes, vocabulary_numbers = _parse_sources(sources)
        if len(codes) != len(values):  # the user has edited the row
            codes = (("m", Kind.ANNOTATE, 0),) * len(values)
        if len({make_label_key(name) for name, _ in values}) < len(values):
            raise ValueError("it has a label twice.")
        boxes: dict[str, str | None] = {}
        annotations: list[BackupAnnotation] = []
        written_paths: dict[str, list[str]] = {}
        for fact in json.loads(details) if details else ():
            match fact:
                case ["row", str(code), str(written_path)]:
                    written_paths.setdefault(code, []).append(written_path)
                case _:
                    self._add_fact(fact, boxes, annotations)
        annotations += [
            BackupAnnotation(name, value, boxes.get(make_label_key(name)) if boxes and value else None, *code)
            for (name, value), code in zip(values, codes, strict=True)
        ]
        if path:
            row = unescape_spreadsheet_cell(path), bytes.fromhex(content) or None, annotations, vocabulary_numbers
            self._backup.rows.append(BackupRow(*row, written_paths))
        elif annotations:
            raise ValueError("it has labels but no path.")

    def build_backup(self, file: Path) -> Backup:
        audit_counts: defaultdict[str, int] = defaultdict(int)
        for number, (label, summary, size) in sorted(self._audits.items()):
            if len(self._samples[number]) != size:
                raise ValueError(f'{file}: rows with a part of the audit of "{label}" are missing. Use the whole file.')
            contents = [entry for _, entry in sorted(self._samples[number].items())]
            self._backup.audits.append(AuditSample(label, audit_counts[label], summary, contents))
            audit_counts[label] += 1
        return self._backup

    def _add_fact(self, fact: Fact, boxes: dict[str, str | None], annotations: list[BackupAnnotation]) -> None:
        backup = self._backup
        match fact:
            case ["boxes", str(label), *label_boxes]:
                boxes[make_label_key(label)] = encode_boxes(map(check_box, label_boxes))
            case ["held", str(name), 0 | 1 as value, str(code)] if code:
                source_code, _, audit_count = _parse_sources(code)[0][0]
                annotations.append(
                    BackupAnnotation(normalize_label(name), value, None, source_code, Kind.HOLD, audit_count)
                )
            case ["removed", str(name)]:
                annotations.append(BackupAnnotation(normalize_label(name), None, None, "m", Kind.CONFIRM, 0))
            case ["weak", int(number), str(code), *labels]:
                backup.vocabularies.setdefault(number, (code, []))[1].extend(map(make_label_key, labels))
            case ["import", int(number), str(path)]:
                backup.import_paths[f"i{number}"] = path
            case ["alias", str(code), str(label), 0 | 1 as value, str() | None as target]:
                backup.aliases[code, make_label_key(label), value] = target and make_label_key(target)
            case ["exclusive", *labels]:
                backup.exclusive_keys.update(map(make_label_key, labels))
            case ["keyword", str(label), *levels]:
                backup.keyword_paths[make_label_key(label)] = list(map(str, levels))
            case ["audit", int(number), str(label), dict(summary), int(size)]:
                self._audits[number] = make_label_key(label), summary, size
            case ["sample", int(number), int(index), str(content), inclusion, predicted] if 0 < inclusion <= 1:
                self._samples[number][index] = bytes.fromhex(content), float(inclusion), float(predicted)
            case _:
                raise ValueError(f"unknown detail {fact!r:.60}.")


@lru_cache(maxsize=1024)
def _parse_sources(cell: str) -> tuple[tuple[tuple[str, int, int], ...], list[int]]:
    """Return the source code, entry kind and audit count of each annotation, and the vocabulary numbers."""
    codes: list[tuple[str, int, int]] = []
    vocabulary_numbers = []
    for token in cell.split():
        if token.startswith("w"):
            vocabulary_numbers.append(int(token[1:]))
        elif match := _CODE.fullmatch(token):
            codes += [(match[1], Kind.CONFIRM if match[2] else Kind.ANNOTATE, int(match[3] or 0))] * int(match[4] or 1)
        else:
            raise ValueError(f"unknown source {token!r:.60}.")
    return tuple(codes), vocabulary_numbers
