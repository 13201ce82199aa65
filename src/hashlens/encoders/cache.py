"""The per-user cache of files derived from a model: ONNX graphs, token tables and file digests."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from hashlens.files import write_atomically


def get_cache_directory() -> Path:
    return user_cache_path("hashlens", appauthor=False)


def is_writable(directory: Path) -> bool:
    """Return whether files can be created in `directory`, which is created if necessary."""
    with suppress(OSError):
        if directory.is_absolute():  # without a home directory, "~" is not expanded
            directory.mkdir(parents=True, exist_ok=True)
            return os.access(directory, os.W_OK)
    return False


def load_cached[T](file_name: str, build: Callable[[], bytes], load: Callable[[Path | bytes], T]) -> T:
    """Return `load` of the cached file, after calling `build` for its content if it is missing or corrupt.

    If the cache is not usable, `load` receives the content instead of a path.
    """
    path = get_cache_directory() / file_name
    with suppress(Exception):  # ONNX Runtime's exceptions have no common base class
        return load(path)
    content = build()
    with suppress(OSError, TypeError):  # a full disk, or a path that ONNX Runtime cannot encode
        if is_writable(path.parent):
            with write_atomically(path) as file:
                file.write(content)
            return load(path)
    return load(content)


def get_file_digest(path: Path) -> str:
    """Return the SHA-256 of a file in hexadecimal. It is recomputed only when the file's size or timestamps change."""
    status = path.stat()
    return _load_file_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _load_file_digest(path: Path, *version: int) -> str:
    def compute_digest() -> bytes:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    def read_digest(source: Path | bytes) -> str:
        digest = source if isinstance(source, bytes) else source.read_bytes()
        if len(digest) != 32:
            raise ValueError("The cached digest is truncated.")
        return digest.hex()

    key = hashlib.sha256(ascii((str(path), version)).encode()).hexdigest()[:32]
    return load_cached(f"digests/{key}", compute_digest, read_digest)
