"""Routes for audits: random samples whose annotations estimate a label's recall."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import FastAPI
from pydantic import Field

from hashlens.collection import Collection, RecallEstimate
from hashlens.web.routes.annotations import LabelRequest
from hashlens.web.schemas import ItemResponse, ResultCount


class AuditRequest(LabelRequest):
    n: ResultCount = Field(100, description="The sample size.")


@dataclass
class AuditStatus:
    pending_count: Annotated[int, Field(description="The number of unanswered items in the latest audit.")]
    estimate: RecallEstimate | None


def add_routes(api: FastAPI, collection: Collection) -> None:
    @api.post("/api/audits", tags=["audits"])
    def sample_audit(body: AuditRequest) -> list[ItemResponse]:
        """Start an audit and return its items. Annotate them in this order, with /api/labels/answer."""
        return list(map(ItemResponse.from_item, collection.sample_audit(body.label, body.n)))

    @api.get("/api/audits/pending", tags=["audits"])
    def list_pending_items(label: str) -> list[ItemResponse]:
        """Return the unanswered items of a label's latest audit, in order."""
        return list(map(ItemResponse.from_item, collection.pending_audit(label)))

    @api.get("/api/audits", tags=["audits"])
    def list_audits(label: str | None = None) -> dict[str, AuditStatus]:
        """Return the recall estimate and progress of `label`, or of every label. Unaudited labels are omitted."""
        statuses = {
            name: AuditStatus(len(collection.pending_audit(name)), collection.estimate_recall(name))
            for name in (collection.labels() if label is None else [label])
        }
        return {name: status for name, status in statuses.items() if status.pending_count or status.estimate}
