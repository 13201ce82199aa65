"""User-supplied vectors in .npy or Parquet files, read in chunks so that they may be larger than memory."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hashlens.collection.ingest.vector_files.npy import NpySource
from hashlens.collection.ingest.vector_files.packed_bits import SAMPLE_ROWS, is_packed_binary
from hashlens.collection.ingest.vector_files.source import VectorChunk, VectorSource, format_row_numbers
from hashlens.images import IMAGE_SUFFIXES, RAW_SUFFIXES

__all__ = ["VectorChunk", "VectorSource", "format_row_numbers", "is_vector_source", "open_vector_source"]

VECTOR_SUFFIXES = (".npy", ".parquet")

_FORMATS_BY_SIGNATURE = {
    b"\x93NUMPY": ".npy",
    b"PAR1": "Parquet",
    b"PK\x03\x04": "a zip archive, such as .npz or a PyTorch checkpoint",
    b"ARROW1": "an Arrow IPC (Feather) file",
    b"\x89HDF": "an HDF5 file",
    b"\x80": "a pickle",
    b"version https://git-lfs": "a Git LFS pointer, whose content was not downloaded",
}


def is_vector_source(path: Path) -> bool:
    """Return whether `path` is a vector file, or a directory that holds vector files and no image."""
    has_shards = False
    for file in _iterate_files(path):
        if file.suffix.lower() in IMAGE_SUFFIXES or file.suffix.lower() in RAW_SUFFIXES:
            return False
        has_shards |= file.suffix.lower() in VECTOR_SUFFIXES
    return has_shards


def open_vector_source(path: str | os.PathLike[str]) -> VectorSource:
    """Open a vector file or a directory of shards. A wrong format or layout is rejected before any chunk is read."""
    root = Path(path)
    files = [root]
    if root.is_dir():
        shards = (file for file in _iterate_files(root) if file.suffix.lower() in VECTOR_SUFFIXES)
        # Spark and Hive keep bookkeeping and unfinished output under names that start with "_".
        shards = (file for file in shards if not any(part.startswith("_") for part in file.relative_to(root).parts))
        files = sorted(shards, key=_get_natural_sort_key)
    files_by_format = {_identify_format(file): file for file in files}
    if not files:
        raise ValueError(f"{root} holds no .npy or .parquet file.")
    if len(files_by_format) > 1:
        names = " and ".join(str(file.relative_to(root)) for file in files_by_format.values())
        raise ValueError(f"{root} mixes formats ({names}). Index a directory that holds only the vector shards.")
    source: VectorSource
    if ".npy" in files_by_format:
        source = NpySource(files)
    else:
        from hashlens.collection.ingest.vector_files.parquet import ParquetSource

        source = ParquetSource(files, root)
    sample = next(source.iterate_chunks(SAMPLE_ROWS), None)
    if sample and is_packed_binary(sample.vectors):
        raise ValueError(
            f"{root} holds packed binary embeddings (8 bits per value), whose cosine is meaningless. Unpack them with "
            "numpy.unpackbits, or search them with hashlens.CodeIndex. If they are numbers, save them as floats."
        )
    return source


def _iterate_files(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a file, and otherwise the files below it that are not hidden."""
    if path.is_file():
        yield path
    visited = set()
    for directory, subdirectories, names in path.walk(follow_symlinks=True):
        if (real_path := directory.resolve()) in visited:  # a cycle of symbolic links
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        yield from (directory / name for name in names if not name.startswith("."))


def _get_natural_sort_key(path: Path) -> list[str | int]:
    """Return a key that sorts part-2 before part-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.as_posix()))]


def _identify_format(file: Path) -> str:
    with file.open("rb") as stream:
        header = stream.read(32)
    name = next((name for magic, name in _FORMATS_BY_SIGNATURE.items() if header.startswith(magic)), None)
    if name not in (".npy", "Parquet"):
        raise ValueError(
            f"{file} is {name or 'empty or in an unknown format'}; expected .npy or Parquet. "
            "Save the vectors with numpy.save, one per row."
        )
    return name
