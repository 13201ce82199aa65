"""From image files to embeddings: `open_picture` decodes, and an `Encoder` embeds."""

from hashlens.encoders.backends.devices import DEVICES, check_device, get_torch_backend, select_device, set_gpu_index
from hashlens.encoders.protocols import Embeddings, Encoder, ModelInputs, TextEncoder, TorchEncoder
from hashlens.encoders.regions import RegionQuantizer
from hashlens.encoders.registry import (
    DEFAULT_ENCODER,
    ENCODERS,
    dump_encoder,
    get_encoder,
    load_encoder,
    select_encoder,
)
from hashlens.encoders.text import InvalidTextError
from hashlens.images import UnreadableImageError, open_picture

__all__ = [
    "DEFAULT_ENCODER",
    "DEVICES",
    "ENCODERS",
    "Embeddings",
    "Encoder",
    "InvalidTextError",
    "ModelInputs",
    "RegionQuantizer",
    "TextEncoder",
    "TorchEncoder",
    "UnreadableImageError",
    "check_device",
    "dump_encoder",
    "get_encoder",
    "get_torch_backend",
    "load_encoder",
    "open_picture",
    "select_device",
    "select_encoder",
    "set_gpu_index",
]
