"""Request and response types that several routes share."""

import zlib
from dataclasses import dataclass
from typing import Annotated, Any, Self

from fastapi import HTTPException, Response
from pydantic import BaseModel, ConfigDict, Field

from hashlens.collection import Box, Collection, Item, Region

MAX_ITEMS = 10_000

ResultCount = Annotated[int, Field(ge=1, le=MAX_ITEMS)]
ItemKey = Annotated[int | str, Field(description="An item's number, or its exact path or id.")]
ItemKeys = Annotated[list[ItemKey], Field(max_length=MAX_ITEMS)]


class RequestBody(BaseModel):
    """An unknown field is an error, so that a misspelled option is never ignored."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class RegionRequest(RequestBody):
    item: ItemKey
    box: list[float] = Field(min_length=4, max_length=4, description="Left, top, right, bottom, as fractions.")


type ItemOrRegion = ItemKey | RegionRequest


@dataclass
class ItemResponse:
    """An image, or one of a user's own vectors."""

    number: int
    path: Annotated[str, Field(description="Relative to the collection's directory; or the vector's id.")]
    labels: Annotated[list[str], Field(description="The labels annotated as positive.")]
    without: Annotated[list[str], Field(description="The labels explicitly annotated as negative.")]
    version: Annotated[str, Field(description="Changes with the image's content.")]
    width: Annotated[int | None, Field(description="In pixels, of the upright original.")]
    height: int | None
    boxes: Annotated[dict[str, list[Box]], Field(description="The annotated boxes, by label.")]

    @classmethod
    def from_item(cls, item: Item, **subclass_fields: Any) -> Self:
        fields = item.number, item.path, item.labels, item.without, compute_version(item), item.width, item.height
        return cls(*fields, item.boxes, **subclass_fields)


def compute_version(item: Item) -> str:
    return f"{zlib.crc32(item.content):08x}"


def resolve_item(collection: Collection, key: int | str) -> Item:
    """Look up a client's key in the catalog. Never pass it on: `Collection` reads a bare string as any file path."""
    if (item := collection.item(key)) is None:
        raise HTTPException(404, f"No item {key!r:.200} in this collection.")
    return item


def resolve_item_or_region(collection: Collection, key: ItemOrRegion) -> Item | Region:
    if isinstance(key, RegionRequest):
        left, top, right, bottom = key.box
        return Region(resolve_item(collection, key.item), (left, top, right, bottom))
    return resolve_item(collection, key)


def describe_binary_body(media_type: str) -> dict[str, Any]:
    """Return the OpenAPI description of a body that is not JSON."""
    return {"content": {media_type: {"schema": {"type": "string", "format": "binary"}}}}


def describe_binary_route(media_type: str) -> dict[str, Any]:
    """Return the decorator arguments of a route whose response is not JSON."""
    return {"response_class": Response, "responses": {200: describe_binary_body(media_type)}}
