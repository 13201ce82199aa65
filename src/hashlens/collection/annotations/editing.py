"""Manual changes of annotations and labels. Each function runs in the caller's write transaction."""

import json
from collections.abc import Iterable, Mapping, Sequence

from hashlens.collection.annotations.declarations import declare_labels
from hashlens.collection.storage import annotation_queries
from hashlens.collection.storage.audits import read_audit_samples
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.label_names import make_label_key, normalize_label
from hashlens.collection.storage.log_entries import AUDIT, MANUAL, Change, Entry, Kind
from hashlens.collection.storage.log_writer import append_batch
from hashlens.collection.storage.records import Box

type BoxesByContent = Mapping[bytes, Sequence[Box]]


def annotate_contents(
    catalog: Catalog, label: str, positives: BoxesByContent, negatives: BoxesByContent, *, exclusive: bool = False
) -> Change:
    """Write one change. A content in both `positives` and `negatives`, as identical files may be, is positive."""
    key = make_label_key(label)
    name = annotation_queries.find_label_name(catalog, key) or normalize_label(label)
    audits = read_audit_samples(catalog, key)
    audited = {content for audit in audits[-1:] for content, _, _ in audit.contents}
    values = {content: (0, boxes) for content, boxes in negatives.items()}
    values |= {content: (1, boxes) for content, boxes in positives.items()}
    entries = [
        Entry(Kind.ANNOTATE, content, key, value, AUDIT if content in audited else MANUAL, encode_boxes(boxes))
        for content, (value, boxes) in values.items()
    ]
    if positives and negatives:
        summary = f'yes to "{name}" for {len(positives):,}, no for {len(values) - len(positives):,}'
    else:
        summary = f'{"no" if negatives else "yes"} to "{name}" for {len(values):,}'
    declarations = declare_labels(catalog, [name] if values else [], [key] if exclusive else [])
    return append_batch(catalog, declarations + _add_rival_removals(catalog, key, entries, exclusive), summary)


def remove_annotations(catalog: Catalog, name: str, contents: Iterable[bytes], only_negatives: bool) -> Change:
    key = make_label_key(name)
    values = read_values(catalog, key, contents, include_held=True)
    entries = [
        Entry(Kind.ANNOTATE, content, key, None, MANUAL)
        for content, value in values.items()
        if not (value and only_negatives)
    ]
    return append_batch(catalog, _add_rival_removals(catalog, key, entries), f'remove "{name}" from {len(entries):,}')


def confirm_annotations(catalog: Catalog, name: str, contents: Sequence[bytes]) -> Change:
    key = make_label_key(name)
    values = read_values(catalog, key, contents, include_held=True)
    if unannotated_count := len(contents) - len(values):
        raise ValueError(f'{unannotated_count:,} of the items have no annotation for "{name}" to confirm.')
    entries = [Entry(Kind.CONFIRM, content, key, value, MANUAL) for content, value in values.items()]
    return append_batch(catalog, _add_rival_removals(catalog, key, entries), f'keep "{name}" for {len(entries):,}')


def rename_label(catalog: Catalog, old_name: str, new_name: str) -> Change:
    """Rename a label, or merge it into the label `new_name` if that exists."""
    old_key, new_key, new_name = make_label_key(old_name), make_label_key(new_name), normalize_label(new_name)
    if old_name == new_name:
        raise ValueError(f'"{old_name}" has that name already.')
    if old_key != new_key and (target_name := annotation_queries.find_label_name(catalog, new_key)):
        kind, summary = Kind.MERGE, f'merge "{old_name}" into "{target_name}"'
    else:
        kind, summary = Kind.RENAME, f'rename "{old_name}" to "{new_name}"'
    return append_batch(catalog, [Entry(kind, label=old_key, detail=new_name)], summary)


def delete_label(catalog: Catalog, name: str) -> Change:
    return append_batch(catalog, [Entry(Kind.DELETE, label=make_label_key(name))], f'delete "{name}"')


def read_values(catalog: Catalog, key: str, contents: Iterable[bytes], *, include_held: bool) -> dict[bytes, int]:
    """Return the value of each of `contents` that has an explicit annotation for the label `key`."""
    values = {}
    for annotation in annotation_queries.read_annotations(catalog, contents):
        value = annotation.held_value if include_held and annotation.value is None else annotation.value
        if annotation.label == key and value is not None:
            values[annotation.content] = value
    return values


def encode_boxes(boxes: Iterable[Box]) -> str | None:
    return json.dumps(unique_boxes) if (unique_boxes := list(dict.fromkeys(boxes))) else None


def _add_rival_removals(catalog: Catalog, key: str, entries: list[Entry], exclusive: bool = False) -> list[Entry]:
    """Return `entries` with removals of the other exclusive labels that they replace, or that they would uncover."""
    if not (exclusive or annotation_queries.find_exclusive_labels(catalog, [key])):
        return entries
    value_by_content = {entry.content: entry.value for entry in entries if entry.content}
    annotations = annotation_queries.read_annotations(catalog, value_by_content)
    rival_keys = annotation_queries.find_exclusive_labels(
        catalog, {annotation.label for annotation in annotations} - {key}
    )
    removals = []
    for content, label, value, held_value, *_ in annotations:
        is_hidden = value is None and held_value is None
        if label in rival_keys and (is_hidden or (value_by_content[content] and (value or held_value))):
            removals.append(Entry(Kind.ANNOTATE, content, label, None, MANUAL))
    return removals + entries
