"""`hashlens train`."""

from typing import TYPE_CHECKING

from hashlens.cli.options import DirectoryArgument, open_collection
from hashlens.cli.terminal import print_note, show_progress

if TYPE_CHECKING:
    from hashlens.collection import Collection


def train_hasher(directory: DirectoryArgument) -> None:
    """Fit the hasher to the current annotations, for search by example and exports. Keywords need no training."""
    collection = open_collection(directory)
    with show_progress() as progress:
        collection.train(progress=progress)
    _print_summary(collection)


def refresh_hasher(collection: Collection) -> None:
    with show_progress() as progress:
        was_trained = collection.refresh(progress=progress)
    if was_trained:
        _print_summary(collection)


def _print_summary(collection: Collection) -> None:
    info = collection.info()
    print_note(
        f"Trained {info.method}, {info.bits} bits. Annotated items: {info.labelled:,}. Labels: {len(info.labels):,}."
    )
