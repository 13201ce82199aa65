"""Consistency checks of the catalog."""

from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.log import iterate_states
from hashlens.collection.storage.replay import resolve_claims

# Each query has a result if the invariant is violated. ?1 is the row count of the active table.
_VIOLATIONS = {
    "an item's row is past the end of the embedding table": "SELECT 1 FROM items WHERE row >= ?1 OR row < 0",
    "a row is both in use and marked unused": "SELECT 1 FROM unused_rows JOIN items USING (row) WHERE ?1",
    "a row is neither in use nor marked unused": (
        "SELECT 1 WHERE (SELECT count(DISTINCT row) FROM items) + (SELECT count(*) FROM unused_rows) != ?1"
    ),
    "an item has the embedding of another image": (
        "SELECT 1 FROM items, state JOIN embedding_tables ON id = active_table WHERE encoder IS NOT NULL AND row < ?1"
        " AND row IS NOT (SELECT row FROM embedded_contents WHERE table_id = active_table AND content = items.content)"
    ),
}


def find_catalog_problems(catalog: Catalog) -> list[str]:
    if (report := catalog.fetch_column("PRAGMA integrity_check(5)")) != ["ok"]:
        return [f"{catalog.path} is damaged: {line}" for line in report]
    with catalog.read_transaction():
        row_count = catalog.fetch_value("SELECT row_count FROM embedding_tables JOIN state ON id = active_table") or 0
        violations = [text for text, query in _VIOLATIONS.items() if catalog.fetch_value(f"{query} LIMIT 1", row_count)]
        violations += [] if _matches_log(catalog) else ["the annotations differ from a replay of the log"]
    return [f"{catalog.path} is inconsistent: {violation}." for violation in violations]


def _matches_log(catalog: Catalog) -> bool:
    exclusive_labels = set(catalog.fetch_column("SELECT label FROM labels WHERE is_exclusive"))
    query = "SELECT content FROM log WHERE content IS NOT NULL UNION SELECT content FROM annotations"
    return all(
        {row for content, state in states.items() for row in resolve_claims(content, state, exclusive_labels)}
        == set(catalog.fetch_matching("SELECT * FROM annotations WHERE content IN", states))
        for states in iterate_states(catalog, catalog.fetch_column(query))
    )
