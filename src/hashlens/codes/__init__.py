"""Packed binary codes, Hamming distances and search. Numba is imported on the first use of a name that needs it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hashlens.codes.query import Codes, Matches, Query, pack_bits, unpack_bits, view_as_words

__all__ = [
    "CodeIndex",
    "Codes",
    "Matches",
    "Query",
    "iterate_distance_rows",
    "pack_bits",
    "precompile_in_background",
    "unpack_bits",
    "view_as_words",
]

if TYPE_CHECKING:
    from hashlens.codes.distances import iterate_distance_rows
    from hashlens.codes.index import CodeIndex
    from hashlens.codes.precompile import precompile_in_background
else:
    _LAZY_MODULES = {
        "CodeIndex": "index",
        "iterate_distance_rows": "distances",
        "precompile_in_background": "precompile",
    }

    def __getattr__(name: str) -> Any:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
