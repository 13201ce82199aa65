"""Ingestion of the images in a directory, or of external vectors."""
