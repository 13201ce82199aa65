"""The rules that turn log entries into the current annotations. These functions do no I/O.

Each source has at most one claim for a content and label. Among the claims for a label, a manual one outranks the
others, and then the latest wins. Of several exclusive labels, only the positive that ranks highest counts.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.log_entries import (
    AUDIT,
    DELETED_ROW,
    DIRECTORY,
    FORMAT_1_DIRECTORY,
    MANUAL,
    ROW_DIGEST_BYTES,
    Kind,
    StoredEntry,
    has_manual_rank,
)

# Sources whose claims replace each other.
_CLAIM_OWNERS = {AUDIT: MANUAL, FORMAT_1_DIRECTORY: DIRECTORY}


class Claim(NamedTuple):
    label: str | None  # the current key; None once the label is deleted, or merged without this claim
    value: int | None  # None: a manual removal, which outranks other sources, or another source's retraction
    source: int
    position: int
    boxes: str | None
    is_held: bool = False
    is_confirmed: bool = False
    is_inherited: bool = False  # from before an edit, so `boxes` no longer apply

    def get_rank(self) -> tuple[bool, bool, int]:
        return has_manual_rank(self.source), not self.is_held, self.position


class Annotation(NamedTuple):
    """A row of the `annotations` table."""

    content: bytes
    label: str
    value: int | None
    held_value: int | None
    source: int
    position: int
    boxes: str | None
    is_confirmed: bool


@dataclass(slots=True)
class ContentState:
    # By source and label. The label is the one that the source wrote; for manual claims, the current one.
    claims: dict[tuple[int, str], Claim] = field(default_factory=dict)
    vocabularies: dict[tuple[int, bytes], int | None] = field(default_factory=dict)  # by source and written path


def replay_entries(entries: Iterable[StoredEntry]) -> dict[bytes, ContentState]:
    """Return the state of contents that edits connect, from their entries and label transitions in log order."""
    states: defaultdict[bytes, ContentState] = defaultdict(ContentState)
    for position, kind, content, label, value, source, detail in entries:
        if kind <= Kind.HOLD:
            claims, key = states[content].claims, (_CLAIM_OWNERS.get(source) or source, label)
            claim = Claim(label, value, source, position, detail, kind == Kind.HOLD, kind == Kind.CONFIRM)
            claims[key] = _combine_claims(claim, claims[key]) if key[0] == MANUAL and key in claims else claim
        elif kind == Kind.IMPORT_ROW:
            states[content].vocabularies[source, detail[ROW_DIGEST_BYTES:]] = None if value == DELETED_ROW else value
        elif kind == Kind.EDIT:
            _inherit_state(states[content], states[detail], is_certain=value)
        else:
            for state in states.values():
                _move_claims(state.claims, kind, label, detail and make_label_key(detail))
    return states


def resolve_claims(content: bytes, state: ContentState, exclusive_labels: Set[str]) -> list[Annotation]:
    """Return the annotations that result from the content's claims."""
    claims_by_label = _group_claims(state.claims.values())
    winners = {
        label: max(claims, key=Claim.get_rank) if claims[1:] else claims[0] for label, claims in claims_by_label.items()
    }
    classes = [claim for label, claim in winners.items() if label in exclusive_labels and claim.value]
    best_class = max(classes, key=Claim.get_rank, default=None)
    annotations = []
    for label, claim in winners.items():
        if claim.value is None and len(claims_by_label[label]) == 1 and not claim.is_confirmed:
            continue  # a removal that overrides nothing. One from a backup is confirmed, since it did there
        is_outranked = claim.value and label in exclusive_labels and claim is not best_class
        value = None if is_outranked else claim.value
        boxes = _merge_boxes(claims_by_label[label]) if value else None
        value, held_value = (None, value) if claim.is_held else (value, None)
        annotations.append(
            Annotation(content, label, value, held_value, claim.source, claim.position, boxes, claim.is_confirmed)
        )
    return annotations


def _group_claims(claims: Iterable[Claim]) -> dict[str, list[Claim]]:
    claims_by_label: dict[str, list[Claim]] = {}
    for claim in claims:
        if claim.label is not None and (claim.value is not None or claim.source == MANUAL):
            claims_by_label.setdefault(claim.label, []).append(claim)
    return claims_by_label


def _combine_claims(claim: Claim, previous: Claim) -> Claim:
    """Return `claim`, with the boxes and the confirmation of `previous` if they agree."""
    if claim.value != previous.value:
        return claim
    is_confirmed = claim.is_confirmed or previous.is_confirmed
    return claim._replace(boxes=_merge_boxes([previous, claim]), is_confirmed=is_confirmed, is_inherited=False)


def _merge_boxes(claims: list[Claim]) -> str | None:
    box_lists = [claim.boxes for claim in claims if claim.boxes and claim.value and not claim.is_inherited]
    if len(box_lists) < 2:
        return box_lists[0] if box_lists else None
    return json.dumps(list(dict.fromkeys(tuple(box) for boxes in box_lists for box in json.loads(boxes))))


def _inherit_state(state: ContentState, old_state: ContentState, is_certain: bool) -> None:
    for key, claim in old_state.claims.items():
        if key not in state.claims or state.claims[key].position < claim.position:
            is_held = claim.is_held or (not is_certain and claim.value is not None)
            state.claims[key] = claim._replace(is_held=is_held, is_inherited=True)
    if is_certain:
        state.vocabularies |= old_state.vocabularies


def _move_claims(claims: dict[tuple[int, str], Claim], kind: int, label: str, target: str | None) -> None:
    """Apply a rename, merge or deletion. A merge carries over only a positive, which beats a negative of its rank."""
    moved = {key: claim for key, claim in claims.items() if claim.label == label}
    if not moved or label == target:
        return
    winner = max(_group_claims(moved.values()).get(label, ()), key=Claim.get_rank, default=None)
    if kind == Kind.MERGE and not (winner and winner.value):
        target = None
    if target and winner:
        for key, claim in list(claims.items()):
            is_beaten = claim.get_rank()[:2] <= winner.get_rank()[:2] or kind == Kind.RENAME
            if claim.label == target and not claim.value and is_beaten:
                _relabel_claim(claims, key, None)
    for key, claim in moved.items():
        _relabel_claim(claims, key, target if kind == Kind.RENAME or claim.value else None)


def _relabel_claim(claims: dict[tuple[int, str], Claim], key: tuple[int, str], label: str | None) -> None:
    claim = claims.pop(key)._replace(label=label)
    if key[0] != MANUAL:
        claims[key] = claim  # kept even without a label, so that its source does not claim it again
    elif label is not None:
        if existing := claims.get((MANUAL, label)):
            claim = _combine_claims(*sorted((claim, existing), key=Claim.get_rank, reverse=True))
        claims[MANUAL, label] = claim
