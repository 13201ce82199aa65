"""Parameters and parsing rules that all commands share."""

import glob
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

if TYPE_CHECKING:
    from hashlens.collection import Collection

DirectoryArgument = Annotated[
    Path, typer.Argument(help="The indexed directory, or its --store.", metavar="DIR", show_default=False)
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
BoxOption = Annotated[
    str | None, typer.Option("--box", help="A region of the image, as fractions of its size.", metavar="L,T,R,B")
]
MinProbabilityOption = Annotated[
    float | None, typer.Option("--min", min=0, max=1, help="The lowest probability; by default 0.5.", metavar="P")
]


class StrictCommand(TyperCommand):
    """A command that rejects a repeated single-valued option, where Typer would keep only its last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(occurrences).items():
            if count > 1 and not parameter.multiple:
                names = "/".join(parameter.opts + parameter.secondary_opts)
                raise ValueError(f"{names} was given {count} times, but takes one value.")
        return super().parse_args(ctx, args)


def check_prerequisite(prerequisite: str, is_met: object, **options: object) -> None:
    """Reject the `options` that were given (not None or False) if the `prerequisite` for their effect is not met."""
    for name, value in options.items():
        if not is_met and value is not None and value is not False:
            raise ValueError(f"--{name.replace('_', '-')} has no effect without {prerequisite}.")


def expand_wildcards(paths: list[str], is_windows: bool = os.name == "nt") -> list[str]:
    """Expand `*` and `?` in path arguments on Windows, whose shells do not.

    Typer would expand them in every argument, including the pattern of `--ignore`, so `main` disables that.
    """
    patterns = (path.replace("[", "[[]") for path in paths)
    matches = (sorted(glob.glob(os.path.expanduser(pattern))) if is_windows else [] for pattern in patterns)
    return [match for path, found in zip(paths, matches, strict=True) for match in found or [path]]


def open_collection(directory: Path) -> Collection:
    from hashlens.collection import Collection

    return Collection.open(directory)
