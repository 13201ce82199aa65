"""Writing the items of image files. Each function runs in the caller's transaction, during a scan."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hashlens.collection.storage.catalog import Catalog
from hashlens.images import FINGERPRINT_VERSION, ImageAttributes

# ?1 is the path, ?2 the stamp and ?3 the content.
_ROW_OF_CONTENT = "(SELECT row FROM embedded_contents, state WHERE table_id = active_table AND content = ?3)"
_SCAN_NUMBER = "(SELECT scan_number FROM state)"


class FileLink(NamedTuple):
    path: bytes
    stamp: bytes
    content: bytes


def read_contents(catalog: Catalog, paths: Iterable[bytes]) -> dict[bytes, tuple[bytes, int | None]]:
    """Return the content and row of each of `paths` that has ever been readable."""
    query = "SELECT path, content, row FROM items WHERE +content IS NOT NULL AND path IN"
    return {path: (content, row) for path, content, row in catalog.fetch_matching(query, paths)}


def register_contents(catalog: Catalog, table_id: int, contents: Iterable[bytes], first_row: int) -> None:
    """Record the contents of appended rows, which are unused until an item is linked to them."""
    rows = list(enumerate(contents, first_row))
    catalog.execute_many(f"INSERT INTO embedded_contents VALUES ({table_id}, ?2, ?1, {FINGERPRINT_VERSION})", rows)
    if catalog.fetch_value("SELECT active_table FROM state") == table_id:
        catalog.execute_many("INSERT INTO unused_rows VALUES (?)", (row[:1] for row in rows))


def count_outdated_fingerprints(catalog: Catalog, table_id: int) -> int:
    query = "SELECT count(*) FROM embedded_contents WHERE table_id = ? AND fingerprint_version < ?"
    return int(catalog.fetch_value(f"{query} AND row NOT IN unused_rows", table_id, FINGERPRINT_VERSION))


def write_image_attributes(catalog: Catalog, attributes: Iterable[tuple[bytes, ImageAttributes]]) -> None:
    catalog.execute_many(
        "REPLACE INTO image_attributes VALUES (?, ?, ?, ?, ?)",
        (
            (content, image.width, image.height, image.capture_time and image.capture_time.isoformat(), image.camera)
            for content, image in attributes
        ),
    )


def skip_files(catalog: Catalog, files: Iterable[tuple[bytes, bytes, str]]) -> None:
    """Record the path, stamp and reason of unreadable files. They keep their last content, and so its annotations."""
    catalog.execute_many(
        "INSERT INTO items (path, stamp, skip_reason) VALUES (?, ?, ?)"
        " ON CONFLICT DO UPDATE SET row = NULL, stamp = excluded.stamp, skip_reason = excluded.skip_reason",
        ((path, stamp, reason.encode(errors="backslashreplace").decode()) for path, stamp, reason in files),
    )


def update_items(catalog: Catalog, files: Iterable[FileLink]) -> None:
    """Link existing items to their file's content."""
    catalog.execute_many(
        f"UPDATE items SET stamp = ?2, content = ?3, skip_reason = NULL, row = {_ROW_OF_CONTENT},"
        f" first_scan = iif(content = ?3, first_scan, {_SCAN_NUMBER}) WHERE path = ?1",
        files,
    )


def add_items(catalog: Catalog, files: Sequence[FileLink]) -> int:
    """Add items for new paths, and return how many took over the item of a file that this scan found gone."""
    catalog.execute_many("DELETE FROM items WHERE path = ? AND content IS NULL", (file[:1] for file in files))
    vacant_items: dict[bytes, list[tuple[int, bool]]] = {}
    query = (
        "SELECT content, number, row IS NOT NULL FROM items WHERE coalesce((SELECT stamp IS NULL FROM scanned"
        " WHERE path = items.path), row IS NULL AND skip_reason IS NULL) AND content IN"
    )
    for content, number, was_present in catalog.fetch_matching(query, {file.content for file in files}):
        vacant_items.setdefault(content, []).append((number, was_present))
    new_files, moved_count = [], 0
    for file in files:
        if candidates := vacant_items.get(file.content):
            number, was_present = candidates.pop(0)
            catalog.execute("UPDATE items SET path = ? WHERE number = ?", file.path, number)
            update_items(catalog, [file])
            moved_count += was_present
        else:
            new_files.append(file)
    catalog.execute_many(
        f"INSERT INTO items (path, stamp, content, row, first_scan)"
        f" VALUES (?1, ?2, ?3, {_ROW_OF_CONTENT}, {_SCAN_NUMBER})",
        new_files,
    )
    catalog.execute_many(f"DELETE FROM unused_rows WHERE row = {_ROW_OF_CONTENT}", new_files)
    reattach_contents(catalog, {file.content for file in new_files})
    return moved_count


