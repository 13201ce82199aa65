"""`Collection`: the interface to a store for programs, the command line and the web page."""

from hashlens.collection.facade.annotating import AnnotationMethods
from hashlens.collection.facade.browsing import BrowsingMethods
from hashlens.collection.facade.curating import CurationMethods
from hashlens.collection.facade.duplicates import DuplicateMethods
from hashlens.collection.facade.exporting import ExportMethods
from hashlens.collection.facade.indexing import IndexingMethods
from hashlens.collection.facade.vector_search import VectorSearchMethods


class Collection(
    IndexingMethods,
    BrowsingMethods,
    AnnotationMethods,
    CurationMethods,
    VectorSearchMethods,
    DuplicateMethods,
    ExportMethods,
):
    """A directory of images, or external vectors, with annotations. Threads and processes may share one."""
