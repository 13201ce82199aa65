"""Routes that write annotations, edit labels and propose what to annotate. A write is durable before its response."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI
from pydantic import Field

from hashlens.collection import Change, Collection, Item
from hashlens.web.schemas import (
    MAX_ITEMS,
    ItemKeys,
    ItemOrRegion,
    ItemResponse,
    RequestBody,
    resolve_item,
    resolve_item_or_region,
)
from hashlens.web.trainer import BackgroundTrainer

SuggestionCount = Annotated[int, Field(ge=1, le=500)]


class LabelRequest(RequestBody):
    label: str


class AnswerRequest(LabelRequest):
    yes: list[ItemOrRegion] = Field([], max_length=MAX_ITEMS, description="The positives, optionally with boxes.")
    no: ItemKeys = Field([], description="The negatives.")
    if_unannotated: ItemKeys = Field([], description="Those of `yes` and `no` that keep any existing annotation.")


class LabelItemsRequest(LabelRequest):
    items: ItemKeys


class RenameRequest(LabelRequest):
    to: str


class UndoRequest(RequestBody):
    change: int | None = Field(None, ge=0, lt=2**53, description="A change's id; by default the latest.")


@dataclass
class DoubtResponse:
    item: ItemResponse
    label: str
    present: Annotated[bool, Field(description="The annotated value.")]
    probability: Annotated[float | None, Field(description="That the label is present, given the other annotations.")]
    is_held: Annotated[bool, Field(description="The file was edited, and the annotation is inactive until confirmed.")]


def add_routes(api: FastAPI, collection: Collection, trainer: BackgroundTrainer) -> None:
    def resolve_items(keys: list[int | str]) -> list[Item]:
        return [resolve_item(collection, key) for key in keys]

    def schedule_training(change: Change) -> Change:
        trainer.request_training()
        return change

    @api.post("/api/labels/answer", tags=["labels"])
    def annotate_items(body: AnswerRequest) -> Change:
        """Annotate positives and negatives as one change. An unknown label is created."""
        if not (body.yes or body.no):
            raise ValueError("`yes` and `no` are both empty: give at least one item.")
        positives = [resolve_item_or_region(collection, key) for key in body.yes]
        negatives, conditional_items = resolve_items(body.no), resolve_items(body.if_unannotated)
        return schedule_training(collection.answer(body.label, positives, negatives, if_unannotated=conditional_items))

    @api.post("/api/labels/confirm", tags=["labels"])
    def confirm_annotations(body: LabelItemsRequest) -> Change:
        """Confirm these items' annotations for a label, so that /api/doubts omits them."""
        return schedule_training(collection.confirm(resolve_items(body.items), body.label))

    @api.post("/api/labels/withdraw", tags=["labels"])
    def remove_annotations(body: LabelItemsRequest) -> Change:
        """Remove these items' annotations for a label."""
        return schedule_training(collection.unlabel(resolve_items(body.items), body.label))

    @api.post("/api/labels/rename", tags=["labels"])
    def rename_label(body: RenameRequest) -> Change:
        """Rename a label, or merge it into `to` if that exists."""
        return schedule_training(collection.rename_label(body.label, body.to))

    @api.post("/api/labels/delete", tags=["labels"])
    def delete_label(body: LabelRequest) -> Change:
        """Delete a label and all its annotations."""
        return schedule_training(collection.delete_label(body.label))

    @api.post("/api/labels/undo", tags=["labels"])
    def undo_change(body: UndoRequest) -> Change:
        """Revert a change and return it."""
        return schedule_training(collection.undo(body.change))

    @api.get("/api/suggestions", tags=["labels"])
    def suggest_items(label: str | None = None, n: SuggestionCount = 20) -> list[ItemResponse]:
        """Return the most informative items to annotate, for one label or for all."""
        return list(map(ItemResponse.from_item, collection.suggest(n, label)))

    @api.get("/api/doubts", tags=["labels"])
    def list_doubts(label: str | None = None, n: SuggestionCount = 20) -> list[DoubtResponse]:
        """Return the annotations that are probably wrong, most suspect first."""
        return [
            DoubtResponse(
                ItemResponse.from_item(doubt.item), doubt.label, doubt.present, doubt.probability, doubt.is_held
            )
            for doubt in collection.doubts(n, label)
        ]
