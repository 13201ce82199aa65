"""Routes that exchange the token for a credential, for requests that cannot have an Authorization header."""

from dataclasses import dataclass

from fastapi import FastAPI, Request, Response
from pydantic import Field

from hashlens.web.access import AccessPolicy
from hashlens.web.schemas import RequestBody


class TicketRequest(RequestBody):
    path: str = Field(max_length=200, description="The URL path to download, such as /api/labels/export.")


@dataclass
class TicketResponse:
    ticket: str


def add_routes(api: FastAPI, policy: AccessPolicy) -> None:
    @api.post("/api/tickets", tags=["server"])
    async def create_ticket(body: TicketRequest) -> TicketResponse:
        """Return a ticket. `?ticket=TICKET` authorizes one GET of `path` within a minute."""
        return TicketResponse(policy.issue_ticket(body.path))

    @api.post("/api/session", tags=["server"], status_code=204, response_class=Response)
    async def create_session(request: Request, response: Response) -> None:
        """Set the token as a cookie. The page does not use this: a browser sends cookies to every port of a host."""
        is_secure = request.url.scheme == "https"
        response.set_cookie(policy.cookie_name, policy.token, secure=is_secure, httponly=True, samesite="strict")
