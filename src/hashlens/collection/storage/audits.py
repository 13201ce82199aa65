"""Audits: random samples of a label's unannotated items, stored in the annotation log."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from hashlens.collection.storage import annotation_queries, log
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.log_entries import Entry, Kind, get_source_kind
from hashlens.collection.storage.log_writer import append_batch

type SampledContent = tuple[bytes, float, float]  # content, inclusion probability, predicted probability


class AuditSample(NamedTuple):
    """An audit as recorded, under its label's current key and its items' current contents."""

    label: str
    position: int
    summary: dict[str, Any]
    contents: list[SampledContent]


@dataclass(frozen=True)
class AuditEntry:
    content: bytes
    row: int | None  # None while the item is missing
    inclusion_probability: float
    predicted_probability: float
    answer: bool | None  # the current explicit annotation
    answer_position: int | None
    answer_source: str | None  # "manual", "audit", "import", "directory" or "metadata"


@dataclass(frozen=True)
class Audit:
    position: int  # in the log, when it was sampled
    summary: dict[str, Any]
    entries: list[AuditEntry]


def record_audit(catalog: Catalog, label: str, summary: dict[str, Any], entries: Iterable[SampledContent]) -> None:
    append_batch(catalog, [make_audit_entry(make_label_key(label), summary, entries)])


def make_audit_entry(label: str, summary: dict[str, Any], contents: Iterable[SampledContent]) -> Entry:
    sample = [(content.hex(), float(inclusion), float(predicted)) for content, inclusion, predicted in contents]
    return Entry(Kind.AUDIT, label=label, detail=json.dumps([summary, sample]))


def read_audit_samples(catalog: Catalog, label: str | None = None) -> list[AuditSample]:
    """Return the audits of the key `label`, or of all labels, oldest first. A merge or deletion discards them."""
    entries = log.read_label_entries(catalog, [Kind.AUDIT])
    transitions, samples = log.LabelTransitions(catalog), []
    for position, _, _, recorded_label, _, _, detail in entries:
        if (current_label := transitions.follow_label(recorded_label, position)) and label in (None, current_label):
            summary, sample = json.loads(detail)
            contents = [
                (log.follow_edits(catalog, bytes.fromhex(content), position), inclusion, predicted)
                for content, inclusion, predicted in sample
            ]
            samples.append(AuditSample(current_label, position, summary, contents))
    return samples


def read_audits(catalog: Catalog, label: str) -> list[Audit]:
    """Return the audits of `label` with their current answers, oldest first."""
    key = make_label_key(label)
    with catalog.read_transaction():
        samples = read_audit_samples(catalog, key)
        contents = {content for sample in samples for content, _, _ in sample.contents}
        rows = dict(catalog.fetch_matching("SELECT content, row FROM items WHERE +row >= 0 AND content IN", contents))
        answers = {
            annotation.content: (bool(annotation.value), annotation.position, get_source_kind(annotation.source))
            for annotation in annotation_queries.read_annotations(catalog, contents)
            if annotation.label == key and annotation.value is not None
        }
    return [
        Audit(
            sample.position,
            sample.summary,
            [
                AuditEntry(content, rows.get(content), inclusion, predicted, *answers.get(content, (None, None, None)))
                for content, inclusion, predicted in sample.contents
            ],
        )
        for sample in samples
    ]
