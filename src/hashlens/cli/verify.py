"""`hashlens verify`."""

import typer

from hashlens.cli.options import DirectoryArgument, open_collection
from hashlens.cli.terminal import escape_control_characters


def verify_store(directory: DirectoryArgument) -> None:
    """Check the catalog, embeddings, hasher and codes. The exit status is 1 if any is corrupt."""
    problems = open_collection(directory).verify()
    print("\n".join(map(escape_control_characters, problems)) or "The store is intact.")
    raise typer.Exit(1 if problems else 0)
