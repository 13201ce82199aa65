"""Atomic, durable file replacement."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def write_atomically(path: str | os.PathLike[str], mode: int = 0o666) -> Iterator[BinaryIO]:
    """Yield a binary file that durably replaces `path` if the block raises no exception.

    Until then it is `.<random>.partial` in the same directory, which only a killed process leaves behind.
    It is created with `mode`, less the umask.
    """
    target_path = Path(path).resolve()
    partial_path = target_path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial_path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial_path.replace(target_path)
    except OSError as error:
        if error.filename == str(partial_path):  # report the name that the caller passed
            error.filename = os.fspath(path)
        raise
    finally:
        partial_path.unlink(missing_ok=True)
    sync_directory(target_path.parent)


def sync_directory(path: Path) -> None:
    """Make the creation and renaming of the directory's files durable, where the file system supports that."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows cannot open a directory, and some network shares refuse to sync one.
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF):
            raise
