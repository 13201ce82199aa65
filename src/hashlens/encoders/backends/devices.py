"""Choosing the device that embeds images."""

import ctypes
import os
import platform
import sys
import threading
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from hashlens.encoders.protocols import Encoder, TorchEncoder

if TYPE_CHECKING:
    from hashlens.encoders.backends.pytorch import TorchBackend

DEVICES = ("auto", "cpu", "cuda", "mps")

_gpu_index = 0
_backends: dict[tuple[str, str], "TorchBackend"] = {}
_backends_lock = threading.Lock()


def select_device(device: str, encoder: Encoder) -> str:
    """Return "cpu", "mps" or "cuda:N" for one of `DEVICES`, or raise ValueError if `encoder` cannot use it here."""
    check_device(device, encoder)
    if device == "cpu" or not isinstance(encoder, TorchEncoder):
        return "cpu"
    if device == "auto" and not (_may_have_gpu() and _has_torch_extra()):
        return "cpu"
    require_torch_extra(f"device={device!r}")
    import torch

    if device != "mps" and torch.cuda.is_available():
        return f"cuda:{_gpu_index % torch.cuda.device_count()}"
    if device != "cuda" and torch.backends.mps.is_available():
        return "mps"
    if device != "auto":
        raise ValueError(f"device is {device!r}, but PyTorch {torch.__version__} finds no such device.")
    return "cpu"


def check_device(device: str, encoder: Encoder) -> None:
    """Raise ValueError if `encoder` could not use `device` on any machine."""
    if device not in DEVICES:
        raise ValueError(f"device must be one of {', '.join(DEVICES)}, got {device!r}.")
    if device not in ("auto", "cpu") and not isinstance(encoder, TorchEncoder):
        raise ValueError(f"The {encoder.name} encoder runs only on the CPU, got device={device!r}.")


def get_torch_backend(encoder: TorchEncoder, device: str) -> "TorchBackend":
    """Return this process's back end for `encoder` on `device`, loading the model on the first call."""
    from hashlens.encoders.backends.pytorch import TorchBackend

    with _backends_lock:
        if (key := (encoder.signature, device)) not in _backends:
            _backends[key] = TorchBackend(encoder, device)
        return _backends[key]


def set_gpu_index(index: int) -> None:
    """Make this process use the visible CUDA device `index`, modulo their count."""
    global _gpu_index
    _gpu_index = index


def require_torch_extra(subject: str) -> None:
    if not _has_torch_extra():
        raise ValueError(f'{subject} needs PyTorch and transformers: install the "torch" extra of hashlens.')


def _has_torch_extra() -> bool:
    return all(map(find_spec, ("torch", "transformers")))


def _may_have_gpu() -> bool:
    """Return whether asking PyTorch is worthwhile. Importing it takes seconds, which a driver's absence can save."""
    return "torch" in sys.modules or _has_gpu_driver()


@cache
def _has_gpu_driver() -> bool:
    if platform.system() == "Darwin" or os.path.exists("/dev/kfd"):  # Metal, or AMD's ROCm, which PyTorch calls cuda
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True
