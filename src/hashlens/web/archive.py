"""Streaming zip archives of image files."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import batched
from pathlib import Path
from urllib.parse import quote

from stream_zip import ZIP_AUTO, MemberFile, stream_zip

CHUNK_BYTES = 2**20  # each chunk costs the server one thread switch
PIECES_PER_CHUNK = 32  # stream_zip ends a piece at every file, however small
MISSING_FILES_NAME = "missing-files.txt"

_MEMBER_MODE = stat.S_IFREG | 0o600
_MIN_TIMESTAMP, _MAX_TIMESTAMP = datetime(1980, 1, 1).timestamp(), 2**31 - 1  # the range of zip's two time fields
_UNPORTABLE_CHARACTER = re.compile(r"[\\\x00-\x1f\ud800-\udfff]")


def escape_file_name(name: str) -> str:
    """Percent-encode bytes that are not UTF-8, control characters, and backslashes (separators on Windows)."""
    return _UNPORTABLE_CHARACTER.sub(lambda match: quote(os.fsencode(match[0])), name)


def stream_archive(files: Iterable[tuple[str, Path]]) -> Iterable[bytes]:
    """Return the chunks of an archive of (name, path) pairs. An extra member lists the files that cannot be opened."""
    pieces = stream_zip(_iterate_members(files), CHUNK_BYTES // PIECES_PER_CHUNK)
    return map(b"".join, batched(pieces, PIECES_PER_CHUNK, strict=False))


def _iterate_members(files: Iterable[tuple[str, Path]]) -> Iterator[MemberFile]:
    error_lines = []
    for name, path in files:
        try:
            file_status, file = path.stat(), path.open("rb")
        except OSError as error:
            error_lines.append(f"{escape_file_name(name)}: {error.strerror}\n".encode())
            continue
        with file:
            modified = datetime.fromtimestamp(min(max(file_status.st_mtime, _MIN_TIMESTAMP), _MAX_TIMESTAMP))
            method = ZIP_AUTO(file_status.st_size, level=0)  # images are already compressed
            yield escape_file_name(name), modified, _MEMBER_MODE, method, iter(partial(file.read, CHUNK_BYTES), b"")
    if error_lines:
        yield MISSING_FILES_NAME, datetime.now(), _MEMBER_MODE, ZIP_AUTO(sum(map(len, error_lines))), error_lines
