"""Groups of duplicates: indexes propose a few candidates for each row, and each candidate pair is then verified."""

from hashlens.collection.retrieval.duplicates.grouping import find_duplicate_groups

__all__ = ["find_duplicate_groups"]
