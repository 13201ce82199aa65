"""Bringing the claims of a source (a label file, directory names, metadata) into line with what it states now."""

from collections.abc import Mapping

from hashlens.collection.storage import log
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.log_entries import METADATA, Entry, Kind
from hashlens.collection.storage.replay import ContentState

type Statement = Mapping[str, tuple[int, str | None]]  # by label key: the value, and the boxes as JSON


def diff_statements(
    catalog: Catalog, source: int, statements: Mapping[bytes, Statement], *, renew_held: bool = False
) -> list[Entry]:
    """Return entries for the differences between `statements` and the claims that `source` has made.

    A claim that was since overridden, renamed or deleted is not made again. With `renew_held`, a held claim is.
    """
    entries, aliases = [], log.read_aliases(catalog)
    for content, state in log.iterate_content_states(catalog, statements):
        statement = _apply_aliases(statements[content], source, state, aliases) if aliases else statements[content]
        for label, (value, boxes) in statement.items():
            claim = state.claims.get((source, label))
            if (
                not claim
                or (claim.value, claim.boxes) != (value, boxes)
                or (renew_held and claim.is_held and claim.label)
            ):
                entries.append(Entry(Kind.ANNOTATE, content, label, value, source, boxes))
        if source != METADATA:  # image editors often strip metadata, so a keyword that is gone retracts nothing
            entries += [
                Entry(Kind.ANNOTATE, content, label, None, source)
                for (owner, label), claim in state.claims.items()
                if owner == source and claim.value is not None and label not in statement
            ]
    return entries


def _apply_aliases(statement: Statement, source: int, state: ContentState, aliases: log.Aliases) -> Statement:
    """Return `statement` with the keys under which a backup has restored its claims. A positive wins a collision."""
    translated = {}
    for label, (value, boxes) in sorted(statement.items(), key=lambda pair: pair[1][0]):
        claim = state.claims.get((source, label))
        if key := label if claim and claim.value is not None else aliases.get((source, label, value), label):
            translated[key] = value, boxes
    return translated
