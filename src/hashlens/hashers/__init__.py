"""Hashing methods: each maps vectors to binary codes, and queries to codes with per-bit weights.

Importing the package needs only NumPy. SciPy and scikit-learn are imported on first access to a name that uses them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from hashlens.hashers.decoder import fit_linear_decoder
from hashlens.hashers.keyword_scores import KEYWORD_WEIGHT, PROBABILITY_FLOOR, compute_keyword_scores
from hashlens.hashers.labels import NEGATIVE, POSITIVE, UNKNOWN, Labels, check_known_label
from hashlens.hashers.protocols import (
    SupportsKeywords,
    SupportsKinship,
    SupportsLookAlikes,
    SupportsProbabilities,
    SupportsSuggestions,
)
from hashlens.hashers.registry import CLASS_NAMES, MAX_BITS, METHOD_NAMES, load, make_hasher, resolve_method

__all__ = [
    "BBSH",
    "BBSHR",
    "BIQH",
    "BSH",
    "BSPLH",
    "CH",
    "DCH",
    "ITQ",
    "KEYWORD_WEIGHT",
    "LSH",
    "MAX_BITS",
    "METHODS",
    "METHOD_NAMES",
    "NEGATIVE",
    "POSITIVE",
    "PROBABILITY_FLOOR",
    "SH",
    "SPLH",
    "UNKNOWN",
    "Hasher",
    "Labels",
    "LensHash",
    "SupportsKeywords",
    "SupportsKinship",
    "SupportsLookAlikes",
    "SupportsProbabilities",
    "SupportsSuggestions",
    "check_known_label",
    "compute_keyword_scores",
    "compute_principal_axes",
    "fit_linear_decoder",
    "load",
    "make_hasher",
    "resolve_method",
    "select_informative_rows",
]
_LAZY_MODULES = {class_name: method for method, class_name in CLASS_NAMES.items()} | {
    "Hasher": "base",
    "compute_principal_axes": "pca",
    "select_informative_rows": "lens.active_learning",
}

if TYPE_CHECKING:
    from hashlens.hashers.base import Hasher
    from hashlens.hashers.bbsh import BBSH
    from hashlens.hashers.bbshr import BBSHR
    from hashlens.hashers.biqh import BIQH
    from hashlens.hashers.bsh import BSH
    from hashlens.hashers.bsplh import BSPLH
    from hashlens.hashers.ch import CH
    from hashlens.hashers.dch import DCH
    from hashlens.hashers.itq import ITQ
    from hashlens.hashers.lens import LensHash
    from hashlens.hashers.lens.active_learning import select_informative_rows
    from hashlens.hashers.lsh import LSH
    from hashlens.hashers.pca import compute_principal_axes
    from hashlens.hashers.sh import SH
    from hashlens.hashers.splh import SPLH

    METHODS: dict[str, type[Hasher]]
else:

    def __getattr__(name: str) -> object:
        if name == "METHODS":
            return globals().setdefault(name, {method: resolve_method(method) for method in METHOD_NAMES})
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
