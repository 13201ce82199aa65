"""The access check on every request, and the security headers on every response."""

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hashlens.web.access import AccessPolicy
from hashlens.web.errors import make_error_response

_CONTENT_SECURITY_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"no-referrer"),
    (b"vary", b"Authorization, Cookie"),  # a later server on this port must not read cached thumbnails
    (b"x-content-type-options", b"nosniff"),
]


class AccessMiddleware:
    """Rejects unknown hosts, cross-origin requests, and requests for data that lack `token`."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy) -> None:
        self._app, self._policy, self.token = app, policy, policy.token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
                if all(name != b"cache-control" for name, _ in message["headers"]):
                    message["headers"].append((b"cache-control", b"private, no-cache"))
            await send(message)

        await (self._check_request(HTTPConnection(scope)) or self._app)(scope, receive, send_with_headers)

    def _check_request(self, request: HTTPConnection) -> Response | None:
        """Return the error response for a rejected request, or None."""
        path, host = request.scope["path"], request.headers.get("host", "")
        if not self._policy.is_host_allowed(host):
            return make_error_response(403, "The Host header is not allowed. Start the server with --allow-host NAME.")
        if path != "/" and _is_cross_origin(request.headers, host):  # any site may link to the page
            return make_error_response(403, "Cross-origin requests are not allowed.")
        if path == "/" or path.startswith("/static/") or self._is_authorized(request):  # the page's files hold no data
            return None
        detail = "Missing or invalid token. Send the one that `hashlens serve` printed as `Authorization: Bearer`."
        return make_error_response(401, detail, {"WWW-Authenticate": "Bearer"})

    def _is_authorized(self, request: HTTPConnection) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._policy.is_token_valid(token)
        if request.scope.get("method") == "GET" and (ticket := request.query_params.get("ticket")):
            return self._policy.redeem_ticket(ticket, request.scope["path"])
        return self._policy.is_token_valid(request.cookies.get(self._policy.cookie_name, ""))


def _is_cross_origin(headers: Headers, host: str) -> bool:
    """Browsers set these headers and scripts cannot forge them. Other clients send neither."""
    is_other_site = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return is_other_site or headers.get("origin") not in (None, f"http://{host}", f"https://{host}")
