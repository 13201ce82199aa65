"""The HTTP API and the page that uses it."""

from hashlens.web.app import create_app
from hashlens.web.server import Server

__all__ = ["Server", "create_app"]
