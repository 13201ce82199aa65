"""Find every X in a large image collection, from a word, an example or a few labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hashlens.codes import CodeIndex, Matches, Query
    from hashlens.collection import Collection, Region

__all__ = ["CodeIndex", "Collection", "Matches", "Query", "Region"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `import hashlens` and `hashlens --help` load no heavy library.
    if name not in __all__:
        raise AttributeError(f"module 'hashlens' has no attribute {name!r}")
    return getattr(import_module("hashlens.collection" if name in ("Collection", "Region") else "hashlens.codes"), name)
