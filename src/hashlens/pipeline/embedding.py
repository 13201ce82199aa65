"""Embedding files in the calling process: on a thread, a Dask worker or any other executor."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hashlens.encoders import Encoder, ModelInputs, RegionQuantizer, TorchEncoder, get_torch_backend, select_device
from hashlens.images import (
    ImageAttributes,
    Source,
    UnreadableImageError,
    compute_fingerprint,
    convert_to_rgb,
    decode_image,
)
from hashlens.pipeline.reading import decode_file, get_min_side
from hashlens.pipeline.tasks import FileTask, ImageRecord

type EmbeddingArrays = tuple[NDArray[np.float32], NDArray[np.uint8]]  # global embeddings and region records


def embed_image(source: Source | Image.Image, encoder: Encoder) -> ImageRecord:
    """Return the record of a file, its bytes or an upright image, computed on the CPU."""
    if isinstance(source, Image.Image):
        image, attributes = convert_to_rgb(source), ImageAttributes(*source.size)
    else:
        image, attributes = decode_image(source, get_min_side(encoder))
    vectors, region_records = _encode_images([image], encoder)
    return ImageRecord(compute_fingerprint(image), attributes, vectors[0], region_records[0])


def embed_files(tasks: list[FileTask], encoder: Encoder, device: str) -> tuple[list[FileTask], str]:
    """Complete the tasks that need decoding, and return them all with the device that this process chose."""
    device = select_device(device, encoder)
    images = {i: decode_file(task, get_min_side(encoder)) for i, task in enumerate(tasks) if task.needs_decoding}
    pairs = [(tasks[index], image) for index, image in images.items() if image and tasks[index].is_new]
    if device != "cpu" and isinstance(encoder, TorchEncoder):
        inputs = [(task, preprocess_image(task, image, encoder)) for task, image in pairs]
        if valid_inputs := [values for _, values in inputs if values]:
            arrays = get_torch_backend(encoder, device).embed_inputs([stack_inputs(valid_inputs)])
            assign_embeddings([task for task, values in inputs if values], arrays)
    elif pairs:
        _embed_on_cpu(pairs, encoder)
    return tasks, device


def preprocess_image(task: FileTask, image: Image.Image, encoder: TorchEncoder) -> ModelInputs | None:
    """Return the model's inputs for `image`, or set the task's error."""
    try:
        return encoder.preprocess_image(image)
    except UnreadableImageError as error:
        task.set_error(error)
        return None


def stack_inputs(inputs: Sequence[ModelInputs]) -> ModelInputs:
    return {name: np.stack([values[name] for values in inputs]) for name in inputs[0]}


def assign_embeddings(tasks: Sequence[FileTask], arrays: EmbeddingArrays) -> None:
    is_finite = (np.abs(arrays[0]).max(axis=1) <= np.finfo(np.float16).max).tolist()  # False for NaN
    for task, *values in zip(tasks, *arrays, is_finite, strict=True):
        task.set_embedding(*values)


def _embed_on_cpu(pairs: list[tuple[FileTask, Image.Image]], encoder: Encoder) -> None:
    tasks, images = zip(*pairs, strict=True)
    try:
        assign_embeddings(tasks, _encode_images(images, encoder))
    except UnreadableImageError as error:  # the encoder rejects some image: find which
        if len(pairs) == 1:
            tasks[0].set_error(error)
        else:
            for pair in pairs:
                _embed_on_cpu([pair], encoder)


def _encode_images(images: Sequence[Image.Image], encoder: Encoder) -> EmbeddingArrays:
    vectors, regions = encoder.encode_batch(images)
    if np.shape(vectors) != (expected_shape := (len(images), encoder.dim)):
        raise ValueError(f"The {encoder.name} encoder returned shape {np.shape(vectors)}; expected {expected_shape}.")
    if regions is None:
        regions = np.empty((len(images), 0, encoder.dim), np.float32)
    return np.asarray(vectors, np.float32), RegionQuantizer(encoder.dim, len(encoder.region_boxes)).encode(regions)
