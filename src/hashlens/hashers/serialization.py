"""The file format of a fitted hasher: a NumPy archive of its arrays, with a JSON header for the rest. No pickle."""

import json
import os
from contextlib import nullcontext
from dataclasses import dataclass
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from hashlens.files import write_atomically

type File = str | os.PathLike[str] | IO[bytes]

FORMAT_VERSION = 2
HEADER_KEY = "header"  # cannot collide with a fitted attribute, whose name ends in an underscore


@dataclass(frozen=True)
class SavedHasher:
    """The content of a file. The keys of `state` are part of the format: `migration` maps those that were renamed."""

    method: str
    params: dict[str, Any]
    state: dict[str, Any]
    format_version: int = FORMAT_VERSION


def write_hasher(file: File, saved: SavedHasher) -> None:
    """Write to a binary file object, or atomically to a path."""
    arrays = {name: value for name, value in saved.state.items() if isinstance(value, np.ndarray)}
    object_array_names = [name for name, array in arrays.items() if array.dtype == object]
    for name in object_array_names:
        if not all(isinstance(value, str) for value in arrays[name].flat):
            raise ValueError(f"{saved.method} cannot be saved: {name} is an array of Python objects.")
        arrays[name] = arrays[name].astype(str)
    header = {
        "format": saved.format_version,
        "method": saved.method,
        "params": saved.params,
        "scalars": {name: value for name, value in saved.state.items() if name not in arrays},
        "arrays": list(arrays),
        "text": object_array_names,
    }
    arrays[HEADER_KEY] = np.frombuffer(json.dumps(header, default=_convert_scalar).encode(), np.uint8)
    with write_atomically(file) if isinstance(file, str | os.PathLike) else nullcontext(file) as stream:
        np.savez(stream, allow_pickle=False, **arrays)


def read_hasher(file: File) -> SavedHasher:
    """Return what `write_hasher` wrote. The archive's checksums detect corruption."""
    with open(file, "rb") if isinstance(file, str | os.PathLike) else nullcontext(file) as stream:
        try:
            with NpzFile(stream, allow_pickle=False) as archive:
                header = json.loads(archive[HEADER_KEY].tobytes())
                if (version := header["format"]) <= FORMAT_VERSION:
                    state = header["scalars"] | {name: archive[name] for name in header["arrays"]}
                    state |= {name: state[name].astype(object) for name in header["text"]}
                    return SavedHasher(str(header["method"]), dict(header["params"]), state, version)
        except (BadZipFile, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"{get_file_name(file)} is damaged, or is not a saved hasher. Fit it again.") from error
    raise ValueError(
        f"{get_file_name(file)} has format {version}, and this version reads up to {FORMAT_VERSION}. Upgrade hashlens."
    )


def get_saved_name(cls: type) -> str:
    """Return `package:Class`. The module is omitted, so that a class can move within its package."""
    return f"{cls.__module__.partition('.')[0]}:{cls.__name__}"


def get_file_name(file: File) -> str:
    """Return the name of `file` for error messages."""
    return os.fspath(file) if isinstance(file, str | os.PathLike) else str(getattr(file, "name", "The model"))


def _convert_scalar(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise ValueError(f"A hasher's state must be arrays, numbers and strings, got a {type(value).__name__}.")
