"""Routes for the state of the collection and the server."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Response
from pydantic import Field

from hashlens.collection import Change, Collection, LabelCount
from hashlens.web.routes import uploads
from hashlens.web.trainer import BackgroundTrainer


@dataclass
class ModelStatus:
    generation: Annotated[int, Field(description="Increases with each training of the hasher; 0 before the first.")]
    behind: Annotated[bool, Field(description="Whether the hasher has not been trained on the latest annotations.")]
    training: bool
    failure: Annotated[str | None, Field(description="The error of the last training.")]


@dataclass
class StatusResponse:
    name: str
    items: int
    labelled: int
    has_pictures: Annotated[bool, Field(description="False for a user's own vectors.")]
    takes_text: Annotated[bool, Field(description="Whether the encoder embeds text.")]
    has_regions: Annotated[bool, Field(description="Whether hits have boxes.")]
    items_version: Annotated[int, Field(description="Changes when items are added, changed or removed.")]
    held: Annotated[int, Field(description="The number of annotations held for review after a file was edited.")]
    max_upload_bytes: int
    labels: dict[str, LabelCount]
    last_change: Annotated[Change | None, Field(description="The change that an undo without an id reverts.")]
    model: ModelStatus


def add_routes(api: FastAPI, collection: Collection, trainer: BackgroundTrainer) -> None:
    @api.get("/api/ping", tags=["server"], status_code=204, response_class=Response)
    async def ping_server() -> None:
        """Return an empty response."""

    @api.get("/api/status", tags=["server"])
    def get_status() -> StatusResponse:
        """Return the collection's size, its labels and the training state."""
        info = collection.info()
        return StatusResponse(
            name=Path(info.folder or info.store).name,
            items=info.items,
            labelled=info.labelled,
            has_pictures=info.folder is not None,
            takes_text=collection.supports_text,
            has_regions=collection.has_regions,
            items_version=collection.items_version,
            held=info.held,
            max_upload_bytes=uploads.MAX_BYTES,
            labels=collection.labels(),
            last_change=collection.last_change(),
            model=ModelStatus(info.generation, info.behind, trainer.is_training, trainer.failure),
        )

    @api.post("/api/train", tags=["server"], status_code=204, response_class=Response)
    async def request_training() -> None:
        """Retry a failed training, in the background. Any other training starts automatically."""
        trainer.request_training()
