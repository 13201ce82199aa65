-- Format 2. docs/store.md describes the tables. IF NOT EXISTS marks those that a migration converts in place.
PRAGMA application_id = 1215063406;  -- "Hlen"
PRAGMA user_version = 2;

CREATE TABLE state (
    settings TEXT NOT NULL,  -- JSON
    active_table INTEGER REFERENCES embedding_tables,
    scan_number INTEGER NOT NULL DEFAULT 1,  -- of the scan in progress, or of the next
    source_stamp BLOB,  -- of the vector files that were last ingested completely
    generation INTEGER NOT NULL DEFAULT 0,  -- of the latest hasher
    items_version INTEGER NOT NULL DEFAULT 0,  -- incremented when items or their rows change
    labels_version INTEGER NOT NULL DEFAULT 0  -- incremented when labels, vocabularies or weak_negatives change
);

-- One-time work that a migration leaves to the next `index`.
CREATE TABLE pending_tasks (name TEXT PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE embedding_tables (
    id INTEGER PRIMARY KEY,
    signature TEXT NOT NULL UNIQUE,
    encoder TEXT,  -- JSON; NULL for external vectors
    dim INTEGER NOT NULL,
    fingerprint_bytes INTEGER NOT NULL,
    region_bytes INTEGER NOT NULL,
    fingerprints_file TEXT NOT NULL,
    row_count INTEGER NOT NULL DEFAULT 0,
    vectors_crc INTEGER NOT NULL DEFAULT 0,  -- CRC-32 of row_count rows
    fingerprints_crc INTEGER NOT NULL DEFAULT 0,
    regions_crc INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS embedded_contents (
    table_id INTEGER NOT NULL,
    content BLOB NOT NULL,
    row INTEGER NOT NULL,
    fingerprint_version INTEGER NOT NULL DEFAULT 1,
    PRIMARY KEY (table_id, content)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS items (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    path BLOB NOT NULL UNIQUE,
    content BLOB,  -- the digest of the last readable content, or a vector's id
    row INTEGER,  -- in the active table; NULL while missing or skipped
    stamp BLOB,
    first_scan INTEGER,  -- the scan in which the item got this content
    skip_reason TEXT
);
CREATE INDEX IF NOT EXISTS items_by_content ON items (content);
CREATE INDEX IF NOT EXISTS items_by_row ON items (row);
CREATE INDEX IF NOT EXISTS skipped_items ON items (path) WHERE skip_reason IS NOT NULL;

-- Rows of the active table that no item uses.
CREATE TABLE IF NOT EXISTS unused_rows (row INTEGER PRIMARY KEY);
CREATE TRIGGER track_unused_rows AFTER UPDATE OF row ON items BEGIN
    DELETE FROM unused_rows WHERE row = new.row;
    INSERT INTO unused_rows SELECT old.row
    WHERE old.row IS NOT NULL AND NOT EXISTS (SELECT 1 FROM items WHERE row = old.row) ON CONFLICT DO NOTHING;
END;

-- Contents that no item has, with their last path: overwritten by another image, or restored from a backup.
CREATE TABLE detached_contents (content BLOB NOT NULL, path BLOB NOT NULL, number INTEGER, UNIQUE (content, path));

CREATE TABLE image_attributes (
    content BLOB PRIMARY KEY,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    capture_time TEXT,  -- ISO 8601, local time
    camera TEXT COLLATE NOCASE
) WITHOUT ROWID;
CREATE INDEX images_by_pixels ON image_attributes (width * height);
CREATE INDEX images_by_time ON image_attributes (capture_time) WHERE capture_time IS NOT NULL;
CREATE INDEX images_by_camera ON image_attributes (camera) WHERE camera IS NOT NULL;

CREATE TABLE item_attributes (
    number INTEGER NOT NULL,
    name TEXT NOT NULL,
    value NOT NULL,
    PRIMARY KEY (number, name)
) WITHOUT ROWID;
CREATE INDEX items_by_attribute ON item_attributes (name, value);

CREATE TABLE hasher (
    generation INTEGER PRIMARY KEY,
    method TEXT NOT NULL,
    bits INTEGER NOT NULL,
    training_digest TEXT NOT NULL,
    fitted_row_count INTEGER NOT NULL,
    codes_file TEXT NOT NULL,
    fitted_rows BLOB NOT NULL,  -- the annotated rows of the fit, as little-endian int64
    serialized BLOB NOT NULL
);

-- The annotation log. log_entries.py defines the kinds of entry and the fixed source ids.
CREATE TABLE log (
    position INTEGER PRIMARY KEY,
    batch INTEGER NOT NULL REFERENCES batches,
    kind INTEGER NOT NULL,
    content BLOB,
    label TEXT,  -- the key at the time of writing
    value INTEGER,
    source INTEGER,
    detail
);
CREATE INDEX log_by_content ON log (content, kind);
CREATE INDEX import_rows_by_source ON log (source) WHERE kind = 4;
CREATE INDEX edits_by_old_content ON log (detail) WHERE kind = 5;

CREATE TABLE batches (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    summary TEXT,  -- NULL for an automatic batch, which cannot be undone
    first_position INTEGER NOT NULL,
    last_position INTEGER NOT NULL,
    is_undone INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE imports (source INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE);
INSERT INTO imports VALUES (6, x'');  -- the files that format 1 imported

-- The rest is derived from the log.
CREATE TABLE annotations (
    content BLOB NOT NULL,
    label TEXT NOT NULL,
    value INTEGER,  -- NULL if it does not count: held for review, removed, or outranked by an exclusive label
    held_value INTEGER,
    source INTEGER NOT NULL,
    position INTEGER NOT NULL,
    boxes TEXT,  -- JSON
    is_confirmed INTEGER NOT NULL,
    PRIMARY KEY (content, label)
) WITHOUT ROWID;
CREATE INDEX annotations_by_label ON annotations (label, position, value);
CREATE INDEX held_annotations ON annotations (label) WHERE held_value IS NOT NULL;

CREATE TABLE labels (
    label TEXT PRIMARY KEY,  -- the case-folded key
    name TEXT NOT NULL,
    is_exclusive INTEGER NOT NULL,
    keyword_path TEXT  -- JSON: its levels in XMP's keyword hierarchy
) WITHOUT ROWID;
CREATE TABLE label_versions (label TEXT PRIMARY KEY, version INTEGER NOT NULL) WITHOUT ROWID;

-- A content is a weak negative for each label of its vocabularies that it has no annotation for.
CREATE TABLE vocabularies (label TEXT NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (label, id)) WITHOUT ROWID;
CREATE TABLE weak_negatives (
    content BLOB NOT NULL,
    vocabulary INTEGER NOT NULL,
    source INTEGER NOT NULL,
    PRIMARY KEY (content, vocabulary, source)
) WITHOUT ROWID;
CREATE INDEX weak_negatives_by_vocabulary ON weak_negatives (vocabulary);
