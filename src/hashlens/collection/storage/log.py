"""Reading the annotation log."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.log_entries import (
    DELETED_ROW,
    DIRECTORY,
    FORMAT_1_DIRECTORY,
    LABEL_TRANSITIONS,
    ROW_DIGEST_BYTES,
    Change,
    Kind,
    StoredEntry,
)
from hashlens.collection.storage.replay import ContentState, replay_entries

SELECT_ENTRIES = (
    "SELECT position, kind, content, label, value, source, detail"
    " FROM log CROSS JOIN batches ON id = batch WHERE NOT is_undone"
)

type Aliases = dict[tuple[int, str, int], str | None]  # by source, label and value


class ImportRow(NamedTuple):
    content: bytes
    position: int
    digest: bytes
    vocabulary: int | None


class LabelTransitions:
    """The renames, merges and deletions that are in effect."""

    def __init__(self, catalog: Catalog) -> None:
        self._entries: defaultdict[str, list[StoredEntry]] = defaultdict(list)
        for entry in read_label_entries(catalog, LABEL_TRANSITIONS):
            self._entries[entry[3]].append(entry)

    @property
    def labels(self) -> list[str]:
        return list(self._entries)

    def follow_label(self, label: str, position: int, *, through_merges: bool = False) -> str | None:
        """Return the current key of what was `label` at `position`, or None if it was since deleted or merged."""
        for entry_position, kind, *_, new_name in self._entries.get(label, ()):
            if entry_position > position:
                if kind == Kind.DELETE or (kind == Kind.MERGE and not through_merges):
                    return None
                return self.follow_label(make_label_key(new_name), entry_position, through_merges=through_merges)
        return label

    def add_to_entries(self, entries: list[StoredEntry]) -> list[StoredEntry]:
        """Return `entries` with the transitions that can affect them, in log order."""
        transitions: set[StoredEntry] = set()
        labels = [entry[3] for entry in entries] if self._entries else []
        while labels:
            for entry in self._entries.get(labels.pop(), ()):
                if entry not in transitions and entry[6]:
                    labels.append(make_label_key(entry[6]))
                transitions.add(entry)
        return sorted([*entries, *transitions])


def read_label_entries(catalog: Catalog, kinds: Sequence[int]) -> list[StoredEntry]:
    """Return the entries of these `kinds`, which have no content, in log order."""
    return sorted(catalog.fetch_matching(f"{SELECT_ENTRIES} AND content IS NULL AND kind IN", kinds))


def read_aliases(catalog: Catalog) -> Aliases:
    entries = read_label_entries(catalog, [Kind.ALIAS])
    return {(source, label, value): target for *_, label, value, source, target in entries}


def find_last_claims(catalog: Catalog, labels: Sequence[str]) -> list[tuple[int, str, int]]:
    """Return the source, label and position of the latest claim for each of `labels` by each automatic source."""
    query = (
        f"SELECT max(source, {DIRECTORY}), label, max(position) FROM ({SELECT_ENTRIES})"
        f" WHERE kind <= {Kind.HOLD} AND value IS NOT NULL AND source >= {FORMAT_1_DIRECTORY}"
        " AND label IN (SELECT value FROM json_each(?)) GROUP BY 1, 2"
    )
    return catalog.execute(query, json.dumps(labels)) if labels else []


def iterate_states(catalog: Catalog, contents: Iterable[bytes]) -> Iterator[dict[bytes, ContentState]]:
    """Yield, in chunks, the replayed state of `contents` and of all contents that edits connect to them."""
    transitions = LabelTransitions(catalog)
    has_edits = catalog.fetch_value(
        f"SELECT 1 FROM log INDEXED BY edits_by_old_content WHERE kind = {Kind.EDIT} LIMIT 1"
    )
    for chunk in batched(sorted(contents), 500, strict=False):
        group_by_content = _group_by_edits(catalog, chunk) if has_edits else {content: content for content in chunk}
        entries_by_group = defaultdict(list)
        for entry in catalog.fetch_matching(f"{SELECT_ENTRIES} AND content IN", group_by_content):
            entries_by_group[group_by_content[entry[2]]].append(entry)
        states: dict[bytes, ContentState] = {}
        for entries in entries_by_group.values():
            states |= replay_entries(transitions.add_to_entries(entries))
        yield {content: states.get(content) or ContentState() for content in group_by_content}


def iterate_content_states(catalog: Catalog, contents: Iterable[bytes]) -> Iterator[tuple[bytes, ContentState]]:
    """Yield each of `contents` once, with its state."""
    remaining = set(contents)
    for states in iterate_states(catalog, remaining):
        yield from ((content, state) for content, state in states.items() if content in remaining)
        remaining.difference_update(states)


def follow_edits(catalog: Catalog, content: bytes, position: int) -> bytes:
    """Return the content that `content` has become through the edits after `position`."""
    query = f"{SELECT_ENTRIES} AND kind = {Kind.EDIT} AND detail = ? AND position > ? ORDER BY position LIMIT 1"
    while edits := catalog.execute(query, content, position):
        position, _, content = edits[0][:3]
    return content


def read_import_rows(catalog: Catalog, source: int) -> dict[str, ImportRow]:
    """Return the rows that an imported file had at its last import, by the path written in it."""
    rows = {}
    query = f"{SELECT_ENTRIES} AND position > ? AND kind = {Kind.IMPORT_ROW} AND source = ? ORDER BY position"
    for page in catalog.iterate_pages(query, 0, source):
        for position, _, content, _, vocabulary, _, detail in page:
            path = os.fsdecode(detail[ROW_DIGEST_BYTES:])
            rows[path] = ImportRow(content, position, detail[:ROW_DIGEST_BYTES], vocabulary)
    return {path: row for path, row in rows.items() if row.vocabulary != DELETED_ROW}


def find_retention_position(catalog: Catalog, source: int) -> int:
    """Return the position before which the rows of `source` are retained if its file omits them."""
    entries = read_label_entries(catalog, [Kind.RETAIN_ROWS])
    return max((position for *_, position, entry_source, _ in entries if entry_source == source), default=0)


def get_import_source(catalog: Catalog, path: str | os.PathLike[str]) -> int:
    """Return the source id of the label file at the resolved `path`, registering it if it is new."""
    catalog.execute("INSERT INTO imports (path) VALUES (?) ON CONFLICT DO NOTHING", os.fsencode(path))
    return int(catalog.fetch_value("SELECT source FROM imports WHERE path = ?", os.fsencode(path)))


def read_import_paths(catalog: Catalog) -> dict[int, str]:
    return {source: os.fsdecode(path) for source, path in catalog.execute("SELECT source, path FROM imports")}


def get_next_position(catalog: Catalog) -> int:
    return int(catalog.fetch_value("SELECT coalesce(max(position), 0) + 1 FROM log"))


def find_undoable_change(catalog: Catalog, change_id: int | None = None) -> Change | None:
    """Return the change with `change_id`, or the latest, unless it has been undone."""
    query = "SELECT id, summary FROM batches WHERE summary IS NOT NULL AND NOT is_undone AND id BETWEEN ? AND ?"
    bounds = (0, 1 << 62) if change_id is None else (min(max(change_id, 0), 1 << 62),) * 2
    return next((Change(*row) for row in catalog.execute(f"{query} ORDER BY id DESC LIMIT 1", *bounds)), None)


def _group_by_edits(catalog: Catalog, contents: Iterable[bytes]) -> dict[bytes, bytes]:
    """Return a representative of the connected component of each content. Undone edits connect too."""
    neighbors: defaultdict[bytes, set[bytes]] = defaultdict(set)
    frontier, visited = set(contents), set(contents)
    while frontier:
        for column in ("content", "detail"):
            query = f"SELECT content, detail FROM log WHERE kind = {Kind.EDIT} AND {column} IN"
            for new_content, old_content in catalog.fetch_matching(query, frontier):
                neighbors[new_content].add(old_content)
                neighbors[old_content].add(new_content)
        frontier = neighbors.keys() - visited
        visited |= frontier
    group_by_content: dict[bytes, bytes] = {}
    for representative in visited:
        stack = [representative]
        while stack:
            if (content := stack.pop()) not in group_by_content:
                group_by_content[content] = representative
                stack += neighbors.get(content, ())
    return group_by_content
