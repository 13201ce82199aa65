"""`hashlens export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hashlens.cli.options import DirectoryArgument, MinProbabilityOption, check_prerequisite, open_collection
from hashlens.cli.terminal import print_note


def export_collection(
    directory: DirectoryArgument,
    npy: Annotated[Path | None, Option(help="codes.npy, vectors.npy, paths.npy and labels.csv.", metavar="DIR")] = None,
    parquet: Annotated[Path | None, Option(help="The same as one table.", metavar="FILE")] = None,
    faiss: Annotated[Path | None, Option(help="A FAISS binary index, in the same order.", metavar="FILE")] = None,
    xmp: Annotated[Path | None, Option(help="A keyword sidecar for each labelled image.", metavar="DIR")] = None,
    coco: Annotated[Path | None, Option(help="COCO JSON, with boxes.", metavar="FILE")] = None,
    imagefolder: Annotated[
        Path | None, Option(help="Copies of the labelled images, as SPLIT/LABEL/FILE.", metavar="DIR")
    ] = None,
    predicted: Annotated[bool, Option("--predicted", help="Add predicted labels, marked as such.")] = False,
    min_probability: MinProbabilityOption = None,
) -> None:
    """Write codes, vectors, paths and labels for other programs. Nothing is overwritten."""
    check_prerequisite("--predicted", predicted, min=min_probability)
    check_prerequisite(
        "--parquet, --xmp, --coco or --imagefolder", parquet or xmp or coco or imagefolder, predicted=predicted
    )
    outputs = {"npy": npy, "parquet": parquet, "faiss": faiss, "xmp": xmp, "coco": coco, "imagefolder": imagefolder}
    open_collection(directory).export(**outputs, predicted=predicted, min_probability=min_probability)
    print_note(f"Wrote {', '.join(str(path) for path in outputs.values() if path)}.")
