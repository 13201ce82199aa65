"""Unusual files through `hashlens index` with DINOv2: real samples, one photo in many encodings, and huge images.

python -m benchmarks.embedding_inputs DATA [--threads 16]
"""

import argparse
import os
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.processes import measure_command
from benchmarks.timing import print_table
from hashlens import Collection
from tests.images.scenes import apply_inverse_orientation, encode_image, make_exif

DISTRACTOR_COUNT = 200
HUGE_MEGAPIXELS = {"jpg": 200, "png": 140, "tif": 100, "webp": 30}  # near each format's limit


def encode_variants(photo: Image.Image) -> dict[str, bytes]:
    oriented = {
        f"oriented-{n}.jpg": encode_image(apply_inverse_orientation(photo, n), "JPEG", exif=make_exif(n))
        for n in range(1, 9)
    }
    gray_16_bit = Image.fromarray(np.asarray(photo.convert("L")) * np.uint16(257))
    formats = {
        f"photo.{name.lower()}": encode_image(photo, name) for name in ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF")
    }
    return (
        oriented
        | formats
        | {"grey-16-bit.png": encode_image(gray_16_bit), "grey-16-bit.tif": encode_image(gray_16_bit, "TIFF")}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--threads", default="16")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_path:
        directory = Path(temporary_path)
        with zipfile.ZipFile(arguments.data / "formats.zip") as archive:
            archive.extractall(directory / "samples")
            sample_count = sum(not member.is_dir() for member in archive.infolist())
        with zipfile.ZipFile(arguments.data / "corel5k.zip") as archive:
            first, *distractors = sorted(name for name in archive.namelist() if name.endswith(".jpeg"))[
                : DISTRACTOR_COUNT + 1
            ]
            archive.extractall(directory, distractors)  # adjacent Corel photos share a subject
            photo = Image.open(archive.open(first)).convert("RGB")
        variants = encode_variants(photo)
        for name, content in variants.items():
            (directory / name).write_bytes(content)
        for suffix, megapixels in HUGE_MEGAPIXELS.items():
            huge = Image.new("RGB", (10_000, 100 * megapixels), (megapixels, 0, 0))
            huge.save(directory / f"huge.{suffix}", compress_level=1, method=0)

        os.environ["OMP_NUM_THREADS"] = arguments.threads
        usage = measure_command("index", directory, "--encoder", "dinov2")
        with Collection.open(directory) as photos:
            indexed = [item.path for item in photos.browse(10_000)]
            found = [
                {hit.path for hit in photos.search([name], k=len(variants))} == variants.keys() for name in variants
            ]
    print_table(
        ["check", "result"],
        [
            ["sample files indexed", f"{sum(path.startswith('samples/') for path in indexed)} of {sample_count}"],
            ["encodings of one photo that find all the others first", f"{sum(found)} of {len(variants)}"],
            ["huge images indexed", f"{sum(path.startswith('huge.') for path in indexed)} of {len(HUGE_MEGAPIXELS)}"],
            [f"peak memory, {arguments.threads} threads", f"{usage.peak_mb:,.0f} MiB"],
        ],
    )


if __name__ == "__main__":
    main()
