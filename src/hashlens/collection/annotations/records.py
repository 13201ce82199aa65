"""The record that every label file reader produces."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from hashlens.collection.storage.records import Box

ALL_OTHERS = ("*",)
"""As `weak_negatives`: every other label of the file."""


class LabelRecord(NamedTuple):
    """The annotations that a label file has for one image or id. Labels are normalized display names."""

    path: str  # as written in the file
    positives: tuple[str, ...] = ()
    negatives: tuple[str, ...] = ()
    weak_negatives: tuple[str, ...] | None = None  # None means ALL_OTHERS if there is a positive, else none
    exclusive: tuple[str, ...] = ()  # those of this record's labels that are mutually exclusive classes
    boxes: Mapping[str, tuple[Box, ...]] = MappingProxyType({})  # by positive label
    has_pixel_boxes: bool = False  # `boxes` depend on the size of the file at `path`, and are empty without one
