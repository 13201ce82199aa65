"""The directory tree of the catalog's paths."""

import os

from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.path_matching import normalize_unicode


def get_path_range(directory: str) -> tuple[bytes, bytes]:
    """Return the exclusive bounds between which the paths under `directory` sort. The root is ""."""
    name = os.fsencode(directory)
    return (name + b"/", name + b"0") if name else (b"", b"\xff" * 8)  # "0" is the byte after "/"


def resolve_directory(catalog: Catalog, directory: str) -> list[str]:
    """Return the catalog's spellings of `directory` in any Unicode normalization form, or else `directory`."""
    matches = [""]
    for name in (name for name in directory.split("/") if name not in ("", ".")):
        candidates = [f"{parent}/{name}".removeprefix("/") for parent in matches]
        if not name.isascii():
            children = (child for parent in matches for child in list_subdirectories(catalog, parent))
            expected = normalize_unicode(candidates[0])
            candidates = [child for child in children if normalize_unicode(child) == expected] or candidates
        matches = candidates
    return matches


def list_subdirectories(catalog: Catalog, directory: str) -> list[str]:
    """Return the directories directly under `directory` that contain searchable items."""
    prefix, high = get_path_range(directory)
    query = "SELECT path FROM items WHERE path > ? AND path < ? AND row IS NOT NULL AND instr(substr(path, ?), x'2F')"
    subdirectories, low = [], prefix
    while path := catalog.fetch_value(f"{query} ORDER BY path LIMIT 1", low, high, len(prefix) + 1):
        name = path[: path.index(b"/", len(prefix))]
        subdirectories.append(os.fsdecode(name))
        low = name + b"0"
    return subdirectories
