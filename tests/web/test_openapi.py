"""The OpenAPI description tells the truth, and nothing that it inspires breaks the server."""

import json
import subprocess
import sys

import schemathesis

from streamproc.web.routes import ALL_ROUTES
from tests.support.serving import serving
from tests.support.view_topic import fill

CHECKS = "not_a_server_error,response_schema_conformance"


def test_schemathesis_finds_no_500_and_no_answer_of_another_shape(tmp_path):
    fill(tmp_path)
    with serving(tmp_path) as server:
        document = json.loads(server.request("GET", "/api/v1/openapi.json")[2])
        schemathesis.openapi.from_dict(document).validate()
        assert {*document["paths"]} == {route.path for route in ALL_ROUTES if route.operation}
        options = f"--checks {CHECKS} --seed 1 --max-examples 15 --phases coverage,fuzzing"
        program = [sys.executable, "-m", "schemathesis.cli", "run", *options.split()]
        done = subprocess.run(
            [*program, f"{server.url}/api/v1/openapi.json"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
