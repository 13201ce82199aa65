"""The command line. Commands import their dependencies lazily, so that `--help` starts fast."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from hashlens.cli import (
    audit,
    compact,
    demo,
    duplicates,
    evaluate,
    export,
    index,
    info,
    label,
    reproduce,
    search,
    serve,
    tag,
    train,
    verify,
)
from hashlens.cli.options import StrictCommand
from hashlens.cli.terminal import configure_output, print_note

GC_THRESHOLD = 200_000

app = typer.Typer(
    help="Find images in a large collection by word and by example.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS: dict[str, Callable[..., None]] = {
    "index": index.index_source,
    "search": search.search_collection,
    "serve": serve.serve_collection,
    "train": train.train_hasher,
    "tag": tag.print_predictions,
    "audit": audit.audit_label,
    "duplicates": duplicates.print_duplicates,
    "evaluate": evaluate.evaluate_labels,
    "export": export.export_collection,
    "info": info.print_info,
    "verify": verify.verify_store,
    "compact": compact.compact_store,
    "demo": demo.run_demo,
}
for name, callback in COMMANDS.items():
    app.command(name)(callback)
app.add_typer(label.app, name="label")
app.add_typer(reproduce.app, name="reproduce")
for command_info in (*app.registered_commands, *label.app.registered_commands, *reproduce.app.registered_commands):
    command_info.cls = StrictCommand


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"hashlens {version('hashlens')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    """Run a command. Invalid input prints one line and exits with status 2; HASHLENS_DEBUG=1 shows the traceback."""
    configure_output()
    # Imports create about 200,000 long-lived objects. Collecting them, early and at exit, takes a fifth of a search.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    try:
        sys.exit(app(prog_name="hashlens", standalone_mode=False, windows_expand_args=False))
    except (ValueError, OSError, typer.TyperException) as error:
        if os.environ.get("HASHLENS_DEBUG"):
            raise
        message = _format_error(error)
        if message.startswith("Usage:"):  # a command group without a subcommand
            print(message, file=sys.stderr)
        else:
            print_note(f"Error: {message}")
        sys.exit(2)


def _format_error(error: Exception) -> str:
    if isinstance(error, typer.TyperException):
        return error.format_message()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return str(error)
