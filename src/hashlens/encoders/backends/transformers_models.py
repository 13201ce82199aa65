"""Loading models with `transformers`, from local files and never with their own code. Imports PyTorch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from hashlens.encoders.protocols import FloatArray, TorchModel


def load_component(component_class: Any, directory: Path, **options: Any) -> Any:
    """Return `component_class.from_pretrained(directory)`, raising ValueError for any failure but lack of memory."""
    try:
        with _silence_transformers():
            return component_class.from_pretrained(directory, trust_remote_code=False, local_files_only=True, **options)
    except (ImportError, KeyError, OSError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())
        if "trust_remote_code" in reason:
            reason = "it needs code from its own repository, which hashlens never runs"
        raise ValueError(f"Cannot load the model in {directory}: {reason}") from error


def load_model(model_class: Any, directory: Path, device: torch.device, dtype: torch.dtype) -> Any:
    """Return a model for inference, none of whose weights is random."""
    model, report = load_component(model_class, directory, dtype=dtype, output_loading_info=True)
    # A classifier's checkpoint has no pooler, and only pretraining reads the mask token.
    missing_keys = {key for key in report["missing_keys"] if not key.endswith("mask_token")}
    if pooler_keys := {key for key in missing_keys if key.startswith("pooler.")}:
        model.pooler = None
    if missing_keys := missing_keys - pooler_keys:
        raise ValueError(f"The model in {directory} lacks {len(missing_keys)} weights, such as {min(missing_keys)}.")
    return model.requires_grad_(False).to(device)


def load_dinov2(directory: Path, device: torch.device, dtype: torch.dtype) -> TorchModel:
    model = load_model(transformers.Dinov2Model, directory, device, dtype)
    return lambda inputs: model(inputs["pixel_values"]).pooler_output[:, None]


def load_siglip(directory: Path, device: torch.device, dtype: torch.dtype, pooling_mask: FloatArray) -> TorchModel:
    """Return the vision tower with one output for each row of `pooling_mask`."""
    model = load_model(transformers.SiglipVisionModel, directory, device, dtype)
    head, mask = getattr(model, "vision_model", model).head, torch.tensor(pooling_mask, device=device, dtype=dtype)
    getattr(model, "vision_model", model).use_head = False

    def embed_batch(inputs: dict[str, Any]) -> Any:
        tokens = model(inputs["pixel_values"]).last_hidden_state
        queries = head.probe.expand(len(tokens), len(mask), -1)
        pooled = head.attention(queries, tokens, tokens, attn_mask=mask, need_weights=False)[0]
        return pooled + head.mlp(head.layernorm(pooled))

    return embed_batch


def add_normalization(
    model: TorchModel, mean: Sequence[float], std: Sequence[float], device: torch.device, dtype: torch.dtype
) -> TorchModel:
    """Return `model` for uint8 "pixels" of shape (n, side, side, 3), which are a quarter as large to transfer."""
    means, stds = (255 * torch.tensor(values, device=device) for values in (mean, std))
    return lambda inputs: model({"pixel_values": ((inputs["pixels"] - means) / stds).to(dtype).permute(0, 3, 1, 2)})


def compute_image_features(model: Any, inputs: dict[str, Any]) -> Any:
    """Return the embeddings, of shape (n, dim), from any image or image-text model."""
    inputs = {name: value.to(model.dtype) if value.is_floating_point() else value for name, value in inputs.items()}
    output = model.get_image_features(**inputs) if hasattr(model, "get_text_features") else model(**inputs)
    if (pooled := output.get("pooler_output")) is not None:
        return pooled.flatten(1)
    states = output.last_hidden_state
    if states.ndim == 4:  # a convolutional feature map
        return states.mean(dim=(2, 3))
    return states[:, 0] if hasattr(getattr(model, "embeddings", None), "cls_token") else states.mean(dim=1)


@contextmanager
def _silence_transformers() -> Iterator[None]:
    """Suppress the progress bar and the report of unused weights, and then restore the application's settings."""
    logging: Any = transformers.logging
    verbosity, has_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_progress_bar:
            logging.enable_progress_bar()
