"""The ASGI application: the routes, the page's static files, and the middleware around both."""

import mimetypes
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from hashlens.collection import Collection
from hashlens.web import errors
from hashlens.web.access import AccessPolicy
from hashlens.web.middleware import AccessMiddleware
from hashlens.web.routes import annotations, audits, credentials, exports, items, search, status, uploads, vectors
from hashlens.web.trainer import BackgroundTrainer

STATIC_DIRECTORY = Path(__file__).with_name("static")
DESCRIPTION = """Search a collection by image and keyword, and annotate it.

Every request needs the server's token, as `Authorization: Bearer TOKEN`.
Paths are sent in JSON bodies, where a byte that is not UTF-8 is a lone surrogate from U+DC80 to U+DCFF."""


def create_app(photos: Collection, *, token: str | None = None, allowed_hosts: Iterable[str] = ()) -> AccessMiddleware:
    """Return the ASGI application of a collection. Its `token` attribute is random unless `token` is given."""
    policy, trainer = AccessPolicy(token, allowed_hosts), BackgroundTrainer(photos)

    @asynccontextmanager
    async def run_trainer(_: FastAPI) -> AsyncIterator[None]:
        trainer.start()
        yield
        await run_in_threadpool(trainer.stop)

    api = FastAPI(
        title="hashlens",
        version=version("hashlens"),
        description=DESCRIPTION,
        docs_url=None,  # both of FastAPI's viewers load scripts from another host
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would record users' queries
        default_response_class=errors.AsciiJSONResponse,
        responses=errors.ERROR_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        lifespan=run_trainer,
    )
    errors.add_exception_handlers(api)
    upload_cache = uploads.add_routes(api, photos)
    search.add_routes(api, photos, upload_cache)
    items.add_routes(api, photos)
    annotations.add_routes(api, photos, trainer)
    audits.add_routes(api, photos)
    exports.add_routes(api, photos, upload_cache)
    vectors.add_routes(api, photos, trainer)
    status.add_routes(api, photos, trainer)
    credentials.add_routes(api, policy)

    @api.get("/", include_in_schema=False)
    async def get_page() -> FileResponse:
        return FileResponse(STATIC_DIRECTORY / "index.html")

    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may differ, and then no ES module loads
    api.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))
    return AccessMiddleware(RequestBodyLimitMiddleware(api, uploads.MAX_BYTES), policy)
