"""Binary codes for region embeddings. The quantizer needs no training, so codes are written from the first image on.

A region is approximated by its image's mean region plus a scaled sign vector of the rotated residual:

    w . region ≈ w . mean + scale * (rotate(w) . signs)

The scale is RaBitQ's (Gao and Long, SIGMOD 2024), which makes the estimate unbiased. An image's record is
little-endian and has no padding:

    float32 mean scale | int8 mean[dim] | float16 scale[region_count] | uint8 signs[region_count][dim / 8]

Bit i % 8 of byte i // 8 is set if coordinate i is positive.
"""

from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens.encoders.protocols import FloatArray
from hashlens.encoders.rotation import get_rotation


@dataclass(frozen=True)
class RegionQuantizer:
    """Converts the regions of an image, of shape (region_count, dim), to and from a fixed-size record."""

    dim: int
    region_count: int

    def __post_init__(self) -> None:
        if self.region_count and self.dim % 8:
            raise ValueError(f"dim must be a multiple of 8 for an encoder with regions, got {self.dim}.")

    @property
    def record_bytes(self) -> int:
        return self._record_dtype.itemsize if self.region_count else 0

    def encode(self, regions: FloatArray) -> NDArray[np.uint8]:
        """Return the records, of shape (n, record_bytes), of regions of shape (n, region_count, dim)."""
        if regions.shape[1:] != (self.region_count, self.dim):
            raise ValueError(f"regions must have shape (n, {self.region_count}, {self.dim}), got {regions.shape}.")
        if not self.region_count:
            return np.empty((len(regions), 0), np.uint8)
        return self.pack_fields(quantize_regions(np, np.asarray(regions, np.float32), get_rotation(self.dim)))

    def pack_fields(self, fields: dict[str, NDArray[Any]]) -> NDArray[np.uint8]:
        """Return the records for the result of `quantize_regions`."""
        records = np.empty(len(fields["mean"]), self._record_dtype)
        for name, values in fields.items():
            records[name] = values
        return records.view(np.uint8).reshape(len(records), self.record_bytes)

    def split(self, records: NDArray[np.uint8]) -> tuple[FloatArray, FloatArray, NDArray[np.uint8]]:
        """Return the means (n, dim), the scales (n, region_count) and the sign codes (n, region_count, dim / 8)."""
        fields = np.ascontiguousarray(records).view(self._record_dtype)[:, 0]
        return fields["mean"] * fields["mean_scale"], fields["scales"].astype(np.float32), fields["signs"]

    def decode(self, records: NDArray[np.uint8]) -> FloatArray:
        """Return vectors, of shape (n, region_count, dim), whose dot products estimate those of the regions."""
        means, scales, sign_codes = self.split(records)
        signs = np.unpackbits(sign_codes, axis=-1, bitorder="little") * np.float32(2) - np.float32(1)
        return means[:, None] + self.unrotate(signs * scales[..., None])

    def rotate(self, vectors: FloatArray) -> FloatArray:
        """Return `vectors`, of shape (..., dim), in the basis of the sign codes."""
        return vectors @ get_rotation(self.dim)

    def unrotate(self, vectors: FloatArray) -> FloatArray:
        """The inverse of `rotate`."""
        return vectors @ get_rotation(self.dim).T

    @cached_property
    def _record_dtype(self) -> np.dtype[np.void]:
        return np.dtype(
            [
                ("mean_scale", "<f4", (1,)),
                ("mean", "i1", (self.dim,)),
                ("scales", "<f2", (self.region_count,)),
                ("signs", "u1", (self.region_count, self.dim // 8)),
            ]
        )


def quantize_regions(xp: ModuleType, regions: Any, rotation: Any) -> dict[str, Any]:
    """Return the fields of the records. `xp` is numpy or torch, so that a GPU can run the same code."""
    means = regions.mean(axis=1)
    mean_scales = xp.amax(xp.abs(means), axis=1, keepdims=True).clip(min=1e-20) / 127
    mean_levels = xp.round(means / mean_scales)
    residuals = (regions - (mean_levels * mean_scales)[:, None]) @ rotation
    scales = (residuals**2).sum(axis=2) / xp.abs(residuals).sum(axis=2).clip(min=1e-20)
    bits = xp.asarray(residuals > 0, dtype=xp.uint8)
    signs = sum(bits[..., index::8] << index for index in range(8))
    return {"mean_scale": mean_scales, "mean": mean_levels, "scales": scales, "signs": signs}
