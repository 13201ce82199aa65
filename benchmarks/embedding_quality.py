"""Retrieval quality and speed by encoder and resolution, and the effect of each encoder's `copy_cosine`.

python -m benchmarks.embedding_quality DATA [ENCODER ...] [--count N]

Images are ranked by the cosine of their global embeddings alone, without labels or hashing.
"""

import argparse
import csv
import io
import time
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.timing import print_table
from hashlens.encoders import ENCODERS, get_encoder
from hashlens.linalg import normalize_rows
from hashlens.metrics import mean_average_precision

COPY_COUNT = 50
VARIANTS = [
    ("siglip2", {}),
    ("siglip", {}),
    *(("dinov2", options) for options in ({}, {"center_crop": True}, {"int8": False})),
    *(("dinov2", {"resolution": resolution}) for resolution in (98, 224)),
    ("gist", {}),
    ("pixels", {}),
]


def load_caltech(data_directory, count):
    """Return the content of up to ten files per class, and which pairs share a class."""
    with zipfile.ZipFile(data_directory / "caltech50.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))[::3][:count]
        classes = np.array([Path(name).parent.name for name in names])
        return [archive.read(name) for name in names], classes == classes[:, None]


def load_corel(data_directory, count):
    """Return the content of a sample of files, and which pairs share at least two tags."""
    with zipfile.ZipFile(data_directory / "corel5k.zip") as archive:
        rows = list(csv.DictReader(io.StringIO(archive.read("corel5k/labels.csv").decode())))
        rows = np.random.default_rng(0).choice(rows, count, replace=False)
        tags = [set(row["tags"].split(";")) for row in rows]
        is_relevant = np.array([[len(first & second) >= 2 for second in tags] for first in tags])
        return [archive.read(f"corel5k/{row['path']}") for row in rows], is_relevant


def embed_files(encoder, contents):
    return normalize_rows(np.array([encoder.encode_file(content) for content in contents]))


def remove_diagonal(matrix):
    return matrix[~np.eye(len(matrix), dtype=bool)].reshape(len(matrix), -1)


def recompress_image(content, scale, quality):
    image, output = Image.open(io.BytesIO(content)).convert("RGB"), io.BytesIO()
    image.resize([round(side * scale) for side in image.size]).save(output, "JPEG", quality=quality)
    return output.getvalue()


def measure_variant(name, options, datasets):
    """Return a row of the quality table and, for an encoder's defaults, a row of the copy table."""
    encoder = get_encoder(name, **options)
    encoder.prepare()
    start = time.process_time()
    vectors = [embed_files(encoder, contents) for contents, _ in datasets]
    rate = sum(map(len, vectors)) / (time.process_time() - start)
    cosines = [remove_diagonal(rows @ rows.T) for rows in vectors]
    scores = [mean_average_precision(-c, remove_diagonal(data[1])) for c, data in zip(cosines, datasets, strict=True)]
    description = ", ".join(f"{key}={value}" for key, value in options.items()) or "defaults"
    quality_row = name, description, *(f"{score:.3f}" for score in scores), f"{rate:,.1f}"
    return quality_row, None if options else measure_copies(encoder, datasets[0][0], vectors[0], cosines)


def measure_copies(encoder, contents, vectors, cosines):
    step, recalls = max(1, len(contents) // COPY_COUNT), []
    for scale, quality in ((1, 60), (0.75, 75), (0.5, 75)):
        copies = embed_files(encoder, [recompress_image(content, scale, quality) for content in contents[::step]])
        recalls.append(((copies * vectors[::step]).sum(axis=1) > encoder.copy_cosine).mean())
    false_rates = [(matrix.max(axis=1) > encoder.copy_cosine).mean() for matrix in cosines]
    return encoder.name, encoder.copy_cosine, *(f"{r:.0%}" for r in recalls), *(f"{r:.1%}" for r in false_rates)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("encoders", nargs="*", default=list(ENCODERS))
    parser.add_argument("--count", type=int, default=500, help="The number of images from each data set.")
    arguments = parser.parse_args()
    datasets = [load(arguments.data, arguments.count) for load in (load_caltech, load_corel)]
    results = [measure_variant(name, options, datasets) for name, options in VARIANTS if name in arguments.encoders]
    print_table(["encoder", "options", "mAP, Caltech", "mAP, Corel", "images per CPU second"], (r[0] for r in results))
    print_table(
        ["encoder", "`copy_cosine`", "quality 60", "3/4 size", "1/2 size", "non-copies, Caltech", "non-copies, Corel"],
        (copy_row for _, copy_row in results if copy_row),
    )


if __name__ == "__main__":
    main()
