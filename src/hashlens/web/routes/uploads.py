"""Routes for uploaded query images. Only an embedding and a preview are kept, in memory."""

import hashlib
import io
from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from hashlens.collection import Collection, Embedding
from hashlens.images import UnreadableImageError, open_picture
from hashlens.web.cache import ResourceCache
from hashlens.web.schemas import describe_binary_body, describe_binary_route

MAX_BYTES = 64 * 2**20
MAX_PIXELS = 210_000_000  # allows a 200-megapixel phone photo
MAX_CACHED_UPLOADS = 1000
PREVIEW_SIDE = 160


@dataclass(frozen=True)
class Upload:
    embedding: Embedding
    preview: bytes


@dataclass
class UploadResponse:
    id: Annotated[str, Field(description="For a search's `uploads`. The same file always gets the same id.")]


def add_routes(api: FastAPI, collection: Collection) -> ResourceCache[Upload]:
    """Add the routes and return the cache of uploads."""
    uploads = ResourceCache[Upload](MAX_CACHED_UPLOADS, "That uploaded image has expired. Remove it or add it again.")

    def embed_upload(content: bytes) -> UploadResponse:
        if collection.image_directory is None:
            raise ValueError("This collection holds vectors, not images: search it by id or by vector.")
        try:
            image = open_picture(content, PREVIEW_SIDE, max_pixels=MAX_PIXELS)
            embedding = collection.embed(content)
        except UnreadableImageError as error:
            raise ValueError(f"Cannot search by this file: {error}.") from error
        image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
        image.save(preview := io.BytesIO(), "JPEG", quality=85)
        upload_id = hashlib.sha256(content).hexdigest()[:20]
        uploads[upload_id] = Upload(embedding, preview.getvalue())
        return UploadResponse(upload_id)

    request_body = describe_binary_body("application/octet-stream")

    @api.post("/api/uploads", tags=["search"], openapi_extra={"requestBody": request_body})
    async def create_upload(request: Request) -> UploadResponse:
        """Upload an image to search by. The body is the file. It is not added to the collection."""
        return await run_in_threadpool(embed_upload, await request.body())

    @api.get("/api/uploads/{id}", tags=["search"], **describe_binary_route("image/jpeg"))
    async def get_upload_preview(id: str) -> Response:
        """Return a small JPEG of an uploaded image."""
        return Response(uploads[id].preview, media_type="image/jpeg")

    return uploads
