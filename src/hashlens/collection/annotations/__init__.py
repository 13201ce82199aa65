"""Annotations, and their import and export."""
