"""`hashlens index` on the CPU, against `transformers` in float32 with the same model, resolution and cores.

python -m benchmarks.embedding_cpu PHOTOS [--count N] [--encoder NAME]... [--cpu-time]

The first table times the whole command on JPEGs from PHOTOS, start-up included, with its graphs and kernels cached. The
peer only decodes and embeds, a batch per core, with its model already loaded. The second table compares the
embeddings, and the third gives the cost of SigLIP 2's regions.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

from benchmarks.timing import measure_interleaved, measure_seconds, print_table
from hashlens.encoders import TextEncoder, get_encoder
from hashlens.encoders.siglip2 import Siglip2Encoder
from hashlens.linalg import normalize_rows
from hashlens.pipeline import embed_image
from hashlens.threads import get_default_thread_count

PEER_BATCH_SIZE = 8
COMPARED_IMAGE_COUNT = 16
TEXTS = ["a red boat at dusk", "Dog", "snow, mountains & sky!", "Ein Café am Fluß", "凧を揚げる子供", "кошка на диване"]


class GlobalSiglip2Encoder(Siglip2Encoder):
    """SigLIP 2 without regions."""

    name = "siglip2-global"
    region_boxes = np.empty((0, 4), np.float32)


def get_cpu_seconds():
    """Return the CPU time of this process and its finished children."""
    return sum(os.times()[:4])


def load_peer(encoder):
    """Return functions that embed a list of paths and a list of texts with `transformers`."""
    source = {"pretrained_model_name_or_path": encoder.release.repository, "revision": encoder.release.commit}
    model, size = (
        transformers.AutoModel.from_pretrained(**source),
        dict.fromkeys(("height", "width"), encoder.resolution),
    )
    processor = transformers.AutoImageProcessor.from_pretrained(**source, size=size, do_center_crop=False)
    torch.set_num_threads(1)

    @torch.inference_mode()
    def embed_batch(paths):
        inputs = processor([Image.open(path).convert("RGB") for path in paths], return_tensors="pt")
        return getattr(model, "vision_model", model)(**inputs).pooler_output

    def embed_paths(paths):
        with ThreadPoolExecutor(get_default_thread_count()) as pool:
            return torch.cat(list(pool.map(embed_batch, batched(paths, PEER_BATCH_SIZE)))).numpy()

    @torch.inference_mode()
    def embed_texts(texts):
        tokenizer = transformers.Siglip2Tokenizer.from_pretrained(**source)
        token_ids = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt").input_ids
        return model.text_model(token_ids).pooler_output.numpy()

    return embed_paths, embed_texts


def measure_index_seconds(name, paths, clock):
    with tempfile.TemporaryDirectory() as directory:
        for index, path in enumerate(paths):
            shutil.copy(path, Path(directory, f"{index}.jpg"))
        command = [sys.executable, "-m", "hashlens", "index", directory, "--encoder", name, "--device", "cpu"]
        return measure_seconds(lambda: subprocess.run(command, check=True, capture_output=True), clock)


def format_cosines(vectors, expected):
    cosines = (vectors * normalize_rows(expected)).sum(axis=1)
    return f"{cosines.mean():.4f}", f"{cosines.min():.4f}"


def compare_encoder(name, paths, peer_count, clock):
    """Return a row of the speed table, and rows of the agreement table."""
    encoder = get_encoder(name)
    encoder.prepare()
    embed_paths, embed_texts = load_peer(encoder)
    sample = paths[:COMPARED_IMAGE_COUNT]
    vectors = np.array([encoder.encode_file(path) for path in sample])
    agreement_rows = [(f"{name}, {len(sample)} images", *format_cosines(vectors, embed_paths(sample)))]
    if isinstance(encoder, TextEncoder):
        cosines = format_cosines(encoder.encode_text(TEXTS), embed_texts(TEXTS))
        agreement_rows.append((f"{name}, {len(TEXTS)} phrases", *cosines))
    measure_index_seconds(name, sample, clock)  # fills Numba's cache
    rate = len(paths) / measure_index_seconds(name, paths, clock)
    peer_rate = len(paths[:peer_count]) / measure_seconds(lambda: embed_paths(paths[:peer_count]), clock)
    return (name, len(paths), f"{rate:.1f}", f"{peer_rate:.1f}", f"{rate / peer_rate:.2f}×"), agreement_rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=400, help="The number of images to index.")
    parser.add_argument("--peer-count", type=int, default=64, help="The number of images that the peer embeds.")
    parser.add_argument("--encoder", action="append", choices=["siglip2", "dinov2"])
    parser.add_argument("--cpu-time", action="store_true", help="Count CPU seconds, which other processes affect less.")
    arguments = parser.parse_args()
    paths = sorted(arguments.photos.rglob("*.jp*g"))[: arguments.count]
    clock, names = (
        get_cpu_seconds if arguments.cpu_time else time.perf_counter,
        arguments.encoder or ["siglip2", "dinov2"],
    )
    results = [compare_encoder(name, paths, arguments.peer_count, clock) for name in names]
    print_table(["encoder", "images", "hashlens, images/s", "transformers, images/s", "ratio"], (r[0] for r in results))
    print_table(["against transformers", "mean cosine", "minimum"], (row for _, rows in results for row in rows))
    if "siglip2" in names:
        functions = [lambda e=e: embed_image(paths[0], e) for e in (GlobalSiglip2Encoder(), Siglip2Encoder())]
        without_regions, with_regions = measure_interleaved(functions, repeats=10, clock=time.thread_time)
        row = f"{1e3 * without_regions:.0f}", f"{1e3 * with_regions:.0f}", f"{with_regions / without_regions - 1:.1%}"
        print_table(["without regions, ms", "with 49 coded regions, ms", "added"], [row])


if __name__ == "__main__":
    main()
