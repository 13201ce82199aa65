"""`hashlens label`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from hashlens.cli.options import BoxOption, DirectoryArgument, JsonOption, expand_wildcards, open_collection
from hashlens.cli.terminal import print_json, print_note, print_table
from hashlens.cli.train import refresh_hasher
from hashlens.cli.values import parse_region

if TYPE_CHECKING:
    from hashlens.collection import Collection

app = Typer(help="Add, remove, import, export and review annotations.", no_args_is_help=True, rich_markup_mode=None)

PathsArgument = Annotated[
    list[str], Argument(help="Image paths, or ids.", callback=lambda paths: expand_wildcards(paths))
]
PartialOption = Annotated[bool, Option("--partial", help="Labels that a row omits are unknown, not weak negatives.")]
ExclusiveOption = Annotated[bool, Option("--exclusive", help="These labels are classes: an image has at most one.")]


@app.command("add")
def add_annotations(
    directory: DirectoryArgument,
    label: str,
    paths: PathsArgument,
    box: BoxOption = None,
    is_negative: Annotated[bool, Option("--no", help="Annotate them as negatives.")] = False,
    exclusive: ExclusiveOption = False,
) -> None:
    """Annotate images as positives of LABEL. The next search uses the annotations."""
    images = paths if box is None else [parse_region(path, box) for path in paths]
    change = open_collection(directory).label(images, label, not is_negative, exclusive=exclusive)
    print_note(f"Saved: {change.summary}.")


@app.command("remove")
def remove_annotations(
    directory: DirectoryArgument,
    label: str,
    paths: PathsArgument,
    only_negatives: Annotated[bool, Option("--no", help="Remove only negatives, and keep positives.")] = False,
) -> None:
    """Remove annotations, so that LABEL is unknown for these images."""
    print_note(f"Saved: {open_collection(directory).unlabel(paths, label, only_negatives=only_negatives).summary}.")


@app.command("confirm")
def confirm_annotations(directory: DirectoryArgument, label: str, paths: PathsArgument) -> None:
    """Keep annotations that `suggest` lists as doubtful, or as held after an edit of the image."""
    print_note(f"Saved: {open_collection(directory).confirm(paths, label).summary}.")


@app.command("rename")
def rename_label(directory: DirectoryArgument, old: str, new: str) -> None:
    """Rename a label, or merge it into an existing one."""
    print_note(f"Saved: {open_collection(directory).rename_label(old, new).summary}.")


@app.command("undo")
def undo_change(directory: DirectoryArgument) -> None:
    """Revert the latest change to the annotations."""
    print_note(f"Undone: {open_collection(directory).undo().summary}.")


@app.command("import")
def import_annotations(
    directory: DirectoryArgument, file: Path, partial: PartialOption = False, exclusive: ExclusiveOption = False
) -> None:
    """Import a label table, COCO, Pascal VOC, YOLO, Label Studio or metadata.jsonl, and fit the hasher."""
    collection = open_collection(directory)
    import_label_file(collection, file, partial, exclusive)
    refresh_hasher(collection)


@app.command("export")
def export_annotations(directory: DirectoryArgument) -> None:
    """Print all annotations as CSV, in the format that `import` reads."""
    open_collection(directory).export_labels(sys.stdout)


@app.command("suggest")
def print_suggestions(
    directory: DirectoryArgument,
    label: Annotated[str | None, Option(help="Only for this label.", metavar="WORD")] = None,
    count: Annotated[int, Option("-n", help="The length of each list.", metavar="N")] = 20,
    as_json: JsonOption = False,
) -> None:
    """List the images to annotate next, and the doubtful annotations."""
    collection = open_collection(directory)
    suggestions = {item.path: collection.predict(item, 0.1) for item in collection.suggest(count, label)}
    doubts = [
        {
            "path": doubt.item.path,
            "label": doubt.label,
            "present": doubt.present,
            "probability": None if doubt.probability is None else round(doubt.probability, 3),
            "held": doubt.is_held,
        }
        for doubt in collection.doubts(count, label)
    ]
    if as_json:
        print_json({"next": [{"path": k, "predicted": v} for k, v in suggestions.items()], "doubts": doubts})
        return
    print_table(
        ("annotate next", "predicted"),
        (
            (path, ", ".join(f"{name} {p:.2f}" for name, p in list(probabilities.items())[:3]))
            for path, probabilities in suggestions.items()
        ),
    )
    if doubts:
        print()
        rows = (
            (d["path"], f"{'' if d['present'] else 'not '}{d['label']}", "held" if d["held"] else d["probability"])
            for d in doubts
        )
        print_table(("doubtful", "annotation", "probability of the label"), rows)


def import_label_file(collection: Collection, file: Path, partial: bool, exclusive: bool) -> None:
    result = collection.import_labels(file, partial=partial, exclusive=exclusive)
    print_note(
        f"Read annotations for {result.item_count:,} items" + ("." if result.change else ": nothing has changed.")
    )
    if paths := result.unmatched_paths:
        print_note(f"{len(paths):,} rows match no item in the collection, such as: {', '.join(paths[:3])}")
    if conflicts := result.conflicts:
        examples = ", ".join(f"{label} of {path}" for path, label in conflicts[:3])
        print_note(f"Kept {len(conflicts):,} manual annotations that conflict with the file, such as: {examples}")
    print_review_note(result.review_count)


def print_review_note(held_count: int) -> None:
    if held_count:
        print_note(f"{held_count:,} changed images have annotations held for review: see `hashlens label suggest`.")
