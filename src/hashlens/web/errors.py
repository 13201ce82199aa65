"""Exception handlers: every error is an HTTP status and a one-line JSON `detail`."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException


class AsciiJSONResponse(JSONResponse):
    """JSON that keeps a file name's non-UTF-8 bytes, as the escapes \\udc80 to \\udcff."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()


class ErrorResponse(BaseModel):
    """One line that names the cause and the fix."""

    detail: str


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorResponse, "description": "The request was rejected and changed nothing."},
    503: {"model": ErrorResponse, "description": "The store or the encoder's model is unavailable."},
}


def make_error_response(status_code: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return AsciiJSONResponse({"detail": detail}, status_code, headers)


def add_exception_handlers(api: FastAPI) -> None:
    @api.exception_handler(HTTPException)
    async def handle_http_exception(_: Request, error: HTTPException) -> Response:
        return make_error_response(error.status_code, error.detail, error.headers)

    @api.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        # A union reports one error per member, and the deepest is that of the intended member.
        deepest = max(reversed(error.errors()), key=lambda candidate: len(candidate["loc"]))
        return make_error_response(422, f"{'.'.join(map(str, deepest['loc']))}: {deepest['msg']}.")

    @api.exception_handler(ValueError)
    @api.exception_handler(OSError)
    async def handle_collection_error(_: Request, error: ValueError | OSError) -> Response:
        return make_error_response(400 if isinstance(error, ValueError) else 503, str(error))
