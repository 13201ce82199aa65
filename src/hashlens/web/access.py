"""The access policy of a server: its allowed host names, its token, and single-use download tickets."""

import hashlib
import ipaddress
import re
import secrets
from collections.abc import Iterable

from cachetools import TTLCache

MAX_TICKETS = 256
TICKET_TTL_SECONDS = 60

_TOKEN_PATTERN = re.compile(r"[A-Za-z0-9._~-]{16,256}")  # needs no escaping in a URL, a header or a cookie
_HOST_HEADER_PATTERN = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]+)?")


class AccessPolicy:
    """There is always a token, since every account on a machine can connect to loopback. Not thread-safe."""

    def __init__(self, token: str | None = None, allowed_hosts: Iterable[str] = ()) -> None:
        self.token = token or secrets.token_urlsafe(24)
        if not _TOKEN_PATTERN.fullmatch(self.token):
            raise ValueError("token must be 16 to 256 characters, each an ASCII letter, a digit or one of . _ ~ -")
        # Browsers share cookies between the ports of a host, so each token has its own cookie name.
        self.cookie_name = f"hashlens-{hashlib.sha256(self.token.encode()).hexdigest()[:4]}"
        self._allowed_hosts = {name.lower() for name in allowed_hosts}
        self._paths_by_ticket = TTLCache[str, str](MAX_TICKETS, TICKET_TTL_SECONDS)

    def is_host_allowed(self, host_header: str) -> bool:
        """An unknown name may belong to a web site that resolves to this machine (DNS rebinding)."""
        if not (match := _HOST_HEADER_PATTERN.fullmatch(host_header.lower())):
            return False
        host = match[1] or match[2]
        if host == "localhost" or host in self._allowed_hosts:
            return True
        try:
            return ipaddress.ip_address(host).is_loopback or bool(self._allowed_hosts)
        except ValueError:
            return False

    def is_token_valid(self, token: str) -> bool:
        return secrets.compare_digest(token.encode(), self.token.encode())

    def issue_ticket(self, path: str) -> str:
        """Return a secret that authorizes one GET of `path`. A browser's download cannot send a header."""
        self._paths_by_ticket[ticket := secrets.token_urlsafe(24)] = path
        return ticket

    def redeem_ticket(self, ticket: str, path: str) -> bool:
        return self._paths_by_ticket.pop(ticket, None) == path
