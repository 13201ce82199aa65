"""Readers of annotation files: one module per format, each filling a `RecordBuilder`."""
