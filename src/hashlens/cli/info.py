"""`hashlens info`."""

from dataclasses import asdict

from hashlens.cli.options import DirectoryArgument, JsonOption, open_collection
from hashlens.cli.terminal import print_json, print_table


def print_info(directory: DirectoryArgument, as_json: JsonOption = False) -> None:
    """Show the counts, settings, labels and skipped files."""
    info = open_collection(directory).info()
    if as_json:
        print_json(asdict(info))
        return
    hasher_state = "not trained" if not info.generation else "stale" if info.behind else "up to date"
    encoder = f"{info.encoder} at {info.resolution} px" if info.encoder else "user-supplied"
    print_table(
        ("store", info.store),
        [
            ("items", f"{info.items:,}"),
            ("annotated", f"{info.labelled:,}" + (f", and {info.away:,} that are missing" if info.away else "")),
            *([("held for review", f"{info.held:,}")] if info.held else []),
            ("embeddings", encoder + (f", {info.dim} dimensions" if info.dim else "")),
            ("hasher", f"{info.method}, {info.bits or 'default'} bits, {hasher_state}"),
        ],
    )
    if info.labels:
        print()
        print_table(("label", "positives"), info.labels.items())
    if info.skipped:
        print()
        print_table(("skipped", "reason"), ((entry.path, entry.reason) for entry in info.skipped))
