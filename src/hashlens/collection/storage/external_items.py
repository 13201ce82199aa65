"""Writing the items of external vectors, whose id is both their path and their content."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.filters import encode_attribute
from hashlens.collection.storage.tables import modify_items

REMOVED, UNKNOWN = -1, -2  # in place of the row of an id
OUTDATED_ID_PREFIX = b"format-1:"


def read_rows(catalog: Catalog, ids: Iterable[bytes]) -> dict[bytes, int]:
    """Return the row of each of `ids` that the catalog has, or REMOVED."""
    return dict(catalog.fetch_matching(f"SELECT path, coalesce(row, {REMOVED}) FROM items WHERE path IN", ids))


def insert_items(catalog: Catalog, ids_and_rows: Iterable[tuple[bytes, int]], stamp: bytes | None) -> None:
    """Add items. `stamp` identifies the version of the file that they come from."""
    statement = "INSERT INTO items (path, content, row, stamp) VALUES (?1, ?1, ?2, ?3)"
    catalog.execute_many(statement, ((item_id, row, stamp) for item_id, row in ids_and_rows))


def update_items(catalog: Catalog, ids_and_rows: Iterable[tuple[bytes, int]], stamp: bytes | None) -> None:
    statement = "UPDATE items SET row = ?2, stamp = ?3 WHERE path = ?1"
    catalog.execute_many(statement, ((item_id, row, stamp) for item_id, row in ids_and_rows))


def write_attributes(catalog: Catalog, ids: Sequence[bytes], attributes: Mapping[str, Sequence[Any]]) -> None:
    """Replace all attributes of the items `ids`. Each of `attributes` is parallel to `ids`."""
    number = "(SELECT number FROM items WHERE path = ?)"
    if catalog.fetch_value("SELECT 1 FROM item_attributes LIMIT 1"):
        catalog.execute_many(f"DELETE FROM item_attributes WHERE number = {number}", zip(ids))
    for name, values in attributes.items():
        pairs = zip(ids, map(encode_attribute, values), strict=True)
        rows = ((item_id, name, value) for item_id, value in pairs if value is not None)
        catalog.execute_many(f"INSERT INTO item_attributes VALUES ({number}, ?, ?)", rows)


def remove_items(catalog: Catalog, ids: Iterable[bytes]) -> None:
    with modify_items(catalog):
        catalog.execute_many("UPDATE items SET row = NULL WHERE path = ?", zip(ids))


def iterate_outdated_ids(catalog: Catalog, stamp: bytes) -> Iterator[list[bytes]]:
    """Yield pages of the searchable ids that came from another version of the file than `stamp`."""
    query = "SELECT number, path FROM items WHERE number > ? AND stamp != ? AND row IS NOT NULL ORDER BY number"
    return ([path for _, path in page] for page in catalog.iterate_pages(query, 0, stamp))


def read_source_stamp(catalog: Catalog) -> bytes | None:
    stamp: bytes | None = catalog.fetch_value("SELECT source_stamp FROM state")
    return stamp


def write_source_stamp(catalog: Catalog, stamp: bytes) -> None:
    catalog.execute("UPDATE state SET source_stamp = ?", stamp)


def correct_ids(catalog: Catalog, old_and_new_ids: Iterable[tuple[str, str]]) -> None:
    """Rename items simultaneously, with their annotations, as the last step of a migration.

    Any other item of the file gets `OUTDATED_ID_PREFIX`, since its id may now denote another vector.
    """
    catalog.execute("CREATE TEMP TABLE id_map (old BLOB PRIMARY KEY, new BLOB UNIQUE)")
    catalog.execute_many("INSERT INTO id_map VALUES (?, ?)", (tuple(map(os.fsencode, ids)) for ids in old_and_new_ids))
    catalog.execute(
        "INSERT OR IGNORE INTO id_map SELECT path, CAST(? || path AS BLOB) FROM items"
        " WHERE stamp IS NOT NULL OR path IN (SELECT new FROM id_map)",
        OUTDATED_ID_PREFIX,
    )
    # Old and new ids may overlap, and TEXT never equals a BLOB, so new ids pass through TEXT.
    columns = ("items", "path"), ("items", "content"), ("log", "content")
    for table, column in (*columns, ("annotations", "content"), ("weak_negatives", "content")):
        catalog.execute(f"UPDATE {table} SET {column} = hex(new) FROM id_map WHERE {column} = old")
        catalog.execute(f"UPDATE OR REPLACE {table} SET {column} = unhex({column}) WHERE typeof({column}) = 'text'")
    catalog.execute("DROP TABLE id_map")
