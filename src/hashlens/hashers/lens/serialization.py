"""Conversion between the stages' nested named tuples and the flat attributes that a hasher saves.

Field names are therefore keys of the saved format: renaming one needs an entry in `hashers.migration`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, get_type_hints

_get_field_types: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def flatten_fields(prefix: str, value: Any) -> dict[str, Any]:
    """Return a nested named tuple as attributes, such as `pca_mean_` and `classifier_regressor_landmarks_`."""
    if not isinstance(value, tuple):
        return {f"{prefix}_": value}
    fields = zip(_get_field_types(type(value)), value, strict=True)
    return {key: leaf for name, field in fields for key, leaf in flatten_fields(f"{prefix}_{name}", field).items()}


def unflatten_fields[T](prefix: str, cls: type[T], state: dict[str, Any]) -> T:
    """Return the `cls` whose flattened fields are in `state`."""
    return cls(
        *(
            state[key] if (key := f"{prefix}_{name}_") in state else unflatten_fields(key[:-1], field_type, state)
            for name, field_type in _get_field_types(cls).items()
        )
    )
