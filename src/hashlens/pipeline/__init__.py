"""From image files to digests, embeddings, region codes and fingerprints, on threads, a GPU or a cluster."""

from hashlens.pipeline.cluster import open_dask_executor
from hashlens.pipeline.embedding import embed_image
from hashlens.pipeline.reading import compute_digest
from hashlens.pipeline.scheduling import process_files
from hashlens.pipeline.tasks import FileTask, ImageRecord

__all__ = ["FileTask", "ImageRecord", "compute_digest", "embed_image", "open_dask_executor", "process_files"]
