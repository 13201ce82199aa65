"""What a backup must record so that its sources can be applied again without bringing old labels back.

A source still has the labels and paths that it had when it was imported, even if they have since changed.
"""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from hashlens.collection.storage import items, log
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.log_entries import FORMAT_1_IMPORT, Kind


def find_aliases(catalog: Catalog) -> log.Aliases:
    """Return the current key of each label that a source wrote and that was then renamed, merged or deleted."""
    transitions = log.LabelTransitions(catalog)
    aliases = {
        (source, label, value): transitions.follow_label(label, position, through_merges=bool(value))
        for source, label, position in log.find_last_claims(catalog, transitions.labels)
        for value in (0, 1)
    }
    for position, *_, label, value, source, target in log.read_label_entries(catalog, [Kind.ALIAS]):
        aliases[source, label, value] = target and transitions.follow_label(
            target, position, through_merges=bool(value)
        )
    return {key: target for key, target in aliases.items() if target != key[1]}


def find_moved_rows(catalog: Catalog, root: Path | None) -> dict[bytes, list[tuple[int, str]]]:
    """Return, by content, the source and path of each imported row whose path no longer leads to that content."""
    moved_rows: defaultdict[bytes, list[tuple[int, str]]] = defaultdict(list)
    for source in log.read_import_paths(catalog).keys() - {FORMAT_1_IMPORT}:
        rows = log.read_import_rows(catalog, source)
        matches = items.match_items(catalog, None, rows)
        with suppress(ValueError):  # a path that has become ambiguous leads nowhere
            matches |= items.match_items(catalog, root, rows.keys() - matches.keys())
        for path, row in rows.items():
            content_at_path = matches.get(path, (None, None))[0]
            if content_at_path != row.content and "\0" not in path:
                content = log.follow_edits(catalog, row.content, row.position)
                moved_rows[content] += [] if content == content_at_path else [(source, path)]
    return moved_rows
