"""The persistent settings of a collection."""

import json
import os
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, TypedDict

from hashlens.encoders import DEFAULT_ENCODER, Encoder, get_encoder
from hashlens.hashers import MAX_BITS, METHOD_NAMES

if TYPE_CHECKING:
    from hashlens.hashers import Hasher


class SettingOptions(TypedDict, total=False):
    """The keyword arguments of `Collection.create` and `Collection.configure`."""

    encoder: str | Encoder
    resolution: int | None
    model_dir: str | None
    method: str
    bits: int | None
    ignore: list[str]
    labels_from_folders: bool
    labels_from_metadata: bool


@dataclass(frozen=True)
class Settings:
    """The field names are keys of the catalog's JSON, and so part of the store format."""

    source: str | None = None  # the image directory or vector file; None if the store is its .hashlens
    encoder: str = DEFAULT_ENCODER
    resolution: int | None = None
    model_dir: str | None = None
    method: str = "lens"
    bits: int | None = None
    ignore: list[str] | None = None
    labels_from_folders: bool = False
    labels_from_metadata: bool = False

    def apply_options(self, options: SettingOptions) -> Settings:
        """Return validated settings with `options` applied. A new encoder or method resets its own parameters."""
        changes: dict[str, Any] = dict(options)
        if unknown_names := changes.keys() - SettingOptions.__annotations__.keys():
            raise TypeError(f"Unknown setting {min(unknown_names)!r}.")
        if given_encoder := get_given_encoder(options):
            if changes.get("resolution") or changes.get("model_dir"):
                raise ValueError("resolution and model_dir apply only to an encoder that is given by name.")
            model_dir = getattr(given_encoder, "model_dir", None)
            changes |= {"encoder": given_encoder.name, "resolution": given_encoder.resolution, "model_dir": model_dir}
        if isinstance(changes.get("ignore"), str):
            changes["ignore"] = [changes["ignore"]]
        if changes.get("encoder", self.encoder) != self.encoder:
            changes = {"resolution": None, "model_dir": None} | changes
        if changes.get("method", self.method) != self.method:
            changes = {"bits": None} | changes
        if changes.get("model_dir"):
            changes["model_dir"] = os.path.abspath(os.path.expanduser(changes["model_dir"]))
        new = replace(self, **changes)
        encoder_arguments = new.encoder, new.resolution, new.model_dir
        if not given_encoder and encoder_arguments != (self.encoder, self.resolution, self.model_dir):
            get_encoder(*encoder_arguments)
        new._check_method()
        if new.bits is not None and not 1 <= new.bits <= MAX_BITS:
            raise ValueError(f"bits must be from 1 to {MAX_BITS}, got {new.bits}.")
        return new

    def make_hasher(self) -> Hasher:
        from hashlens.hashers import make_hasher

        self._check_method()
        return make_hasher(self.method, self.bits, random_state=0)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def _check_method(self) -> None:
        if self.method not in METHOD_NAMES:  # a store must never name code to import
            raise ValueError(f'No method "{self.method}". Choose from {", ".join(METHOD_NAMES)}.')


def get_given_encoder(options: SettingOptions) -> Encoder | None:
    """Return the encoder of `options` if it is an object and not a name."""
    encoder = options.get("encoder", "")
    if not isinstance(encoder, str | Encoder):
        raise ValueError(f"encoder must be a name or an instance of hashlens.encoders.Encoder, got {encoder!r:.80}.")
    return None if isinstance(encoder, str) else encoder
