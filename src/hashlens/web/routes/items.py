"""Routes for individual items and their files, which are addressed by item number only."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated

from fastapi import FastAPI, HTTPException, Query, Response
from fastapi.responses import FileResponse
from pydantic import Field

from hashlens.collection import Collection, Item
from hashlens.images import UnreadableImageError
from hashlens.web.archive import escape_file_name
from hashlens.web.schemas import ItemResponse, ResultCount, compute_version, describe_binary_route, resolve_item

MIN_PREDICTED_PROBABILITY = 0.05
MAX_CACHED_COMPARISONS = 4
_MISSING_FILE_DETAIL = "The file is missing or unreadable. Connect its drive, or run `hashlens index`."


@dataclass
class FileItemResponse(ItemResponse):
    bytes: Annotated[int | None, Field(description="The file size. Null if the file is missing.")]


@dataclass
class ItemDetailsResponse(FileItemResponse):
    predicted: Annotated[
        dict[str, float] | None,
        Field(description="Labels with a probability of at least 0.05, descending. Null without a model."),
    ]
    capture_time: Annotated[str | None, Field(description="In ISO 8601, in the camera's local time.")]
    camera: str | None


@dataclass
class DuplicatesResponse:
    total: Annotated[int, Field(description="The number of groups, including those beyond `n`.")]
    groups: list[list[FileItemResponse]]


def add_routes(api: FastAPI, collection: Collection) -> None:
    def get_file_size(item: Item) -> int | None:
        with suppress(OSError):
            return collection.file(item).stat().st_size if collection.image_directory else None
        return None

    @lru_cache(MAX_CACHED_COMPARISONS)
    def group_duplicates(items_version: int, cosine: float | None, between: tuple[str, str] | None) -> list[list[int]]:
        """Return item numbers, since an item's annotations change within one `items_version`."""
        return [[item.number for item in group] for group in collection.duplicates(cosine, between=between)]

    def describe_files(numbers: list[int]) -> list[FileItemResponse]:
        items = filter(None, map(collection.item, numbers))
        return [FileItemResponse.from_item(item, bytes=get_file_size(item)) for item in items]

    @api.get("/api/items/{number}", tags=["items"])
    def get_item_details(number: int) -> ItemDetailsResponse:
        """Return an item with its predicted labels."""
        item, predicted = resolve_item(collection, number), None
        with suppress(ValueError):  # there is no model yet
            predicted = collection.predict(item, MIN_PREDICTED_PROBABILITY)
        capture_time = item.capture_time.isoformat() if item.capture_time else None
        return ItemDetailsResponse.from_item(
            item, bytes=get_file_size(item), predicted=predicted, capture_time=capture_time, camera=item.camera
        )

    @api.get("/api/items/{number}/thumbnail", tags=["items"], **describe_binary_route("image/jpeg"))
    def get_thumbnail(
        number: int,
        side: Annotated[int, Query(ge=1, le=4096, description="The maximum width and height, in pixels.")] = 320,
        v: Annotated[str, Query(description="The item's `version`, which makes the response cacheable.")] = "",
    ) -> Response:
        """Return an upright JPEG of an image of any format."""
        item = resolve_item(collection, number)
        try:
            jpeg = collection.thumbnail(item, side)
        except (UnreadableImageError, FileNotFoundError) as error:
            raise HTTPException(404, _MISSING_FILE_DETAIL) from error
        headers = {"Cache-Control": "private, max-age=604800, immutable"} if v == compute_version(item) else None
        return Response(jpeg, headers=headers, media_type="image/jpeg")

    @api.get("/api/items/{number}/file", tags=["items"], **describe_binary_route("application/octet-stream"))
    def download_file(number: int) -> Response:
        """Return an image's original file."""
        if not (path := collection.file(resolve_item(collection, number))).is_file():
            raise HTTPException(404, _MISSING_FILE_DETAIL)
        return FileResponse(path, media_type="application/octet-stream", filename=escape_file_name(path.name))

    @api.get("/api/duplicates", tags=["items"])
    def find_duplicates(
        cosine: Annotated[float | None, Query(gt=0, le=1, description="Group by this minimum similarity.")] = None,
        n: ResultCount = 500,
        between: Annotated[list[str] | None, Query(description="Two subdirectories that a group must span.")] = None,
    ) -> DuplicatesResponse:
        """Return the `n` largest groups of near duplicates. This compares the whole collection."""
        if between is not None and len(between) != 2:
            raise ValueError(f"`between` must be given twice, got {len(between)} values.")
        groups = group_duplicates(collection.items_version, cosine, (between[0], between[1]) if between else None)
        return DuplicatesResponse(len(groups), list(map(describe_files, groups[:n])))
