"""The listening socket and the uvicorn server."""

import errno
import ipaddress
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

import uvicorn

from hashlens.collection import Collection
from hashlens.web.app import create_app

DEFAULT_PORT = 8256
SHUTDOWN_TIMEOUT_SECONDS = 3


class Server:
    """Serves a collection's page and API. The port is open on construction: call `run`, or use `with` for a thread.

    Without `port`, it uses 8256 or, if that is busy, any free port. Without `token`, it generates a random one.
    `url` is the origin, `token` authorizes requests, and `link` opens the page.
    """

    def __init__(
        self,
        photos: Collection,
        host: str = "127.0.0.1",
        port: int | None = None,
        *,
        allowed_hosts: Sequence[str] = (),
        token: str | None = None,
    ) -> None:
        family, address = _resolve_host(host)
        if ipaddress.ip_address(address).is_loopback:
            host = address
        else:
            host_name = socket.gethostname()
            allowed_hosts = [*allowed_hosts, host, host_name, f"{host_name}.local"]
            host = host_name if ipaddress.ip_address(address).is_unspecified else host
        app = create_app(photos, token=token, allowed_hosts=allowed_hosts)
        self._socket = _open_listener(family, address, port)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
        self.token = app.token
        self.link = f"{self.url}/#token={self.token}"  # a browser sends a fragment in no request and no referrer
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,  # it would record users' queries
            server_header=False,
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self.run, name="server")

    def run(self) -> None:
        """Serve requests until Ctrl-C."""
        with suppress(KeyboardInterrupt):
            self._server.run([self._socket])

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._server.should_exit = True
        self._thread.join()


def _resolve_host(host: str) -> tuple[socket.AddressFamily, str]:
    try:
        family, *_, address = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
    except socket.gaierror as error:
        raise ValueError(f"Cannot resolve host {host!r}. Give a name or an address of this machine.") from error
    return family, str(address[0])


def _open_listener(family: socket.AddressFamily, address: str, port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((address, DEFAULT_PORT if port is None else port), family=family)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise OSError(f"Cannot listen on {address}: {error.strerror}. Choose another --host or --port.") from error
        if port is not None:
            raise OSError(f"Port {port} is busy. Choose another --port, or 0 for any.") from error
        return _open_listener(family, address, 0)
    # Nagle's algorithm delays a body by 40 ms after its headers. asyncio disables it only on sockets that it creates.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
