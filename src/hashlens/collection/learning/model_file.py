"""The cache file of one label's model, which saves a new process the text model and the fit."""

import hashlib
import zipfile
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from hashlens.collection.learning.label_model import LinearModel, Stacking
from hashlens.collection.storage.embeddings import EmbeddingTable
from hashlens.collection.storage.label_names import make_label_key
from hashlens.files import write_atomically

FILE_PREFIX = "label-v1-"  # raise the version when a change to the fit invalidates saved models


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The parts of a label's model, each with the version of the inputs that it adds to the previous part's."""

    sample_digest: str
    text_prior: LinearModel | None
    annotations_version: str
    linear: LinearModel
    hasher_generation: int
    stacking: Stacking


def get_model_path(table: EmbeddingTable, label: str) -> Path:
    return table.get_derived_path(f"{FILE_PREFIX}{hashlib.sha1(make_label_key(label).encode()).hexdigest()[:16]}.npz")


def save_model(path: Path, model: FittedModel) -> None:
    linear_models = [model.linear, *filter(None, [model.text_prior])]
    with suppress(OSError), write_atomically(path) as file:  # a read-only store is still searchable
        np.savez(
            file,
            versions=[model.sample_digest, model.annotations_version, str(model.hasher_generation)],
            weights=[linear.weights for linear in linear_models],
            offsets=[linear.offsets for linear in linear_models],
            stacking=astuple(model.stacking),
        )


def load_model(path: Path) -> FittedModel | None:
    """Return None if the file is missing or damaged."""
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
        arrays = np.load(file)
        sample_digest, annotations_version, generation = arrays["versions"].tolist()
        linear, *text_priors = map(LinearModel, arrays["weights"], arrays["offsets"], strict=True)
        stacking, text_prior = Stacking(*arrays["stacking"].tolist()), next(iter(text_priors), None)
        return FittedModel(sample_digest, text_prior, annotations_version, linear, int(generation), stacking)
    return None


def delete_other_models(table: EmbeddingTable, labels: list[str]) -> None:
    pattern = table.get_derived_path("label-*.npz")
    for path in set(pattern.parent.glob(pattern.name)) - {get_model_path(table, label) for label in labels}:
        path.unlink(missing_ok=True)
