"""The GPU code paths. PyTorch's "cpu:0" takes them, since the pipeline treats only "cpu" as no accelerator."""

import logging
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from hashlens.encoders import RegionQuantizer, get_encoder
from hashlens.linalg import normalize_rows
from hashlens.pipeline import accelerator, compute_digest, embedding, scheduling
from tests.encoders.tiny_models import write_siglip2
from tests.pipeline.files import run_pipeline, write_images


@pytest.mark.parametrize("schedule", ["processes", "executor"])
def test_the_accelerator_agrees_with_onnx_runtime(tmp_path, monkeypatch, caplog, schedule):
    encoder = get_encoder("siglip2", model_dir=write_siglip2(tmp_path / "model"))
    paths = write_images(tmp_path / "photos", 50)
    # Known content comes first and in the middle, so that chunks are both hashed first and decoded speculatively.
    known_digests = [compute_digest(path) for path in [*paths[:5], *paths[30:41]]]
    for index in (6, 25):
        paths[index].write_bytes(paths[index].read_bytes()[:300])
    paths[26].unlink()
    paths.insert(28, paths[27])
    expected = run_pipeline(paths, encoder, known_digests, device="cpu")

    for module in (scheduling, embedding):
        monkeypatch.setattr(module, "select_device", lambda *_: "cpu:0")
    monkeypatch.setattr(accelerator, "CHUNK_SIZE", 3)
    monkeypatch.setattr(accelerator, "CHUNKS_PER_BATCH", 2)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with ThreadPoolExecutor(2) as threads, caplog.at_level(logging.INFO, "hashlens"):
        executor = threads if schedule == "executor" else None
        results = run_pipeline(paths, encoder, known_digests, executor=executor, worker_count=1)

    assert caplog.messages[-1:] == ["Embedding on the GPU (cpu:0)."]
    assert not list(tmp_path.glob("hashlens-*"))
    assert not [child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())]
    summaries = [[(t.digest, t.is_new, t.error, bool(t.record)) for t in tasks] for tasks in (results, expected)]
    assert summaries[0] == summaries[1]
    records = [[task.record for task in tasks if task.record] for tasks in (results, expected)]
    vectors, expected_vectors = (np.array([record.vector for record in side]) for side in records)
    assert (vectors @ expected_vectors.T).argmax(axis=1).tolist() == list(range(31))
    assert (vectors * expected_vectors).sum(axis=1).min() > 0.995
    regions, expected_regions = (
        normalize_rows(RegionQuantizer(32, 49).decode(np.array([record.region_record for record in side])))
        for side in records
    )
    assert (regions * expected_regions).sum(axis=2).mean() > 0.98
