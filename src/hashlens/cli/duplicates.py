"""`hashlens duplicates`."""

from typing import Annotated

from typer import Option

from hashlens.cli.options import DirectoryArgument, JsonOption, open_collection
from hashlens.cli.terminal import print_json, print_note, print_paths, show_progress


def print_duplicates(
    directory: DirectoryArgument,
    cosine: Annotated[float | None, Option(help="Group by embedding cosine, not by pixels.", metavar="C")] = None,
    between: Annotated[
        tuple[str, str] | None, Option(help="Only groups with images in both, to find leakage.", metavar="DIR DIR")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List groups of near duplicates, separated by empty lines. Nothing is deleted."""
    with show_progress() as progress:
        item_groups = open_collection(directory).duplicates(cosine, between=between, progress=progress)
    groups = [[item.path for item in group] for group in item_groups]
    print_note(
        f"{len(groups):,} groups of near duplicates" + (f" between {between[0]} and {between[1]}." if between else ".")
    )
    if as_json:
        print_json(groups)
    else:
        print_paths(path for group in groups for path in (*group, ""))
