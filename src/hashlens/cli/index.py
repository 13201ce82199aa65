"""`hashlens index`."""

import logging
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from hashlens.cli.label import ExclusiveOption, PartialOption, import_label_file, print_review_note
from hashlens.cli.options import check_prerequisite, open_collection
from hashlens.cli.terminal import print_note, show_progress
from hashlens.cli.train import refresh_hasher

if TYPE_CHECKING:
    from hashlens.collection import Collection, UpdateCounts

MAX_SKIPPED_SHOWN = 5
KERNEL_WARM_UP_FUNCTIONS = (
    "hashlens.neighbors.inverted_file:precompile_kernels",
    "hashlens.collection.learning.sign_kernels:precompile_kernels",
)


def index_source(
    source: Annotated[Path, Argument(help="A directory of images; .npy or Parquet vectors; or a store.")],
    labels: Annotated[Path | None, Option(help="A label file, or an annotation directory.", metavar="PATH")] = None,
    partial: PartialOption = False,
    exclusive: ExclusiveOption = False,
    labels_from_folders: Annotated[bool | None, Option(help="An image's directory names its class.")] = None,
    labels_from_metadata: Annotated[bool | None, Option(help="Import keywords from XMP, IPTC and sidecars.")] = None,
    ignore: Annotated[list[str] | None, Option(help="Skip matching files and directories.", metavar="GLOB")] = None,
    encoder: Annotated[
        str | None, Option(help="siglip2 (the default), dinov2, siglip, gist, pixels or hf:ORG/MODEL.", metavar="NAME")
    ] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda", "mps"] | None, Option(help="Where to embed; auto prefers a GPU.")
    ] = None,
    resolution: Annotated[int | None, Option(help="The encoder's input size in pixels.", metavar="N")] = None,
    model_dir: Annotated[str | None, Option(help="A local copy of the encoder's model.", metavar="DIR")] = None,
    method: Annotated[str | None, Option(help="lens (the default), bbshr, bsh, itq, lsh, ...", metavar="NAME")] = None,
    bits: Annotated[int | None, Option(help="The hasher's total code length.", metavar="N")] = None,
    store: Annotated[Path | None, Option(help="Keep the store here, not in SOURCE/.hashlens.", metavar="DIR")] = None,
    cluster: Annotated[
        str | None, Option(help="Embed on a Dask scheduler's workers, or on `local` ones.", metavar="ADDRESS")
    ] = None,
) -> None:
    """Index a directory and fit the hasher. A later run keeps the settings, and processes only what changed."""
    from hashlens.codes import precompile_in_background
    from hashlens.collection import Collection

    check_prerequisite("--labels", labels, partial=partial, exclusive=exclusive)
    if not source.expanduser().exists():
        raise FileNotFoundError(f"No such file or directory: {source}")
    if labels:
        _check_label_file(labels)
    image_settings: dict[str, Any] = {
        **{"encoder": encoder, "resolution": resolution, "model_dir": model_dir, "ignore": ignore},
        **{"labels_from_folders": labels_from_folders, "labels_from_metadata": labels_from_metadata},
    }
    check_prerequisite("image files", _has_images(source, store), cluster=cluster, device=device, **image_settings)
    options: dict[str, Any] = {**image_settings, "method": method, "bits": bits}
    settings = {name: value for name, value in options.items() if value is not None}
    collection = Collection.create(source, store, exist_ok=True, **settings)
    precompile_in_background(*KERNEL_WARM_UP_FUNCTIONS)
    with ExitStack() as stack:
        executor, worker_count = None, None
        if cluster:
            from hashlens.pipeline import open_dask_executor

            executor, worker_count = stack.enter_context(open_dask_executor(cluster))
        progress = stack.enter_context(show_progress())
        changes = collection.update(executor, workers=worker_count, device=device or "auto", progress=progress)
    _print_changes(collection, changes)
    if labels:
        import_label_file(collection, labels, partial, exclusive)
    refresh_hasher(collection)


def _check_label_file(path: Path) -> None:
    """Raise an error in the label file now, not after hours of embedding. The import itself prints the notes."""
    from hashlens.collection import read_label_file

    logger = logging.getLogger("hashlens")
    logger.disabled = True
    try:
        read_label_file(path)
    finally:
        logger.disabled = False


def _has_images(source: Path, store: Path | None) -> bool:
    """Return whether `index` will read images, as opposed to vectors."""
    from hashlens.collection import is_vector_source

    with suppress(FileNotFoundError), open_collection(store or source) as collection:
        if len(collection):
            return collection.image_directory is not None
    return source.expanduser().is_dir() and not is_vector_source(source.expanduser())


def _print_changes(collection: Collection, changes: UpdateCounts) -> None:
    kinds = "added", "changed", "moved", "removed", "skipped", "embedded"
    counts = ", ".join(f"{count:,} {kind}" for kind in kinds if (count := getattr(changes, kind)))
    print_note(f"{len(collection):,} items: {counts or 'nothing has changed'}.")
    if changes.unsupported:
        counts = ", ".join(f"{count:,} {suffix}" for suffix, count in sorted(changes.unsupported.items()))
        print_note(f"Not indexed, as their formats are unsupported: {counts}")
    print_review_note(changes.held)
    skipped = collection.info().skipped if changes.skipped else []
    for entry in skipped[:MAX_SKIPPED_SHOWN]:
        print_note(f"Skipped {entry.path}: {entry.reason}")
    if len(skipped) > MAX_SKIPPED_SHOWN:
        print_note(f"`hashlens info` lists all {len(skipped):,} skipped files.")
