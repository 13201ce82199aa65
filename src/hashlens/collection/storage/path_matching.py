"""Matching paths as users and other programs write them to catalog paths."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from hashlens.images import IMAGE_SUFFIXES

type LookupKey = tuple[str, str]  # the kind of comparison, and the normalized text

_IMAGE_SUFFIXES = tuple(IMAGE_SUFFIXES)

# File name bytes that are not UTF-8 are most often Latin-1, and a label file then has those letters.
_SURROGATES_TO_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


def match_paths(queries: Iterable[str], catalog_paths: Iterable[str], root: Path | None) -> dict[str, str]:
    """Return the catalog path (relative to `root`, with `/`) of each query that matches one.

    The most literal comparison that matches wins; if it matches two paths, that is a ValueError. `catalog_paths` is
    iterated once. If `root` is None, the paths are ids and must match exactly.

    >>> match_paths([".\\\\pets\\\\rex.jpg", "sea.jpg", "gone.jpg"], ["pets/rex.jpg", "2019/sea.jpg"], Path("photos"))
    {'.\\\\pets\\\\rex.jpg': 'pets/rex.jpg', 'sea.jpg': '2019/sea.jpg'}
    """
    roots = [] if root is None else [_to_posix(os.path.abspath(root)), _to_posix(os.path.realpath(root))]
    keys_by_query = {query: list(_iterate_query_keys(query, roots)) for query in queries}
    paths_by_key: dict[LookupKey, list[str]] = {key: [] for keys in keys_by_query.values() for key in keys}
    file_names = {_fold_case(posixpath.basename(text)) for _, text in paths_by_key}
    for path in catalog_paths:
        name = _fold_case(path.rpartition("/")[2])
        if name in file_names or name.rpartition(".")[0] in file_names:
            for key in _make_catalog_keys(path):
                if key in paths_by_key and len(paths_by_key[key]) < 2:
                    paths_by_key[key].append(path)

    matches = {}
    for query, keys in keys_by_query.items():
        paths = next((paths_by_key[key] for key in keys if paths_by_key[key]), [])
        if len(paths) > 1:
            raise ValueError(
                f"{query!r} could be {paths[0]!r} or {paths[1]!r}. Give its path relative to the image directory."
            )
        if paths:
            matches[query] = paths[0]
    return matches


def normalize_unicode(text: str) -> str:
    """Return `text` in NFC, with undecodable file name bytes read as Latin-1."""
    return text if text.isascii() else unicodedata.normalize("NFC", text.translate(_SURROGATES_TO_LATIN_1))


def _make_catalog_keys(path: str) -> list[LookupKey]:
    name = posixpath.basename(path)
    return [
        ("exact", path),
        ("path", normalize_unicode(path)),
        ("caseless path", _fold_case(path)),
        ("name", normalize_unicode(name)),
        ("caseless name", _fold_case(name)),
        ("path stem", normalize_unicode(posixpath.splitext(path)[0])),
        ("name stem", normalize_unicode(posixpath.splitext(name)[0])),
        ("caseless path stem", _fold_case(posixpath.splitext(path)[0])),
        ("caseless name stem", _fold_case(posixpath.splitext(name)[0])),
    ]


def _iterate_query_keys(query: str, roots: list[str]) -> Iterator[LookupKey]:
    """Yield the most literal key first."""
    yield "exact", query
    if not roots:
        return
    paths = _list_relative_paths(_to_posix(query), roots)
    names = [] if re.search(r"[/\\]", query) else [query]
    for path in paths:
        yield "exact", path
        yield "path", normalize_unicode(path)
    yield from (("name", normalize_unicode(name)) for name in names)
    # File systems on Windows and macOS are case-insensitive.
    yield from (("caseless path", _fold_case(path)) for path in paths)
    yield from (("caseless name", _fold_case(name)) for name in names)
    if not query.lower().endswith(_IMAGE_SUFFIXES):  # data sets often omit the extension
        kind, stems = ("name stem", names) if names else ("path stem", paths)
        yield from ((kind, normalize_unicode(stem)) for stem in stems)
        yield from ((f"caseless {kind}", _fold_case(stem)) for stem in stems)


def _list_relative_paths(path: str, roots: list[str]) -> list[str]:
    """Return the paths relative to the root that `path` may denote."""
    for root in roots:
        if path.startswith(prefix := root.rstrip("/") + "/"):
            return [path.removeprefix(prefix)]
    # The path may start above the root, or at the root's former location: take what follows the root's name.
    parts, root_names = path.split("/"), {_fold_case(posixpath.basename(root)) for root in roots}
    suffixes = ["/".join(parts[depth:]) for depth, part in enumerate(parts[:-1], 1) if _fold_case(part) in root_names]
    return [path, *suffixes]


def _to_posix(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _fold_case(text: str) -> str:
    return normalize_unicode(text).casefold().replace("\N{NO-BREAK SPACE}", " ")
