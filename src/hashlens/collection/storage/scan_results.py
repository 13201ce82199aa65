"""The differences that one scan found, in a temporary table, which takes no lock on the store."""

from collections.abc import Iterable, Iterator
from itertools import chain

from hashlens.collection.storage.catalog import Catalog


def iterate_stamps(catalog: Catalog) -> Iterator[tuple[bytes, bytes | None]]:
    """Yield each catalog path with its stamp, or with None if it is known to be missing, in byte order."""
    query = "SELECT path, iif(row IS NULL AND skip_reason IS NULL, NULL, stamp) FROM items WHERE path > ? ORDER BY path"
    return chain.from_iterable(catalog.iterate_pages(query, b""))


def clear_results(catalog: Catalog) -> None:
    catalog.execute_script(
        "DROP TABLE IF EXISTS temp.scanned;"
        "CREATE TEMP TABLE scanned (path BLOB PRIMARY KEY, stamp BLOB, sidecars BLOB) WITHOUT ROWID"
    )


def add_results(catalog: Catalog, differences: Iterable[tuple[bytes, bytes | None, bytes]]) -> None:
    """Add (path, stamp, sidecar names) of new or changed files. The stamp of a file that is gone is None."""
    catalog.execute_many("INSERT INTO scanned VALUES (?, ?, ?)", differences)


def count_present_files(catalog: Catalog) -> int:
    return int(catalog.fetch_value("SELECT count(stamp) FROM scanned"))


def iterate_present_files(catalog: Catalog) -> Iterator[tuple[bytes, bytes, bytes, bytes | None]]:
    """Yield path, stamp, sidecar names and, for a file that has returned unchanged, its content."""
    query = (
        "SELECT path, scanned.stamp, sidecars, iif(scanned.stamp = items.stamp AND skip_reason IS NULL, content, NULL)"
        " FROM scanned LEFT JOIN items USING (path) WHERE path > ? AND scanned.stamp IS NOT NULL ORDER BY path"
    )
    return chain.from_iterable(catalog.iterate_pages(query, b""))


def iterate_vanished_pages(catalog: Catalog) -> Iterator[list[tuple[bytes, bytes | None]]]:
    """Yield pages of the path and content of the items whose file is gone."""
    query = "SELECT path, content FROM scanned JOIN items USING (path) WHERE path > ? AND scanned.stamp IS NULL"
    return catalog.iterate_pages(f"{query} ORDER BY path", b"")


def iterate_unchanged_files(catalog: Catalog, table_id: int, min_version: int) -> Iterator[tuple[bytes, bytes]]:
    """Yield path and content of unchanged items that have no fingerprint of at least `min_version` in a table."""
    query = (
        "SELECT path, content FROM items WHERE path > ? AND +row IS NOT NULL AND path NOT IN (SELECT path FROM scanned)"
        " AND NOT EXISTS (SELECT 1 FROM embedded_contents"
        " WHERE table_id = ? AND content = items.content AND fingerprint_version >= ?) ORDER BY path"
    )
    return chain.from_iterable(catalog.iterate_pages(query, b"", table_id, min_version))


def list_current_paths(catalog: Catalog, contents: Iterable[bytes]) -> list[tuple[bytes, bytes]]:
    """Return the content and path of each searchable item with one of `contents` whose file is not gone."""
    query = (
        "SELECT content, path FROM items WHERE +row IS NOT NULL"
        " AND NOT EXISTS (SELECT 1 FROM scanned WHERE path = items.path AND stamp IS NULL) AND content IN"
    )
    return sorted(catalog.fetch_matching(query, contents))


def finish_scan(catalog: Catalog) -> None:
    catalog.execute("UPDATE state SET scan_number = scan_number + 1")
