"""`hashlens search`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hashlens.cli.options import (
    BoxOption,
    DirectoryArgument,
    JsonOption,
    MinProbabilityOption,
    check_prerequisite,
    open_collection,
)
from hashlens.cli.terminal import print_json, print_note, print_paths, print_table
from hashlens.cli.values import parse_conditions, parse_region, parse_time

if TYPE_CHECKING:
    from hashlens.collection import Hit

DEFAULT_RESULT_COUNT = 20


def search_collection(
    directory: DirectoryArgument,
    keyword: Annotated[list[str] | None, Option(help="A label or any word; all must hold.", metavar="WORD")] = None,
    any_keyword: Annotated[list[str] | None, Option(help="At least one of these must hold.", metavar="WORD")] = None,
    exclude: Annotated[list[str] | None, Option("--not", help="A word that must not hold.", metavar="WORD")] = None,
    text: Annotated[str | None, Option(help="A phrase, whatever the labels.", metavar="WORDS")] = None,
    like: Annotated[list[str] | None, Option(help="An example: any image, or an id.", metavar="IMAGE")] = None,
    box: BoxOption = None,
    unlike: Annotated[list[str] | None, Option(help="A negative example.", metavar="IMAGE")] = None,
    ignore_labels: Annotated[bool, Option("--ignore-labels", help="Rank examples by cosine alone.")] = False,
    within: Annotated[list[str] | None, Option(help="Only in these subdirectories.", metavar="DIR")] = None,
    after: Annotated[str | None, Option(help="Captured on or after this date.", metavar="DATE")] = None,
    before: Annotated[str | None, Option(help="Captured before this date.", metavar="DATE")] = None,
    where: Annotated[list[str] | None, Option(help="An attribute, such as camera.", metavar="NAME=VALUE")] = None,
    min_pixels: Annotated[int | None, Option(min=1, help="The minimum width times height.", metavar="N")] = None,
    unjudged: Annotated[bool, Option("--unjudged", help="Exclude annotated images.")] = False,
    count: Annotated[int | None, Option("-n", min=1, help="The limit: 20, or none with --all.", metavar="N")] = None,
    find_all: Annotated[bool, Option("--all", help="Every image for which the words probably hold.")] = False,
    min_probability: MinProbabilityOption = None,
    as_json: JsonOption = False,
    paths: Annotated[bool, Option("--paths", help="Print only paths, relative to DIR.")] = False,
    null: Annotated[bool, Option("--null", "-0", help="Print only paths, each terminated by NUL.")] = False,
    sheet: Annotated[Path | None, Option(help="Also draw the results as a contact sheet.", metavar="FILE")] = None,
    copy_to: Annotated[Path | None, Option(help="Also copy them here, overwriting nothing.", metavar="DIR")] = None,
) -> None:
    """Search by words and example images, in any combination. The options for words, examples and filters repeat."""
    if as_json and (paths or null):
        raise ValueError("--json cannot be combined with --paths or --null.")
    if not (keyword or any_keyword or exclude or like or text is not None):
        raise ValueError("search needs at least one of --keyword, --any-keyword, --not, --text or --like.")
    check_prerequisite("--all", find_all, min=min_probability)
    check_prerequisite("exactly one --like", len(like or ()) == 1, box=box)
    query: dict[str, Any] = {
        "like": [parse_region(like[0], box)] if like and box is not None else like,
        **{"keywords": keyword or (), "any_keywords": any_keyword or (), "exclude": exclude or (), "text": text},
        **{"unlike": unlike or (), "ignore_labels": ignore_labels, "unjudged": unjudged, "within": within or None},
        **{"after": parse_time("--after", after), "before": parse_time("--before", before)},
        **{"where": parse_conditions(where), "min_pixels": min_pixels},
    }
    collection = open_collection(directory)
    if find_all:
        if min_probability is not None:
            query["min_probability"] = min_probability
        hits = collection.search_all(**query, k=count)
    else:
        hits = collection.search(**query, k=count or DEFAULT_RESULT_COUNT)
    if sheet:
        collection.draw_sheet(hits, sheet)
    if copy_to:
        print_note(f"Copied {collection.copy_to(hits, copy_to):,} new files to {copy_to}.")
    if as_json:
        print_json(list(map(_convert_to_json, hits)))
    elif paths or null:
        print_paths((hit.path for hit in hits), "\0" if null else "\n")
    else:
        print_hits(hits)


def print_hits(hits: Sequence[Hit]) -> None:
    """Print a table, with the probability and box columns only if a hit has them."""
    if not hits:
        print_note("Nothing matches.")
        return
    columns = {
        "score": [f"{hit.score:6.3f}" for hit in hits],
        "path": [hit.path for hit in hits],
        "probability": ["" if hit.probability is None else f"{hit.probability:.2f}" for hit in hits],
        "box": [",".join(f"{value:.2f}" for value in hit.box or ()) for hit in hits],
        "labels": [", ".join(hit.labels) for hit in hits],
    }
    header = [name for name, cells in columns.items() if name == "labels" or any(cells)]
    print_table(header, zip(*(columns[name] for name in header), strict=True))


def _convert_to_json(hit: Hit) -> dict[str, Any]:
    return {
        **{"path": hit.path, "score": round(hit.score, 6), "labels": hit.labels},
        "probability": None if hit.probability is None else round(hit.probability, 6),
        "box": hit.box and [round(value, 4) for value in hit.box],
    }
