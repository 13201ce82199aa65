"""Reading items by path, number or row."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.directories import get_path_range, resolve_directory
from hashlens.collection.storage.embeddings import Rows
from hashlens.collection.storage.filters import ItemFilter, compile_filter
from hashlens.collection.storage.path_matching import match_paths
from hashlens.collection.storage.records import Box, Hit, Item, ItemReference
from hashlens.collection.storage.store import resolve_path

_COLUMNS = (
    "number, items.path, row, content, width, height, capture_time, camera,"
    " (SELECT json_group_array(json_array(coalesce(name, label), annotations.value, json(boxes)))"
    " FROM annotations LEFT JOIN labels USING (label) WHERE content = items.content AND annotations.value IS NOT NULL)"
)
_JOIN_ATTRIBUTES = "LEFT JOIN image_attributes USING (content)"
_SELECT_ITEMS = f"SELECT {_COLUMNS} FROM items {_JOIN_ATTRIBUTES} WHERE +row IS NOT NULL"


def find_item(catalog: Catalog, key: int | str) -> Item | None:
    """Return the searchable item with this number or exact path."""
    column, value = ("path", os.fsencode(key)) if isinstance(key, str) else ("number", min(max(key, 0), 1 << 62))
    return next(iter(_make_items(catalog.execute(f"{_SELECT_ITEMS} AND {column} = ?", value))), None)


def list_items(
    catalog: Catalog, directory: str | None, after_path: str, limit: int, item_filter: ItemFilter | None = None
) -> list[Item]:
    """Return the first `limit` items after `after_path` that are in `directory` and match `item_filter`."""
    condition, parameters = compile_filter(catalog, item_filter, use_indexes=False)
    query = f"{_SELECT_ITEMS} AND path > ? AND path < ? AND {condition} ORDER BY path LIMIT ?"
    records: list[Any] = []
    for low, high in sorted(map(get_path_range, resolve_directory(catalog, directory or ""))):
        records += catalog.execute(query, max(low, os.fsencode(after_path)), high, *parameters, limit - len(records))
    return _make_items(records)


def get_items_at_rows(catalog: Catalog, rows: Rows, item_filter: ItemFilter | None = None) -> list[Item]:
    """Return the items that use `rows` and match `item_filter`, in the order of `rows` and then of paths."""
    return _make_items(record[1:] for record in _select_at_rows(catalog, rows, item_filter))


def get_hits_at_rows(
    catalog: Catalog,
    rows: Rows,
    scores: Sequence[float],
    item_filter: ItemFilter | None = None,
    probabilities: Sequence[float] | None = None,
    boxes: Sequence[Box | None] | None = None,
) -> list[Hit]:
    """Return `get_items_at_rows` as hits. `scores`, `probabilities` and `boxes` are parallel to `rows`."""
    return [
        _make_item(
            Hit,
            columns,
            scores[index],
            None if probabilities is None else probabilities[index],
            None if boxes is None else boxes[index],
        )
        for index, *columns in _select_at_rows(catalog, rows, item_filter)
    ]


def get_paths_at_rows(catalog: Catalog, rows: Rows) -> list[str | None]:
    """Return the first path or id that uses each of `rows`, or None for an unused row."""
    query = "SELECT (SELECT min(path) FROM items WHERE row = value) FROM json_each(?)"
    return [path and os.fsdecode(path) for path in catalog.fetch_column(query, json.dumps(rows.tolist()))]


def iterate_item_pages(catalog: Catalog) -> Iterator[list[Item]]:
    """Yield all searchable items in pages, ordered by number."""
    return map(_make_items, catalog.iterate_pages(f"{_SELECT_ITEMS} AND number > ? ORDER BY number", 0))


def count_items(catalog: Catalog) -> int:
    return int(catalog.fetch_value("SELECT count(*) FROM items WHERE row IS NOT NULL"))


def get_max_path_length(catalog: Catalog) -> int:
    """Return the length in bytes of the longest searchable path."""
    return int(catalog.fetch_value("SELECT max(length(path)) FROM items WHERE row IS NOT NULL") or 0)


def find_shared_rows(catalog: Catalog, row_count: int) -> Rows:
    """Return the ascending rows below `row_count` that several identical files use."""
    query = "SELECT row FROM items WHERE row < ? GROUP BY row HAVING count(*) > 1"
    return np.array(catalog.fetch_column(query, row_count), np.int64)


def list_skipped_files(catalog: Catalog) -> list[tuple[str, str]]:
    """Return the path of each unreadable file, with the reason."""
    records = catalog.execute("SELECT path, skip_reason FROM items WHERE skip_reason IS NOT NULL ORDER BY path")
    return [(os.fsdecode(path), reason) for path, reason in records]


def iterate_paths(catalog: Catalog) -> Iterator[str]:
    """Yield every path that can be annotated, including those of missing files."""
    pages = catalog.iterate_pages("SELECT path FROM items WHERE path > ? AND +content IS NOT NULL ORDER BY path", b"")
    return (os.fsdecode(path) for (path,) in chain.from_iterable(pages))


def match_items(catalog: Catalog, root: Path | None, queries: Iterable[str]) -> dict[str, tuple[bytes, int | None]]:
    """Return the content and row for each of `queries` that matches a path. `root` is None for ids."""
    sql = "SELECT path, content, row FROM items WHERE +content IS NOT NULL AND path IN"
    query_by_path = {os.fsencode(query): query for query in queries}
    matches = {query_by_path[path]: (content, row) for path, content, row in catalog.fetch_matching(sql, query_by_path)}
    if root and (unmatched := [query for query in query_by_path.values() if query not in matches]):
        catalog_paths = match_paths(unmatched, iterate_paths(catalog), root)
        exact_matches = match_items(catalog, None, catalog_paths.values())
        matches |= {query: exact_matches[path] for query, path in catalog_paths.items()}
    return matches


def resolve_references(
    catalog: Catalog, root: Path | None, references: Sequence[ItemReference]
) -> list[tuple[bytes, int | None]]:
    """Return the content and row of each reference. A path may be relative to `root` or to the working directory."""
    paths = [None if isinstance(item, Item) else _make_relative(root, item) for item in references]
    matches = match_items(catalog, root, (path for path in paths if path is not None))
    for path in paths:
        if path is not None and path not in matches:
            reason = catalog.fetch_value("SELECT skip_reason FROM items WHERE path = ?", os.fsencode(path))
            hint = f"It was skipped: {reason}." if reason else "If it is new, run `hashlens index`."
            raise ValueError(f'No image "{path}" in this collection. {hint}' if root else f'No id "{path}" here.')
    return [
        _locate_item(catalog, item) if isinstance(item, Item) else matches[path or ""]
        for item, path in zip(references, paths, strict=True)
    ]


def _locate_item(catalog: Catalog, item: Item) -> tuple[bytes, int | None]:
    """Return the current content and row of `item`, which may predate an edit or a compaction."""
    query = "SELECT content, row FROM items WHERE"
    records = catalog.execute(f"{query} content = ? ORDER BY row DESC LIMIT 1", item.content) or catalog.execute(
        f"{query} number = ? AND path = ? AND content IS NOT NULL", item.number, os.fsencode(item.path)
    )
    if not records:
        raise ValueError(f'The item "{item.path}" is no longer in this collection.')
    return tuple(records[0])


def _select_at_rows(catalog: Catalog, rows: Rows, item_filter: ItemFilter | None) -> list[Any]:
    """Return item records, each prefixed by the index of its row in `rows`."""
    condition, parameters = compile_filter(catalog, item_filter, use_indexes=False)
    tables = f"json_each(?) AS requested CROSS JOIN items ON row = requested.value {_JOIN_ATTRIBUTES}"
    query = f"SELECT key, {_COLUMNS} FROM {tables} WHERE {condition}"
    return sorted(catalog.execute(query, json.dumps(rows.tolist()), *parameters), key=itemgetter(0, 2))


def _make_relative(root: Path | None, reference: Any) -> str:
    is_integer_id = root is None and isinstance(reference, int | np.integer)
    if not (is_integer_id or isinstance(reference, str | os.PathLike)):
        raise ValueError(f"Expected a path, an id or an Item, got {reference!r:.60}.")
    text = str(reference) if is_integer_id else os.fsdecode(reference)
    if root and os.path.isfile(text):
        path = resolve_path(os.path.dirname(text)) / os.path.basename(text)
        if path.is_relative_to(root):
            return path.relative_to(root).as_posix()
    return text


def _make_items(records: Iterable[Any]) -> list[Item]:
    return [_make_item(Item, columns) for columns in records]


def _make_item[T: Item](item_class: type[T], columns: Sequence[Any], *other_fields: Any) -> T:
    number, path, row, content, width, height, capture_time, camera, annotations_json = columns
    annotations = [] if annotations_json == "[]" else json.loads(annotations_json)
    return item_class(
        number,
        os.fsdecode(path),
        [name for name, value, _ in annotations if value],
        [name for name, value, _ in annotations if not value],
        row,
        content,
        *other_fields,
        boxes={name: list(map(tuple, boxes)) for name, _, boxes in annotations if boxes},
        width=width,
        height=height,
        capture_time=capture_time and datetime.fromisoformat(capture_time),
        camera=camera,
    )
