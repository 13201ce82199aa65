"""A directory of images, or external vectors, with annotations, a hasher and search indexes."""

from hashlens.collection.annotations.formats.cells import escape_spreadsheet_cell
from hashlens.collection.annotations.formats.label_files import read_label_file
from hashlens.collection.annotations.importing import ImportResult
from hashlens.collection.arguments import MAX_RESULTS
from hashlens.collection.collection import Collection
from hashlens.collection.curation.doubts import Doubt
from hashlens.collection.info import Info
from hashlens.collection.ingest.linking import UpdateCounts
from hashlens.collection.ingest.vector_files import is_vector_source
from hashlens.collection.learning.recall_estimation import RecallEstimate
from hashlens.collection.retrieval.vector_search import VectorMatches
from hashlens.collection.storage.catalog import StoreError
from hashlens.collection.storage.embeddings import Embedding
from hashlens.collection.storage.filters import ItemFilter
from hashlens.collection.storage.label_names import make_label_key, normalize_label
from hashlens.collection.storage.label_state import LabelCount
from hashlens.collection.storage.log_entries import Change
from hashlens.collection.storage.records import Box, Hit, Item, Region
from hashlens.collection.storage.reviews import Review

__all__ = [
    "MAX_RESULTS",
    "Box",
    "Change",
    "Collection",
    "Doubt",
    "Embedding",
    "Hit",
    "ImportResult",
    "Info",
    "Item",
    "ItemFilter",
    "LabelCount",
    "RecallEstimate",
    "Region",
    "Review",
    "StoreError",
    "UpdateCounts",
    "VectorMatches",
    "escape_spreadsheet_cell",
    "is_vector_source",
    "make_label_key",
    "normalize_label",
    "read_label_file",
]
