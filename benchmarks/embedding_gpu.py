"""From JPEG files to written codes on a CUDA GPU, against the usual PyTorch pipeline and the bare model.

python -m benchmarks.embedding_gpu [--small-count N] [--large-count N] [--cache DIR] [--null-model]

It needs no network: the model is SigLIP 2's vision tower with random weights, and the JPEGs are generated at the bit
rate of photographs. 16 distinct files per core are read repeatedly, from the page cache.

hashlens hashes, decodes, fingerprints and embeds each file, codes its 49 regions, and writes and syncs the results.
The peer is `transformers` in bfloat16 with a DataLoader worker on each core, and computes only global embeddings.
Neither rate includes loading the model. hashlens reads ahead meanwhile, so it is timed once that lead is used up.
`--null-model` needs no GPU: it times both pipelines around a model that takes no time.
"""

import argparse
import io
import json
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

from benchmarks.timing import measure_best_seconds, print_table
from hashlens.encoders import get_encoder
from hashlens.encoders.siglip2 import Siglip2Encoder
from hashlens.pipeline import FileTask, process_files
from hashlens.pipeline.accelerator import run_on_accelerator
from hashlens.threads import get_default_thread_count

PEER_BATCH_SIZE = 64
SYNC_INTERVAL = 2048


def write_random_model(directory):
    """Write SigLIP 2 base with random weights and a minimal text tower, unless it exists."""
    if not (directory / "tokenizer.json").exists():
        torch.manual_seed(0)
        text_config = {"num_hidden_layers": 1, "vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
        transformers.SiglipModel(transformers.SiglipConfig(text_config=text_config)).save_pretrained(directory)
        (directory / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {"<unk>": 0}, "merges": []}}))
    return directory


def write_jpegs(directory, size, detail):
    """Write images with a 1/f spectrum. `detail` is the amplitude of pixel-level noise, which sets the file size."""

    def write_jpeg(seed):
        if not (path := directory / f"{seed}.jpg").exists():
            rng, image = np.random.default_rng(seed), Image.new("RGB", (2, 2), "gray")
            for divisor in (128, 32, 8, 2, 1):
                image = image.resize((size[0] // divisor, size[1] // divisor), Image.Resampling.BICUBIC)
                noise_shape = (image.height, image.width, 3 if divisor > 8 else 1)
                noise = rng.standard_normal(noise_shape, np.float32) * np.float32(detail * divisor**0.4)
                image = Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))
            image.save(content := io.BytesIO(), "JPEG", quality=90)
            path.write_bytes(content.getvalue())
        return str(path)

    directory.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(get_default_thread_count()) as pool:
        return list(pool.map(write_jpeg, range(16 * get_default_thread_count())))


def measure_hashlens(encoder, paths, count):
    """Return the steady rate, and the seconds until the first result."""
    warm_up_count = 32 * (6 * get_default_thread_count() + 48)  # more than the pipeline's read-ahead
    tasks = map(FileTask, islice(cycle(paths), warm_up_count + count))
    if isinstance(encoder, NullEncoder):
        results = run_on_accelerator(tasks, encoder, mark_new, "cpu", get_default_thread_count())
    else:
        results = process_files(tasks, encoder, lambda _: True, device="cuda")
    times = {0: time.perf_counter()}
    with tempfile.TemporaryFile() as file:
        for index, task in enumerate(results, 1):
            file.writelines([task.record.vector.astype(np.float16), task.record.region_record, task.record.fingerprint])
            if index % SYNC_INTERVAL == 0 or index == warm_up_count + count:
                file.flush()
                os.fsync(file.fileno())
            if index in (1, warm_up_count, warm_up_count + count):
                times[index] = time.perf_counter()
    return count / (times[warm_up_count + count] - times[warm_up_count]), times[1] - times[0]


def mark_new(task):
    task.is_new = True


class NullEncoder(Siglip2Encoder):
    """SigLIP 2's preprocessing with a model that takes no time. Coding regions is GPU work too, so it has none."""

    region_boxes = np.empty((0, 4), np.float32)

    def load_torch_model(self, device, dtype):
        return lambda inputs: inputs["pixels"].flatten(1)[:, None, : self.dim]


class ImageDataset(torch.utils.data.Dataset):
    def __init__(self, paths, processor):
        self.paths, self.processor = paths, processor

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.processor(Image.open(self.paths[index]).convert("RGB"), return_tensors="pt").pixel_values[0]


@torch.inference_mode()
def measure_peer(model, processor, paths, count):
    dataset = ImageDataset(list(islice(cycle(paths), count)), processor)
    loader = torch.utils.data.DataLoader(
        dataset,
        PEER_BATCH_SIZE,
        num_workers=get_default_thread_count(),
        pin_memory=bool(model),
        multiprocessing_context="fork",
    )
    batches = iter(loader)  # starts the workers
    start = time.perf_counter()
    outputs = [model(x.cuda(non_blocking=True).bfloat16()).pooler_output if model else torch.empty(0) for x in batches]
    torch.cat(outputs).cpu()
    return count / (time.perf_counter() - start)


@torch.inference_mode()
def measure_bare_model(model):
    pixels = torch.randn(256, 3, 224, 224, device="cuda", dtype=torch.bfloat16)
    return 8 * len(pixels) / measure_best_seconds(lambda: [model(pixels).pooler_output for _ in range(8)][-1].cpu())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small-count", type=int, default=32768, help="The number of 640-pixel files to time.")
    parser.add_argument("--large-count", type=int, default=4096, help="The number of 12-megapixel files to time.")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "hashlens-embedding-gpu"))
    parser.add_argument("--null-model", action="store_true")
    arguments = parser.parse_args()
    encoder, model, bare_rate = NullEncoder(), None, None
    if not arguments.null_model:
        encoder = get_encoder("siglip2", model_dir=write_random_model(arguments.cache / "model"))
        encoder.prepare()
        model = transformers.SiglipVisionModel.from_pretrained(encoder.model_dir, dtype=torch.bfloat16).cuda()
        bare_rate = measure_bare_model(model)
        print(f"{torch.cuda.get_device_name()}: the bare model embeds {bare_rate:,.0f} images/s")
    print(f"{get_default_thread_count()} cores\n")
    # The peer gets the faster of its image processors.
    processors = [transformers.SiglipImageProcessorPil(resample=2)]
    if transformers.is_torchvision_available():
        processors.append(transformers.SiglipImageProcessor(resample=2))

    def measure_size(size, detail, count):
        paths = write_jpegs(arguments.cache / f"{size[0]}x{size[1]}", size, detail)
        rate, startup_seconds = measure_hashlens(encoder, paths, count)
        peer_rate = max(measure_peer(model, processor, paths, count // 2) for processor in processors)
        name = f"{size[0]} × {size[1]}, {np.mean(list(map(os.path.getsize, paths))) / 1e3:,.0f} KB"
        rates = (
            f"{rate:,.0f}",
            f"{peer_rate:,.0f}",
            f"{rate / peer_rate:.2f}×",
            f"{rate / bare_rate:.0%}" if model else "-",
        )
        return name, *rates, f"{startup_seconds:.0f} s"

    cases = [((640, 480), 8, arguments.small_count), ((4000, 3000), 4.5, arguments.large_count)]
    print_table(
        ["JPEG", "hashlens, images/s", "usual pipeline, images/s", "ratio", "share of the bare model", "start-up"],
        (measure_size(*case) for case in cases if case[2]),
    )


if __name__ == "__main__":
    main()
