"""Creating an encoder from its name, and saving it in a store as JSON."""

import inspect
import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hashlens.encoders.dinov2 import Dinov2Encoder
from hashlens.encoders.gist import GistEncoder
from hashlens.encoders.huggingface import NAME_PREFIX, create_huggingface_encoder
from hashlens.encoders.pixels import PixelEncoder
from hashlens.encoders.protocols import Encoder
from hashlens.encoders.siglip import SiglipEncoder
from hashlens.encoders.siglip2 import Siglip2Encoder

type ModelDirectory = str | os.PathLike[str] | None

DEFAULT_ENCODER = "siglip2"
ENTRY_POINT_GROUP = "hashlens.encoders"
#: The encoder classes by name. A program may add its own; a package declares them as entry points.
ENCODERS: dict[str, Callable[..., Encoder]] = {
    encoder_class.name: encoder_class
    for encoder_class in (Siglip2Encoder, Dinov2Encoder, SiglipEncoder, GistEncoder, PixelEncoder)
}
# The options that a saved encoder has when it lists none, as in every store of hashlens 0.1.
_IMPLIED_OPTIONS = {"dinov2": {"center_crop": True}}


def get_encoder(name: str, resolution: int | None = None, model_dir: ModelDirectory = None, **options: Any) -> Encoder:
    """Return the encoder `name`. Its model is loaded on first use.

    `resolution` is the side of the model's square input in pixels. `model_dir` is a local copy of the model, which
    is read instead of the hub. `options` are passed to the encoder's class.

    >>> get_encoder("pixels", resolution=8).dim
    64
    """
    factory = _find_factory(name)
    if resolution is not None:
        options["resolution"] = resolution
    if model_dir is not None:
        options["model_dir"] = Path(model_dir).expanduser().absolute()
    parameter_names = inspect.signature(factory).parameters
    # Every saved encoder has a resolution, whether or not its class takes one.
    encoder = factory(**{key: value for key, value in options.items() if key in parameter_names})
    for key, value in options.items():
        if key not in parameter_names and (key, value) != ("resolution", encoder.resolution):
            raise ValueError(f"The {name} encoder takes no {key}, got {key}={value}.")
    return encoder


def dump_encoder(encoder: Encoder) -> str:
    """Return the JSON list from which `load_encoder` recreates `encoder`: name, resolution, model_dir and options."""
    model_dir = getattr(encoder, "model_dir", None)
    options = [] if encoder.options == _IMPLIED_OPTIONS.get(encoder.name, {}) else [encoder.options]
    return json.dumps([encoder.name, encoder.resolution, model_dir and os.fspath(model_dir), *options])


def load_encoder(saved: str) -> Encoder:
    """Return the encoder for which `dump_encoder` returned `saved`."""
    name, resolution, model_dir, options = _parse_saved(saved)
    return get_encoder(name, resolution, model_dir, **options)


def select_encoder(name: str, resolution: int | None, model_dir: ModelDirectory, saved: str | None) -> Encoder:
    """Return the encoder for a collection's settings, with the options of its `saved` one if that is the same model.

    A collection thus keeps its embeddings when a default changes or a model on the hub gets a new commit.
    """
    if saved is not None:
        saved_name, saved_resolution, _, options = _parse_saved(saved)
        if name == saved_name:
            encoder = get_encoder(name, resolution, model_dir, **options)
            if encoder.resolution == saved_resolution:
                return encoder
    return get_encoder(name, resolution, model_dir)


def _parse_saved(saved: str) -> tuple[str, int, str | None, dict[str, Any]]:
    name, resolution, model_dir, *options = json.loads(saved)
    return name, resolution, model_dir, options[0] if options else _IMPLIED_OPTIONS.get(name, {})


def _find_factory(name: str) -> Callable[..., Encoder]:
    """Return what creates the encoder. A store names only a key here, and so can never name code to import."""
    if name in ENCODERS:
        return ENCODERS[name]
    if name.startswith(NAME_PREFIX):
        return partial(create_huggingface_encoder, name)
    from importlib.metadata import entry_points

    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if name not in plugins.names:
        raise ValueError(
            f"encoder must be one of {', '.join([*ENCODERS, *plugins.names])} or hf:ORG/MODEL, got {name!r}."
        )
    factory: Callable[..., Encoder] = plugins[name].load()
    return factory
