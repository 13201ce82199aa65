"""Reading a label file's bytes and text."""

from pathlib import Path

MAX_FILE_BYTES = 256 << 20

# Statistical detection among all code pages is unreliable on label files, which have few non-ASCII characters.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def check_file_size(path: Path, byte_count: int, max_bytes: int = MAX_FILE_BYTES) -> None:
    if byte_count > max_bytes:
        raise ValueError(
            f"{path} has {byte_count:,} bytes; the limit for this label format is {max_bytes:,}. Split it."
        )


def read_bytes(path: Path, max_bytes: int = MAX_FILE_BYTES) -> bytes:
    check_file_size(path, path.stat().st_size, max_bytes)
    return path.read_bytes()


def decode_text(data: bytes, path: Path) -> str:
    import chardet

    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise ValueError(f'{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as "CSV UTF-8" or as .xlsx.')
    return data.decode(encoding, errors="surrogateescape")  # label validation rejects undecodable bytes


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    return decode_text(read_bytes(path, max_bytes), path)
