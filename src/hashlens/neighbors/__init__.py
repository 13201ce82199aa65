"""Cosine nearest neighbours and linear model queries over float16 embeddings. Small arrays never load Numba."""

from hashlens.neighbors.index import EmbeddingIndex
from hashlens.neighbors.queries import validate_queries
from hashlens.neighbors.updater import IndexUpdater

__all__ = ["EmbeddingIndex", "IndexUpdater", "validate_queries"]
