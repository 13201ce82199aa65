"""`hashlens serve`."""

import os
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hashlens.cli.options import DirectoryArgument, open_collection
from hashlens.cli.terminal import print_note

if TYPE_CHECKING:
    from hashlens.web import Server

PortOption = Annotated[
    int | None, Option(min=0, max=65535, help="By default 8256 or, if that is busy, any free port.", metavar="N")
]


def serve_collection(
    directory: DirectoryArgument,
    host: Annotated[str, Option(help="The address to listen on.", metavar="ADDRESS")] = "127.0.0.1",
    port: PortOption = None,
    allow_host: Annotated[
        list[str] | None, Option(help="Another host name to accept, such as a proxy's.", metavar="NAME")
    ] = None,
) -> None:
    """Search and annotate in the browser, and serve the HTTP API. HASHLENS_TOKEN replaces the random token."""
    collection = open_collection(directory)
    from hashlens.web import Server

    run_server(Server(collection, host, port, allowed_hosts=allow_host or (), token=os.environ.get("HASHLENS_TOKEN")))


def run_server(server: Server) -> None:
    print_note("Anyone with this link can see the images and change the labels. The connection is not encrypted.")
    print_note("Open it in a browser. Ctrl-C stops the server.")
    print(server.link, flush=True)
    server.run()
