"""Running a `TorchEncoder` in batches. Importing this module imports PyTorch."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hashlens.encoders.protocols import FloatArray, ModelInputs, TorchEncoder
from hashlens.encoders.regions import RegionQuantizer, quantize_regions
from hashlens.encoders.rotation import get_rotation

MAX_BATCH_SIZE = 256


class TorchBackend:
    """An encoder's model on one device. Threads may share it; their calls run one at a time."""

    def __init__(self, encoder: TorchEncoder, device: str) -> None:
        self._device = torch.device(device)
        self._quantizer = RegionQuantizer(encoder.dim, len(encoder.region_boxes))
        self._lock = threading.Lock()
        # On the CPU batches gain little, and without them an embedding cannot depend on the other images.
        self.batch_size = 1 if self._device.type == "cpu" else MAX_BATCH_SIZE
        has_bfloat16 = self._device.type == "cuda" and torch.cuda.get_device_capability(self._device) >= (8, 0)
        try:
            self._model = encoder.load_torch_model(self._device, torch.bfloat16 if has_bfloat16 else torch.float32)
        except RuntimeError as error:
            self._check_out_of_memory(error, can_retry=False)
        if self._quantizer.region_count:
            self._rotation = torch.tensor(get_rotation(encoder.dim), device=self._device)

    def embed_inputs(self, parts: Sequence[ModelInputs]) -> tuple[FloatArray, NDArray[np.uint8]]:
        """Return the unit global embeddings and the region records of one or more stacked inputs, concatenated.

        When the device runs out of memory, `batch_size` is halved for this call and later ones.
        """
        results, start, image_count = [], 0, sum(map(_count_images, parts))
        with self._lock, torch.inference_mode():
            while start < image_count:
                stop = min(start + self.batch_size, image_count)
                try:
                    results.append(self._embed_batch(self._upload_batch(parts, start, stop)))
                    start = stop
                except RuntimeError as error:
                    self._check_out_of_memory(error, can_retry=stop - start > 1)
                    self.batch_size = (stop - start) // 2
        vectors, records = zip(*results, strict=True)
        return np.concatenate(vectors), np.concatenate(records)

    def _upload_batch(self, parts: Sequence[ModelInputs], start: int, stop: int) -> dict[str, torch.Tensor]:
        """Return images `start` to `stop` of the concatenated parts. Concatenating on the device saves a host copy."""
        tensors: dict[str, list[torch.Tensor]] = {name: [] for name in parts[0]}
        for part in parts:
            for name, values in part.items():
                tensors[name].append(torch.from_numpy(values[max(start, 0) : max(stop, 0)]).to(self._device))
            start, stop = start - _count_images(part), stop - _count_images(part)
        return {name: torch.cat(slices) for name, slices in tensors.items()}

    def _embed_batch(self, inputs: dict[str, Any]) -> tuple[FloatArray, NDArray[np.uint8]]:
        outputs = torch.nn.functional.normalize(self._model(inputs).float(), dim=2)
        records = np.empty((len(outputs), 0), np.uint8)
        if self._quantizer.region_count:
            fields = quantize_regions(torch, outputs[:, 1:].nan_to_num(), self._rotation)
            records = self._quantizer.pack_fields({name: values.cpu().numpy() for name, values in fields.items()})
        return outputs[:, 0].cpu().numpy(), records

    def _check_out_of_memory(self, error: RuntimeError, *, can_retry: bool) -> None:
        """Raise ValueError unless `error` reports a lack of memory that a smaller batch may avoid."""
        messages = ("out of memory", "ALLOC_FAILED")  # MPS and cuBLAS raise a plain RuntimeError
        if not isinstance(error, torch.OutOfMemoryError) and not any(text in str(error) for text in messages):
            # For example, PyTorch has no kernels for this GPU, or MPS lacks an operator. "auto" can select either.
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise ValueError(f"PyTorch cannot run the model on {self._device}: {reason}. Use --device cpu.") from error
        if not can_retry:
            raise ValueError(
                f"{self._device} has too little free memory to embed one image. Use --device cpu."
            ) from error


def _count_images(inputs: ModelInputs) -> int:
    return len(next(iter(inputs.values())))