def detach_items(catalog: Catalog, paths: Sequence[bytes]) -> None:
    """Delete the items at `paths`, keeping their numbers for their contents."""
    for statement in (
        "REPLACE INTO detached_contents SELECT content, path, number FROM items WHERE path = ?",
        "UPDATE items SET row = NULL WHERE path = ?",
        "DELETE FROM items WHERE path = ?",
    ):
        catalog.execute_many(statement, zip(paths))


def reattach_contents(catalog: Catalog, contents: Iterable[bytes]) -> None:
    """Give the number of each detached content to an item that this scan has added with that content."""
    query = "SELECT rowid, content, number FROM detached_contents WHERE content IN"
    renumbered: set[int] = set()
    for rowid, content, number in catalog.fetch_matching(query, contents):
        arrivals = catalog.fetch_column(
            f"SELECT number FROM items WHERE content = ? AND first_scan = {_SCAN_NUMBER}", content
        )
        if arrivals := [arrival for arrival in arrivals if arrival not in renumbered]:
            catalog.execute("UPDATE items SET number = coalesce(?, number) WHERE number = ?", number, max(arrivals))
            catalog.execute("DELETE FROM detached_contents WHERE rowid = ?", rowid)
            renumbered.add(number)


def add_detached_contents(catalog: Catalog, contents: Iterable[tuple[bytes, str]]) -> None:
    """Record the last known path of contents that no item has."""
    catalog.execute_many(
        "INSERT INTO detached_contents (content, path) VALUES (?, ?) ON CONFLICT DO NOTHING",
        ((content, os.fsencode(path)) for content, path in contents),
    )


def find_known_contents(catalog: Catalog, contents: Iterable[bytes]) -> tuple[set[bytes], set[bytes]]:
    """Return those of `contents` that an item has, and those of the rest that are detached."""
    unique_contents = set(contents)
    in_items = {row[0] for row in catalog.fetch_matching("SELECT content FROM items WHERE content IN", unique_contents)}
    detached = catalog.fetch_matching(
        "SELECT content FROM detached_contents WHERE content IN", unique_contents - in_items
    )
    return in_items, {row[0] for row in detached}


def has_arrived(catalog: Catalog, content: bytes, other_than_path: bytes) -> bool:
    """Return whether this scan has found `content` at a path that did not have it before."""
    query = f"SELECT 1 FROM items WHERE content = ? AND first_scan = {_SCAN_NUMBER} AND row IS NOT NULL AND path != ?"
    return bool(catalog.fetch_value(query, content, other_than_path))


def mark_missing(catalog: Catalog, path: bytes, content: bytes | None) -> None:
    """Record that a file is gone. Its item stays, unless its content has overwritten another file."""
    catalog.execute("UPDATE items SET row = NULL, skip_reason = NULL WHERE path = ?", path)
    if content is None or has_arrived(catalog, content, path):
        catalog.execute("DELETE FROM items WHERE path = ?", path)


def find_searchable_contents(catalog: Catalog, contents: Iterable[bytes]) -> set[bytes]:
    query = "SELECT content FROM items WHERE +row IS NOT NULL AND content IN"
    return {content for (content,) in catalog.fetch_matching(query, contents)}


def find_held_contents(catalog: Catalog, contents: Iterable[bytes]) -> set[bytes]:
    query = "SELECT content FROM annotations WHERE +held_value IS NOT NULL AND content IN"
    return {content for (content,) in catalog.fetch_matching(query, contents)}
