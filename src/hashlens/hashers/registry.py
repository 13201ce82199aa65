"""The table of built-in methods, and construction of a hasher from a name or a file."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from hashlens.hashers.migration import migrate_state
from hashlens.hashers.serialization import File, get_file_name, get_saved_name, read_hasher

if TYPE_CHECKING:
    from hashlens.hashers.base import Hasher

MAX_BITS = 4096
# Each key is a method's command-line name and the name of its module.
CLASS_NAMES = {"lens": "LensHash"} | {
    name: name.upper() for name in ("bbshr", "bbsh", "bsh", "bsplh", "splh", "ch", "dch", "biqh", "itq", "sh", "lsh")
}
METHOD_NAMES = tuple(CLASS_NAMES)


def resolve_method(name: str) -> type[Hasher]:
    """Return the class for one of `METHOD_NAMES`, or import `package:Class`. Never pass a name read from a file."""
    from hashlens.hashers.base import Hasher

    if ":" not in name:
        if name.lower() not in CLASS_NAMES:
            raise ValueError(f'No method "{name}". Choose from {", ".join(METHOD_NAMES)}, or give package:Class.')
        name = f"{__package__}.{name.lower()}:{CLASS_NAMES[name.lower()]}"
    try:
        cls = resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise ValueError(f'Cannot import "{name}": {error}. Install its package, or put it on PYTHONPATH.') from error
    if not (isinstance(cls, type) and issubclass(cls, Hasher)):
        raise ValueError(f'"{name}" is not a subclass of hashlens.hashers.Hasher.')
    return cls


def make_hasher(name: str, code_bits: int | None = None, random_state: int | None = None) -> Hasher:
    """Return an unfitted hasher that stores `code_bits` in total. `n_tables` is the divisor nearest to its default.

    >>> make_hasher("itq", 64)
    ITQ(n_bits=64)
    """
    hasher = resolve_method(name)()
    hasher.set_params(random_state=random_state)
    if code_bits is None:
        return hasher
    if code_bits < 1:
        raise ValueError(f"code_bits must be at least 1, got {code_bits}.")
    n_tables = 1
    if default := hasher.get_params().get("n_tables"):
        n_tables = min((n for n in range(1, 2 * default) if code_bits % n == 0), key=lambda n: abs(n - default))
        hasher.set_params(n_tables=n_tables)
    hasher.set_params(n_bits=code_bits // n_tables)
    return hasher


def load(file: File) -> Hasher:
    """Return the hasher that `Hasher.save` wrote. Import your own subclass first: a file cannot name code to import."""
    from hashlens.hashers.base import Hasher

    saved, name = read_hasher(file), get_file_name(file)
    built_in = [resolve_method(method) for method in METHOD_NAMES if saved.method == f"hashlens:{CLASS_NAMES[method]}"]
    classes = {get_saved_name(cls): cls for cls in [*_iterate_subclasses(Hasher), *built_in]}
    if (cls := classes.get(saved.method)) is None:
        raise ValueError(f"{name} contains a {saved.method}, which is not imported. Import it, or upgrade hashlens.")
    try:
        hasher = cls(**saved.params)
    except TypeError as error:
        raise ValueError(f"{name} was saved by another version of {saved.method}: {error}.") from error
    hasher.__dict__.update(migrate_state(saved, cls))
    return hasher


def _iterate_subclasses(cls: type[Any]) -> Iterator[type[Hasher]]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _iterate_subclasses(subclass)
