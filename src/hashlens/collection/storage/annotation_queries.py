"""Reading the current labels and annotations. `label` parameters are keys, as `make_label_key` returns them."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from typing import NamedTuple

from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.log_entries import Entry
from hashlens.collection.storage.replay import Annotation

# The content that an edit replaced keeps its annotations, in case the edit is reverted, but is not listed.
_IS_LISTED = (
    "coalesce(value, held_value) IS NOT NULL AND (EXISTS (SELECT 1 FROM items WHERE content = annotations.content)"
    " OR EXISTS (SELECT 1 FROM detached_contents WHERE content = annotations.content))"
)


class Label(NamedTuple):
    name: str
    is_exclusive: bool
    keyword_path: tuple[str, ...] | None


class AnnotatedItemCounts(NamedTuple):
    searchable: int
    missing: int
    held: int  # searchable, with an annotation that is held for review


def read_labels(catalog: Catalog) -> dict[str, Label]:
    """Return the properties of each key, including keys that have no annotation now."""
    records = catalog.execute("SELECT label, name, is_exclusive, keyword_path FROM labels ORDER BY label")
    return {key: Label(name, bool(flag), path and tuple(json.loads(path))) for key, name, flag, path in records}


def find_label_name(catalog: Catalog, label: str) -> str | None:
    """Return the display name of `label`, or None if it has no annotation."""
    name: str | None = catalog.fetch_value(
        "SELECT coalesce((SELECT name FROM labels WHERE label = ?1), ?1)"
        f" FROM annotations WHERE label = ?1 AND {_IS_LISTED} LIMIT 1",
        label,
    )
    return name


def is_label_referenced(catalog: Catalog, label: str) -> bool:
    """Return whether `label` has any annotation, including those that do not count."""
    return bool(catalog.fetch_value("SELECT 1 FROM annotations WHERE label = ? LIMIT 1", label))


def find_exclusive_labels(catalog: Catalog, labels: Iterable[str]) -> set[str]:
    return {
        label for (label,) in catalog.fetch_matching("SELECT label FROM labels WHERE is_exclusive AND label IN", labels)
    }


def count_referenced_labels(catalog: Catalog) -> int:
    query = "SELECT count(*) FROM labels WHERE EXISTS (SELECT 1 FROM annotations WHERE label = labels.label)"
    return int(catalog.fetch_value(query))


def read_annotations(catalog: Catalog, contents: Iterable[bytes]) -> list[Annotation]:
    return list(map(Annotation._make, catalog.fetch_matching("SELECT * FROM annotations WHERE content IN", contents)))


def find_annotated_contents(catalog: Catalog, labels: Iterable[str]) -> set[bytes]:
    return {content for (content,) in catalog.fetch_matching("SELECT content FROM annotations WHERE label IN", labels)}


def read_weak_negatives(catalog: Catalog, contents: Iterable[bytes]) -> list[tuple[bytes, int, int]]:
    """Return the content, vocabulary id and source of each weak negative entry of `contents`."""
    return catalog.fetch_matching("SELECT content, vocabulary, source FROM weak_negatives WHERE content IN", contents)


def read_vocabularies(catalog: Catalog) -> dict[int, list[str]]:
    """Return the sorted label keys of each vocabulary that is in use."""
    query = (
        "SELECT id, json_group_array(label ORDER BY label) FROM vocabularies GROUP BY id"
        " HAVING EXISTS (SELECT 1 FROM weak_negatives WHERE vocabulary = id)"
    )
    return {vocabulary_id: json.loads(labels) for vocabulary_id, labels in catalog.execute(query)}


def count_annotated_items(catalog: Catalog) -> AnnotatedItemCounts:
    annotated = "content IN (SELECT content FROM annotations WHERE value IS NOT NULL)"
    with catalog.read_transaction():
        searchable, missing = catalog.execute(f"SELECT count(row), count(*) - count(row) FROM items WHERE {annotated}")[
            0
        ]
        missing += catalog.fetch_value(
            "SELECT count(*) FROM detached_contents AS detached"
            " WHERE EXISTS (SELECT 1 FROM annotations WHERE content = detached.content AND value IS NOT NULL)"
            " AND NOT EXISTS (SELECT 1 FROM items WHERE content = detached.content)"
        )
        return AnnotatedItemCounts(searchable, missing, count_held_items(catalog))


def count_held_items(catalog: Catalog) -> int:
    held_contents = "SELECT content FROM annotations INDEXED BY held_annotations WHERE held_value IS NOT NULL"
    return int(catalog.fetch_value(f"SELECT count(row) FROM items WHERE content IN ({held_contents})"))


def iterate_annotated_paths(catalog: Catalog) -> Iterator[tuple[str, bytes, bool]]:
    """Yield the path and content of each annotated item or detached content, and whether the path was overwritten."""
    is_annotated = (
        "(EXISTS (SELECT 1 FROM annotations WHERE content = entry.content)"
        " OR EXISTS (SELECT 1 FROM weak_negatives WHERE content = entry.content))"
    )
    pages = catalog.iterate_pages(
        f"SELECT path, content, 0 FROM items AS entry WHERE path > ? AND {is_annotated} ORDER BY path", b""
    )
    detached = catalog.execute(
        "SELECT path, content, number IS NOT NULL OR EXISTS (SELECT 1 FROM items WHERE path = entry.path)"
        f" FROM detached_contents AS entry WHERE {is_annotated}"
        " AND NOT EXISTS (SELECT 1 FROM items WHERE content = entry.content) ORDER BY path, content"
    )
    return ((os.fsdecode(path), content, bool(flag)) for path, content, flag in chain(*pages, detached))


def find_outranked_claims(catalog: Catalog, claims: Sequence[Entry]) -> Iterator[tuple[bytes, str]]:
    """Yield the content and label of each of `claims` whose value is neither in effect nor held for review."""
    query = "SELECT content, label, coalesce(value, held_value) FROM annotations WHERE content IN"
    for chunk in batched(claims, 5000, strict=False):
        current = set(catalog.fetch_matching(query, {claim.content for claim in chunk}))
        for _, content, label, value, _, _ in chunk:
            if content and label and (content, label, value) not in current:
                yield content, label
