import hashlib
import itertools
import logging
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from hashlens.encoders import Embeddings, RegionQuantizer, UnreadableImageError, get_encoder, open_picture
from hashlens.images import ImageAttributes, compute_fingerprint, write_sidecar
from hashlens.pipeline import FileTask, compute_digest, embed_image, process_files, reading
from tests.encoders.own_encoder import MeanColorEncoder
from tests.encoders.tiny_models import write_siglip2
from tests.images.scenes import draw_scene
from tests.pipeline.files import run_pipeline, write_images

PIXELS = get_encoder("pixels", 8)


@pytest.fixture(params=["buffered", "streamed"])
def read_mode(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(reading, "MAX_BUFFERED_BYTES", 0)


def test_records_equal_those_computed_directly(tmp_path, caplog, read_mode):
    encoder = get_encoder("siglip2", model_dir=write_siglip2(tmp_path / "model"))
    paths = write_images(tmp_path / "photos", 10)
    with caplog.at_level(logging.INFO, "hashlens"):
        results = run_pipeline(paths, encoder, device="cpu", worker_count=3)
    assert caplog.messages == ["Embedding on the CPU."]
    for path, task in zip(paths, results, strict=True):
        image = open_picture(path, 224)
        vectors, regions = encoder.encode_batch([image])
        assert task.digest == hashlib.sha256(path.read_bytes()).digest()[:16]
        for record in (task.record, embed_image(path, encoder), embed_image(image, encoder)):
            assert record.attributes == ImageAttributes(96, 64)
            np.testing.assert_array_equal(record.vector, vectors[0])
            np.testing.assert_array_equal(record.region_record, RegionQuantizer(32, 49).encode(regions)[0])
            np.testing.assert_array_equal(record.fingerprint, compute_fingerprint(image))


def test_known_content_is_not_decoded(tmp_path, monkeypatch):
    paths, decoded_sources, decode_image = write_images(tmp_path, 3), [], reading.decode_image
    monkeypatch.setattr(reading, "decode_image", lambda *args: decoded_sources.append(args[0]) or decode_image(*args))
    results = run_pipeline([*paths, paths[2]], PIXELS, [compute_digest(paths[0])])
    assert [(task.is_new, bool(task.record)) for task in results] == [(new, new) for new in (False, True, True, False)]
    assert len(decoded_sources) == 2


def test_an_unreadable_file_does_not_affect_the_others(tmp_path, read_mode):
    paths = write_images(tmp_path, 7)
    paths[1].write_bytes(b"")
    paths[2].write_bytes(b"text")
    paths[3].unlink()
    paths[4].unlink()
    os.mkfifo(paths[4])
    assert [(task.error, task.is_transient, bool(task.record)) for task in run_pipeline(paths, PIXELS)] == [
        (None, False, True),
        ("the file is empty", False, False),
        ("not an image in a known format", False, False),
        ("No such file or directory", True, False),
        ("not a regular file, or a directory that cannot be listed", True, False),
        (None, False, True),
        (None, False, True),
    ]


def test_a_file_that_changes_after_hashing_is_retried_later(tmp_path, read_mode):
    (path,) = write_images(tmp_path, 1)
    (task,) = process_files([FileTask(str(path))], PIXELS, lambda _: draw_scene(1).save(path) or True)
    assert (task.error, task.is_transient, task.record) == ("the file changed while it was being read", True, None)


def test_keywords_and_fingerprints_are_read_on_request(tmp_path):
    paths = write_images(tmp_path, 3)
    write_sidecar(tmp_path / "000.xmp", [("Animals", "Dog")])
    paths[2].write_bytes(b"not decodable here")
    tasks = [
        FileTask(bytes(paths[0]), read_keywords=True),
        *(FileTask(str(p), needs_fingerprint=True) for p in paths[1:]),
    ]
    tagged, upgraded, undecodable = process_files(tasks, PIXELS, lambda _: False)
    assert (tagged.keyword_paths, tagged.record) == ([("Animals", "Dog")], None)
    assert (upgraded.record.vector, upgraded.record.attributes.width) == (None, 96)
    assert (undecodable.error, undecodable.record) == (None, None)


def test_an_image_that_the_encoder_rejects_does_not_affect_the_others(tmp_path):
    class SelectiveEncoder(MeanColorEncoder):
        def encode_batch(self, images):
            if any(image.width == 1 for image in images):
                raise UnreadableImageError("too narrow")
            return Embeddings(np.array([[{2: np.nan, 3: 1e6}.get(image.width, 1)] * 3 for image in images]))

    paths = [tmp_path / f"{width}.png" for width in range(1, 5)]
    for width, path in enumerate(paths, 1):
        Image.new("RGB", (width, 4)).save(path)
    errors = [task.error for task in run_pipeline(paths, SelectiveEncoder())]
    assert errors == ["too narrow", *["its embedding is not finite in float16"] * 2, None]


def test_a_model_error_stops_the_run(tmp_path, monkeypatch):
    paths = write_images(tmp_path / "photos", 2)
    monkeypatch.setattr(MeanColorEncoder, "dim", 4)
    with pytest.raises(ValueError, match=r"returned shape \(2, 3\); expected \(2, 4\)"):
        run_pipeline(paths, MeanColorEncoder())
    with pytest.raises(ValueError, match="absent has no"):
        run_pipeline(paths, get_encoder("dinov2", model_dir=tmp_path / "absent"), device="cpu")


def test_read_ahead_is_bounded(tmp_path):
    (path,), counter = write_images(tmp_path, 1), itertools.count()
    results = process_files((FileTask(str(path)) for _ in counter), PIXELS, lambda _: True, worker_count=2)
    assert len(list(itertools.islice(results, 50))) == 50
    results.close()
    assert next(counter) <= 50 + 9 * 8


def test_workers_that_cannot_see_the_directory_name_the_path(tmp_path):
    paths = write_images(tmp_path / "photos", 3)

    class UnmountedExecutor(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            (tmp_path / "photos").rename(tmp_path / "hidden")
            (future := super().submit(function, *arguments)).result()
            (tmp_path / "hidden").rename(tmp_path / "photos")
            return future

    with UnmountedExecutor() as executor, pytest.raises(ValueError, match=f"worker cannot read {paths[0]}"):
        run_pipeline(paths, PIXELS, executor=executor)
    with ThreadPoolExecutor() as executor:
        paths[1].unlink()
        assert [task.is_transient for task in run_pipeline(paths, PIXELS, executor=executor)] == [False, True, False]


@pytest.mark.parametrize(("device", "message"), [("tpu", "auto, cpu, cuda, mps"), ("cuda", "runs only on the CPU")])
def test_an_unusable_device_is_an_error_even_without_files(device, message):
    with pytest.raises(ValueError, match=message):
        run_pipeline([], PIXELS, device=device)
