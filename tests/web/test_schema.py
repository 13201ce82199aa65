"""Schemathesis generates valid and invalid requests from the OpenAPI schema, and checks each response against it."""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from hashlens import Collection
from tests.albums import CLASSES
from tests.web.servers import create_vector_collection, run_server

CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]
EXAMPLES_PER_ROUTE = int(os.environ.get("SCHEMATHESIS_EXAMPLES", 10))


def substitute_known_names(case, request_index, has_vectors):
    """Random names are rejected early, so every other request gets existing ones and reaches the collection."""
    if request_index % 2:
        return
    label, number = CLASSES[request_index % 3], 1 + request_index % 30
    known_values = {"label": label, "uploads": [], "within": None, "text": None, "if_unannotated": []}
    known_values |= dict.fromkeys(["keywords", "any_keywords", "exclude"], [] if has_vectors else [label])
    known_values |= {name: [number + offset] for offset, name in enumerate(["like", "unlike", "items", "yes", "no"])}
    if has_vectors:
        known_values |= {"ids": [f"new-{request_index}"], "vectors": [[1.0, 2.0, 3.0, request_index]]}
    if "number" in case.path_parameters:
        case.path_parameters["number"] = number
    for fields in (case.query, case.body):
        if isinstance(fields, dict):
            fields.update({name: value for name, value in known_values.items() if name in fields})


@pytest.mark.parametrize(
    ("has_vectors", "route_pattern"), [(False, "/api/(?!vectors)"), (True, "/api/(vectors|search$)")]
)
def test_no_request_causes_a_server_error(album, tmp_path, has_vectors, route_pattern):
    collection = create_vector_collection(tmp_path / "vectors") if has_vectors else Collection.open(album)
    with run_server(collection) as api:
        schema = schemathesis.openapi.from_dict(api.http.get("/openapi.json").json()).include(path_regex=route_pattern)
        status_codes, headers = [], {"Authorization": f"Bearer {api.server.token}"}
        for operation in schema.get_all_operations():

            @settings(
                max_examples=EXAMPLES_PER_ROUTE,
                derandomize=True,
                deadline=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(operation.ok().as_strategy() | operation.ok().as_strategy(GenerationMode.NEGATIVE))
            def send_request(case):
                substitute_known_names(case, len(status_codes), has_vectors)
                response = case.call_and_validate(base_url=api.server.url, headers=headers, checks=CHECKS)
                status_codes.append(response.status_code)

            send_request()
        assert {200, 400, 422} <= set(status_codes)
        assert collection.verify() == []
