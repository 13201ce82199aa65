"""Routes that add and remove a user's own vectors, and that search any collection by a batch of vectors."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI, Response
from pydantic import Field

from hashlens.collection import Collection
from hashlens.web.errors import AsciiJSONResponse
from hashlens.web.schemas import MAX_ITEMS, RequestBody, ResultCount
from hashlens.web.trainer import BackgroundTrainer

MAX_NEIGHBORS = 1_000_000  # per request


class IdsRequest(RequestBody):
    ids: list[str] = Field(min_length=1, max_length=MAX_ITEMS)


class AddVectorsRequest(IdsRequest):
    vectors: list[list[float]] = Field(min_length=1, max_length=MAX_ITEMS, description="One row per id.")
    replace: bool = Field(False, description="Replace the vector of an existing id, which keeps its annotations.")


class SearchVectorsRequest(RequestBody):
    vectors: list[list[float]] = Field(min_length=1, max_length=MAX_ITEMS, description="One row per query.")
    k: ResultCount = 10


@dataclass
class NeighborsResponse:
    ids: Annotated[list[list[str]], Field(description="Paths or ids: one row per query, nearest first.")]
    scores: Annotated[list[list[float]], Field(description="Their cosine similarities.")]


@dataclass
class ItemCountResponse:
    items: Annotated[int, Field(description="The number of items after the change.")]


def add_routes(api: FastAPI, collection: Collection, trainer: BackgroundTrainer) -> None:
    @api.post("/api/vectors/search", tags=["vectors"], response_model=NeighborsResponse)
    def search_vectors(body: SearchVectorsRequest) -> Response:
        """Return the `k` nearest neighbors of each query by cosine similarity, regardless of labels."""
        if (neighbor_count := len(body.vectors) * body.k) > MAX_NEIGHBORS:
            raise ValueError(f"len(vectors) × k must be at most {MAX_NEIGHBORS:,}, got {neighbor_count:,}.")
        matches = collection.search_vectors(body.vectors, body.k)
        return AsciiJSONResponse(vars(NeighborsResponse(matches.ids.tolist(), matches.scores.tolist())))

    @api.post("/api/vectors/add", tags=["vectors"])
    def add_vectors(body: AddVectorsRequest) -> ItemCountResponse:
        """Add vectors atomically. The next search finds them."""
        collection.add(body.ids, body.vectors, replace=body.replace)
        trainer.request_training()
        return ItemCountResponse(len(collection))

    @api.post("/api/vectors/remove", tags=["vectors"])
    def remove_vectors(body: IdsRequest) -> ItemCountResponse:
        """Remove vectors. Their annotations are kept, and apply again if the ids are added again."""
        collection.remove(body.ids)
        trainer.request_training()
        return ItemCountResponse(len(collection))
