"""schemathesis against the whole OpenAPI description."""

import subprocess
import sys

import pytest

from tests.support.lookup_vectors import store
from tests.support.processes import TOKEN
from tests.support.service import serving

pytestmark = pytest.mark.slow

READS_BY_POST = {"/v1/tilings/batch", "/v1/demand"}  # Counting calls is a side effect of reading them.


def test_no_request_gives_a_500_and_no_write_passes_without_the_token(db, tmp_path):
    store(db)
    with serving(db) as http:
        description = http.get("/openapi.json").json()
        writes = {
            (method, path): operation
            for path, operations in description["paths"].items()
            for method, operation in operations.items()
            if method != "get" and path not in READS_BY_POST
        }
        assert ("post", "/v1/campaigns") in writes
        # Which is what makes `ignored_auth` try each of them with no token, and with a wrong one.
        assert all("security" in operation for operation in writes.values())
        for method, path in writes:
            assert http.request(method, path.replace("{id}", "1"), json={}).status_code == 401

        options = {
            "--checks": "not_a_server_error,ignored_auth,response_schema_conformance",
            "--phases": "examples,fuzzing",
            "--mode": "all",
            "--max-examples": "15",
            "--seed": "1",
            "--generation-database": "none",
            "--suppress-health-check": "all",
            "--request-timeout": "120",
            "--header": f"Authorization: Bearer {TOKEN}",
        }
        command = [sys.executable, "-m", "schemathesis.cli", "run", str(http.base_url.join("/openapi.json"))]
        command += [f"{name}={value}" for name, value in options.items()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert f"Tested: {sum(map(len, description['paths'].values()))}\n" in done.stdout
        assert http.get("/v1/campaigns").json()["items"], "the token let some write through"
