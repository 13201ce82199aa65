"""Routes that export results. A POST selects the items, and a GET then streams them as a download."""

import io
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI, Query, Response
from fastapi.responses import StreamingResponse

from hashlens.collection import MAX_RESULTS, Collection, Item, make_label_key
from hashlens.web.archive import stream_archive
from hashlens.web.cache import ResourceCache
from hashlens.web.queries import ThresholdQueryRequest
from hashlens.web.routes.uploads import Upload
from hashlens.web.schemas import ItemKeys, describe_binary_route, resolve_item

MAX_CACHED_EXPORTS = 16


class ExportRequest(ThresholdQueryRequest):
    """`items` if given; otherwise every match of the query; with no query, every item that passes the filter."""

    items: ItemKeys | None = None


@dataclass
class ExportResponse:
    id: str
    count: int


def add_routes(api: FastAPI, collection: Collection, uploads: ResourceCache[Upload]) -> None:
    exports = ResourceCache[Sequence[Item]](MAX_CACHED_EXPORTS, "That export has expired. Create it again.")

    def select_items(body: ExportRequest) -> Sequence[Item]:
        if body.items is not None:
            if other_fields := body.model_dump(exclude={"items"}, exclude_defaults=True):
                raise ValueError(f"`items` cannot be combined with {', '.join(other_fields)}.")
            return [resolve_item(collection, key) for key in dict.fromkeys(body.items)]
        if body.get_words() or body.has_examples():
            arguments = body.build_arguments(collection, uploads)
            return collection.search_all(**arguments, min_probability=body.min_probability)
        items = collection.browse(MAX_RESULTS, item_filter=body.build_filter())
        return [item for item in items if not _is_annotated(item, body.unjudged)]

    @api.post("/api/exports", tags=["export"])
    def create_export(body: ExportRequest) -> ExportResponse:
        """Select the items to export, and count them."""
        export_id, items = secrets.token_hex(10), select_items(body)
        exports[export_id] = items
        return ExportResponse(export_id, len(items))

    @api.get("/api/exports/{id}/paths", tags=["export"], **describe_binary_route("text/plain"))
    def download_paths(
        id: str, null: Annotated[bool, Query(description="Terminate with NUL: a name may contain a newline.")] = False
    ) -> Response:
        """Return the paths or ids, one per line, in the file system's encoding."""
        lines = b"".join(os.fsencode(item.path) + (b"\0" if null else b"\n") for item in exports[id])
        return Response(lines, headers=_make_download_headers("paths.txt"), media_type="text/plain")

    @api.get("/api/exports/{id}/zip", tags=["export"], **describe_binary_route("application/zip"))
    def download_archive(id: str) -> Response:
        """Return the original files, in their subdirectories."""
        chunks = stream_archive([(item.path, collection.file(item)) for item in exports[id]])
        return StreamingResponse(chunks, headers=_make_download_headers("images.zip"), media_type="application/zip")

    @api.get("/api/labels/export", tags=["export"], **describe_binary_route("text/csv"))
    def download_labels() -> Response:
        """Return every annotation, as the file that `hashlens label import` reads."""
        collection.export_labels(table := io.StringIO())
        content = table.getvalue().encode(errors="surrogateescape")
        return Response(content, headers=_make_download_headers("labels.csv"), media_type="text/csv")


def _is_annotated(item: Item, label: str | bool) -> bool:
    """Return whether `item` is annotated for `label`. True means any label, and False none."""
    label_keys = set(map(make_label_key, item.labels + item.without))
    return make_label_key(label) in label_keys if isinstance(label, str) else label and bool(label_keys)


def _make_download_headers(file_name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="hashlens-{file_name}"'}
