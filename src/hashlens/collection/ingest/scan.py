"""Finding the files that differ from the catalog, by `stat` alone and in bounded memory.

The walk and the catalog both yield paths in byte order, so the two streams are merged.
"""

import fnmatch
import os
import re
import struct
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from hashlens.collection.storage.path_matching import normalize_unicode
from hashlens.collection.storage.permissions import Access, list_path_access
from hashlens.collection.storage.settings import Settings
from hashlens.images import RAW_SUFFIXES, is_derivative_directory, select_images

NO_STAMP = b""
"""The stamp of a file that could not be examined. It equals no other, so every scan retries the file."""

SYSTEM_DIRECTORIES = {"@eaDir", "#recycle", "#snapshot", "$RECYCLE.BIN", "System Volume Information", "__MACOSX"}
IS_WINDOWS = os.name == "nt"

type ScannedFile = tuple[bytes, bytes, bytes]  # path, stamp, and sidecar names joined by "/"
type _Listing = Iterator[tuple[bytes, str, tuple[str, ...]]]  # encoded name ("/" ends a directory's), name, sidecars

_pack_stamp = struct.Struct("<qdd").pack
_ENCODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()  # os.fsencode without its call overhead


def find_differences(
    files: Iterable[ScannedFile], catalog_stamps: Iterator[tuple[bytes, bytes | None]]
) -> Iterator[tuple[bytes, bytes | None, bytes]]:
    """Yield each file that is new, changed or back, and (path, None, b"") for each that is gone."""
    known_path: Any
    known_path, known_stamp = next(catalog_stamps, (None, None))
    for file in files:
        path, stamp, _ = file
        while known_path is not None and known_path < path:
            if known_stamp is not None:
                yield known_path, None, b""
            known_path, known_stamp = next(catalog_stamps, (None, None))
        if path != known_path or stamp != known_stamp or stamp == NO_STAMP:
            yield file
        if path == known_path:
            known_path, known_stamp = next(catalog_stamps, (None, None))
    remaining = chain([(known_path, known_stamp)], catalog_stamps)
    yield from ((path, None, b"") for path, stamp in remaining if stamp is not None)


class DirectoryWalker:
    """Iterates over the images under `root` in byte order. A file's stamp changes when it must be read again."""

    def __init__(self, root: Path, settings: Settings) -> None:
        self._root = os.path.join(root, "")
        self._reads_sidecars = settings.labels_from_metadata
        # Enabling a source of labels, or installing the RAW extra, also changes the stamps.
        self._stamp_suffix = bytes([settings.labels_from_folders + 2 * settings.labels_from_metadata])
        self._raw_stamp_suffix = self._stamp_suffix + bytes([find_spec("rawpy") is not None])
        globs = [normalize_unicode(glob).replace(os.sep, "/") for glob in settings.ignore or ()]
        patterns = [fnmatch.translate(glob.removeprefix("./").strip("/")) for glob in globs]
        self._ignore_pattern = re.compile("|".join(patterns)) if patterns else None
        self._visited_trees = [self._root]
        #: The counts, by extension, of media files that cannot be indexed.
        self.unsupported_counts: Counter[str] = Counter()
        #: The distinct permissions of the images and directories so far.
        self.access: set[Access] = set(list_path_access(root))

    def __iter__(self) -> Iterator[ScannedFile]:
        stack = [(b"", self._root, self._list_directory(self._root))]
        while stack:
            encoded_directory, directory, listing = stack[-1]
            for encoded_name, name, sidecars in listing:
                path = encoded_directory + encoded_name
                try:
                    status = os.stat(directory + name)
                    self.access.add((status.st_mode, status.st_gid))
                    if name[-1] == "/":
                        stack.append((path, directory + name, self._list_directory(directory + name)))
                        break
                    is_raw = name[name.rfind(".") :].lower() in RAW_SUFFIXES
                    stamp = make_stamp(status) + (self._raw_stamp_suffix if is_raw else self._stamp_suffix)
                    for sidecar in sidecars:
                        stamp += make_stamp(os.stat(directory + sidecar))
                except OSError:
                    stamp = NO_STAMP
                yield path, stamp, os.fsencode("/".join(sidecars)) if sidecars else b""
            else:
                stack.pop()

    def _list_directory(self, directory: str) -> _Listing:
        file_names, entries_by_name = [], dict[str, tuple[str, ...]]()
        with os.scandir(directory) as entries:
            for entry in entries:
                name = entry.name
                if name[0] == "." or (self._ignore_pattern and self._is_ignored(self._ignore_pattern, entry)):
                    continue
                if not (entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and os.path.isdir(entry.path))):
                    file_names.append(name)
                elif (
                    name not in SYSTEM_DIRECTORIES
                    and not is_derivative_directory(entry.path)
                    and self._should_enter(entry)
                ):
                    entries_by_name[name + "/"] = ()
        selection = select_images(file_names)
        self.unsupported_counts += selection.unsupported
        entries_by_name |= selection.images if self._reads_sidecars else dict.fromkeys(selection.images, ())
        return iter(sorted([(name.encode(*_ENCODING), name, sidecars) for name, sidecars in entries_by_name.items()]))

    def _is_ignored(self, pattern: re.Pattern[str], entry: os.DirEntry[str]) -> bool:
        return any(pattern.match(normalize_unicode(text)) for text in (entry.name, entry.path[len(self._root) :]))

    def _should_enter(self, entry: os.DirEntry[str]) -> bool:
        """Return whether to enter a directory: not through a link into, or above, a tree that is already walked."""
        if not entry.is_symlink():
            return True
        target = os.path.join(os.path.realpath(entry.path), "")
        if any(target.startswith(tree) or tree.startswith(target) for tree in self._visited_trees):
            return False
        self._visited_trees.append(target)
        self.access.update(list_path_access(Path(target)))
        return True


def make_stamp(status: os.stat_result) -> bytes:
    """Return bytes that change with the file, even if a rename or an editor keeps its size and modification time."""
    # On Windows st_ctime is the creation time, which a replacement inherits. The file id changes instead.
    return _pack_stamp(status.st_size, status.st_mtime, status.st_ino % (1 << 53) if IS_WINDOWS else status.st_ctime)
