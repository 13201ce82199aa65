"""`hashlens tag`."""

import csv
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from hashlens.cli.options import DirectoryArgument, open_collection


def print_predictions(
    directory: DirectoryArgument,
    min_probability: Annotated[float, Option("--min", help="The lowest probability to list.", min=0, max=1)] = 0.5,
    model: Annotated[Path | None, Option(help="Predict this collection's labels instead.", metavar="OTHER_DIR")] = None,
) -> None:
    """Print each item's predicted labels and probabilities as CSV. A positive annotation has probability 1."""
    from hashlens.collection import escape_spreadsheet_cell

    collection = open_collection(directory)
    other = open_collection(model) if model else None
    if not (collection if other is None else other).labels():
        raise ValueError(f"{model or directory} has no labels to predict. See `hashlens label add`.")
    predictions = collection.tag(min_probability, model=other)
    writer = csv.writer(sys.stdout, lineterminator="\r\n")
    writer.writerow(("path", "label", "probability", "source"))
    for item, probabilities in predictions:
        writer.writerows(
            (
                escape_spreadsheet_cell(item.path),
                escape_spreadsheet_cell(label),
                f"{probability:.3f}",
                "given" if label in item.labels and probability == 1 else "predicted",
            )
            for label, probability in probabilities.items()
        )
