"""`hashlens compact`."""

from hashlens.cli.options import DirectoryArgument, open_collection
from hashlens.cli.terminal import print_note, show_progress


def compact_store(directory: DirectoryArgument) -> None:
    """Delete the embeddings of missing images and earlier encoders. Annotations are kept."""
    from rich.filesize import decimal

    with show_progress() as progress:
        freed_bytes = open_collection(directory).compact(progress=progress)
    print_note(f"Freed {decimal(max(freed_bytes, 0))}.")
