"""Hashing and decoding a file, with one read for both."""

import hashlib
import os
import stat
from pathlib import Path

from PIL import Image

from hashlens.encoders import Encoder
from hashlens.images import (
    FINGERPRINT_MIN_SIDE,
    MAX_FILE_BYTES,
    RAW_SUFFIXES,
    UnreadableImageError,
    compute_fingerprint,
    decode_image,
    read_keyword_paths,
)
from hashlens.pipeline.tasks import FileTask, ImageRecord

DIGEST_BYTES = 16
MAX_BUFFERED_BYTES = 2**25  # a larger file is streamed, and hashed again after decoding


def compute_digest(path: Path) -> bytes:
    """Return the identity of a file's content: the first 16 bytes of its SHA-256."""
    _check_file(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:DIGEST_BYTES]


def get_min_side(encoder: Encoder) -> int:
    return max(encoder.min_side, FINGERPRINT_MIN_SIDE)


def identify_files(tasks: list[FileTask]) -> list[FileTask]:
    """Set the digest and keywords, or the error, of each task that has no digest."""
    for task in tasks:
        if task.digest is None:
            try:
                _set_digest(task, compute_digest(Path(os.fsdecode(task.path))))
            except (OSError, UnreadableImageError) as error:
                task.set_error(error)
    return tasks


def decode_file(task: FileTask, min_side: int) -> Image.Image | None:
    """Return the task's image and set its record, and its digest if that is missing. On failure set its error."""
    path = Path(os.fsdecode(task.path))
    try:
        if _check_file(path) <= MAX_BUFFERED_BYTES and path.suffix.lower() not in RAW_SUFFIXES:
            content = path.read_bytes()
            _set_digest(task, hashlib.sha256(content).digest()[:DIGEST_BYTES])
            image, attributes = decode_image(content, min_side)
        else:
            if task.digest is None:
                _set_digest(task, compute_digest(path))
            try:
                image, attributes = decode_image(path, min_side)
            finally:
                _set_digest(task, compute_digest(path))
    except (OSError, UnreadableImageError) as error:
        task.set_error(error)
        return None
    task.record = ImageRecord(compute_fingerprint(image), attributes)
    return image


def _set_digest(task: FileTask, digest: bytes) -> None:
    """Set the digest, or check it: an embedding or a decoding error holds only for the bytes that were hashed."""
    if task.digest is None:
        if task.read_keywords:
            task.keyword_paths = read_keyword_paths(Path(os.fsdecode(task.path)), task.sidecar_names)
        task.digest = digest
    elif digest != task.digest:
        raise OSError("the file changed while it was being read")


def _check_file(path: Path) -> int:
    """Return the size of a regular file that is neither empty nor too large."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError("not a regular file, or a directory that cannot be listed")
    if not status.st_size:
        raise UnreadableImageError("the file is empty")
    if status.st_size > MAX_FILE_BYTES:
        raise UnreadableImageError(f"the file has {status.st_size:,} bytes, and the limit is {MAX_FILE_BYTES:,}")
    return status.st_size
