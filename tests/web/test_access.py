"""Access control. Every request goes to the test's own server on loopback; other host names appear only in headers."""

import re

import pytest
from starlette.testclient import TestClient

from hashlens import Collection
from hashlens.web import create_app
from hashlens.web.access import AccessPolicy
from hashlens.web.routes import uploads
from tests.albums import make_image_bytes, write_file
from tests.web.servers import TOKEN, run_server


@pytest.mark.parametrize(
    ("host", "is_allowed_by_default", "is_allowed_with_names"),
    [
        *((host, True, True) for host in ("localhost", "LOCALHOST:80", "127.0.0.1:8256", "[::1]:8256")),
        *((host, False, True) for host in ("192.0.2.7:8256", "[2001:db8::7]", "photos.test:8256")),
        *((host, False, False) for host in ("", "other.test", "localhost.other.test", "127.0.0.1.other.test")),
        *((host, False, False) for host in ("localhost:80@other.test", "localhost/", "[localhost]", "localhost\n")),
    ],
)
def test_host_header(host, is_allowed_by_default, is_allowed_with_names):
    assert AccessPolicy().is_host_allowed(host) is is_allowed_by_default
    assert AccessPolicy(allowed_hosts=["Photos.test"]).is_host_allowed(host) is is_allowed_with_names


def test_token_is_random_unless_given():
    assert len({AccessPolicy().token, AccessPolicy().token, AccessPolicy("").token}) == 3
    assert AccessPolicy(TOKEN).token == TOKEN
    with pytest.raises(ValueError, match="16 to 256"):
        AccessPolicy("short")


def test_create_app_requires_token_by_default(album):
    with Collection.open(album) as collection:
        client = TestClient(app := create_app(collection), base_url="http://localhost")
        assert client.get("/api/items/1/file").status_code == 401
        assert client.get("/api/items/1/file", headers={"Authorization": f"Bearer {app.token}"}).status_code == 200


def test_every_route_requires_token_by_default(api):
    routes = api.http.get("/openapi.json").json()["paths"] | {"/openapi.json": ["get"]}
    token = api.http.headers.pop("Authorization").removeprefix("Bearer ")
    for template, methods in routes.items():
        for method in methods:
            assert api.http.request(method, re.sub(r"\{\w+\}", "1", template)).status_code == 401
    for authorization in ("Bearer", f"Bearer {token}x", f"Basic {token}", b"Bearer \xe9"):
        assert api.http.get("/api/status", headers={"Authorization": authorization}).status_code == 401
    api.get("status", 401, token=token)
    api.get("status", 401, ticket=token)


def test_session_cookie_authorizes_requests(api):
    assert {"HttpOnly", "SameSite=strict"} <= set(api.http.post("/api/session").headers["set-cookie"].split("; "))
    del api.http.headers["Authorization"]
    assert api.get("status")["items"] == 62


def test_ticket_authorizes_one_get_of_one_path(api):
    tickets = [api.post("tickets", path=f"/api/{route}")["ticket"] for route in ("ping", "ping", "labels/undo")]
    del api.http.headers["Authorization"]
    api.get("ping", 204, ticket=tickets[0])
    api.get("ping", 401, ticket=tickets[0])
    api.get("items/1/file", 401, ticket=tickets[1])
    api.post(f"labels/undo?ticket={tickets[2]}", 401)


def test_cross_origin_requests_cannot_read_or_write(api):
    request = {"url": "/api/labels/delete", "json": {"label": "dog"}}
    for headers in [
        {"Host": "other.test"},
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1"},  # another port is another origin
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert api.http.post(**request, headers=headers).status_code == 403, headers
        assert api.http.get("/api/items/1/thumbnail", headers=headers).status_code == 403, headers
    assert "dog" in api.collection.labels()
    assert api.http.post(**request, headers={"Origin": api.server.url}).status_code == 200


def test_every_response_has_security_headers(api):
    for path in ("/", "/static/main.js", "/api/status", "/api/items/1/file", "/nothing"):
        headers = api.http.get(path).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "Authorization" in headers["vary"]
        assert (headers["referrer-policy"], headers["x-content-type-options"]) == ("no-referrer", "nosniff")


def test_path_resolves_only_to_indexed_items(api, tmp_path):
    outside, unindexed = (
        write_file(directory / "new.png", make_image_bytes(0, 55))
        for directory in (tmp_path, api.collection.image_directory)
    )
    for key in (str(outside), "../new.png", str(unindexed), "new.png", ".hashlens/catalog.sqlite"):
        api.post("search", 404, like=[key])
        api.post("exports", 404, items=[key])
    assert api.http.get("/static/%2e%2e/app.py").status_code == 404


def test_upload_size_is_limited_in_bytes_and_pixels(album, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_BYTES", 5000)
    monkeypatch.setattr(uploads, "MAX_PIXELS", 40 * 40)
    with run_server(Collection.open(album)) as api:

        def upload_content(content):
            return api.http.post("/api/uploads", content=content, headers={"Connection": "close"})

        assert upload_content(make_image_bytes(0, 0, size=40)).status_code == 200
        assert "41 × 41 pixels" in upload_content(make_image_bytes(0, 0, size=41)).json()["detail"]
        assert upload_content(bytes(5001)).status_code == 413
        assert upload_content(iter([bytes(2501)] * 2)).status_code == 413  # with no Content-Length
        assert "not an image" in upload_content(b"<svg/>").json()["detail"]
