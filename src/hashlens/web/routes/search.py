"""Routes that search and list items."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import FastAPI, Query, Response
from pydantic import Field

from hashlens.collection import Box, Collection, Hit
from hashlens.web.cache import ResourceCache
from hashlens.web.errors import AsciiJSONResponse
from hashlens.web.queries import FilterRequest, QueryRequest, ThresholdQueryRequest
from hashlens.web.routes.uploads import Upload
from hashlens.web.schemas import MAX_ITEMS, ItemKeys, ItemResponse, RequestBody, ResultCount


class SearchRequest(QueryRequest):
    k: ResultCount = Field(20, description="The number of hits. It sets the candidate count, so it can affect order.")


class DirectoryRequest(RequestBody):
    within: str | None = Field(None, description="Only under this subdirectory.")


class BrowseRequest(DirectoryRequest):
    after: str = Field("", description="The last path of the previous page.")
    n: ResultCount = 100
    filter: FilterRequest | None = None


class LookupRequest(RequestBody):
    items: ItemKeys


@dataclass
class HitResponse(ItemResponse):
    score: Annotated[float, Field(description="Higher is better.")]
    probability: Annotated[float | None, Field(description="That all keyword conditions hold. Null without any.")]
    box: Annotated[Box | None, Field(description="The matching region, if the encoder has regions.")]


@dataclass
class SummaryResponse:
    item_count: Annotated[int, Field(description="The number of items that pass the filter.")]
    match_count: Annotated[int | None, Field(description="The number at or above the cut-off. Null without keywords.")]
    is_truncated: Annotated[bool, Field(description="Whether there are more matches than were counted.")]
    similar_labels: Annotated[dict[str, list[str]], Field(description="For each word that resembles a label.")]


def _serialize_hit(hit: Hit) -> dict[str, Any]:
    return vars(HitResponse.from_item(hit, score=round(hit.score, 6), probability=hit.probability, box=hit.box))


def add_routes(api: FastAPI, collection: Collection, uploads: ResourceCache[Upload]) -> None:
    @api.post("/api/search", tags=["search"], response_model=list[HitResponse])
    def search_items(body: SearchRequest) -> Response:
        """Return the best matches, best first. An annotation takes effect in the next search."""
        hits = collection.search(**body.build_arguments(collection, uploads), k=body.k)
        # Returning a Response skips FastAPI's validation of it, which costs a second thread switch.
        return AsciiJSONResponse(list(map(_serialize_hit, hits)))

    @api.post("/api/search/summary", tags=["search"])
    def summarize_search(body: ThresholdQueryRequest) -> SummaryResponse:
        """Count a query's matches, up to 10,000, and list the labels that resemble its words."""
        arguments, words = body.build_arguments(collection, uploads), body.get_words()
        hits = (
            collection.search_all(**arguments, min_probability=body.min_probability, k=MAX_ITEMS + 1) if words else []
        )
        return SummaryResponse(
            item_count=collection.count_items(body.build_filter()),
            match_count=min(len(hits), MAX_ITEMS) if words else None,
            is_truncated=len(hits) > MAX_ITEMS,
            similar_labels={word: labels for word in words if (labels := collection.find_similar_labels(word))},
        )

    @api.post("/api/browse", tags=["search"])
    def browse_items(body: BrowseRequest) -> list[ItemResponse]:
        """Return the next page of items, ordered by path."""
        item_filter = body.filter.build_filter() if body.filter else None
        items = collection.browse(body.n, after=body.after, within=body.within, item_filter=item_filter)
        return list(map(ItemResponse.from_item, items))

    @api.post("/api/folders", tags=["search"])
    def list_subdirectories(body: DirectoryRequest) -> list[str]:
        """Return the paths of a directory's immediate subdirectories."""
        return collection.subfolders(body.within)

    @api.get("/api/attributes", tags=["search"])
    def list_attributes(n: Annotated[int, Query(ge=1, le=1000)] = 50) -> dict[str, list[str]]:
        """Return the names that `where` accepts, each with its `n` most common values."""
        return {name: list(map(str, values)) for name, values in collection.attribute_values(n).items()}

    @api.post("/api/lookup", tags=["search"])
    def look_up_items(body: LookupRequest) -> list[ItemResponse]:
        """Return the current state of these items, omitting any that are no longer in the collection."""
        return [ItemResponse.from_item(item) for key in body.items if (item := collection.item(key))]
