"""Tilewright as users run it: in processes of its own."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support import warm_start

ROOT = Path(__file__).resolve().parents[2]
SOURCE_PATH = f"{ROOT}{os.pathsep}{ROOT / 'clients/python'}"
TOKEN = "token-for-tests"


def environment(**extra):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("TILEWRIGHT_")}
    return clean | {"PYTHONPATH": SOURCE_PATH} | {name: str(value) for name, value in extra.items()}


def _start_up_settings(variables):
    """Those that Python or numba read as they start, which a forked process is too late for."""
    return {
        name: value
        for name, value in variables.items()
        if name.startswith(("PYTHON", "NUMBA", "LC_", "LANG"))
    }


_USUAL_START_UP = _start_up_settings(environment())


def command(*args):
    return [sys.executable, "-m", "tilewright", *map(str, args)]


class Cli:
    """Runs commands in one folder, so they share its `tilewright.db`."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *args, code=0, **env):
        variables = environment(**env)
        if _start_up_settings(variables) == _USUAL_START_UP:
            done = warm_start.run(list(map(str, args)), self.folder, variables)
        else:
            done = subprocess.run(
                command(*args), cwd=self.folder, env=variables, capture_output=True, text=True
            )
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *args, **env):
        return [json.loads(line) for line in self(*args, "--json", **env).stdout.splitlines()]

    @contextmanager
    def background(self, *args, log="process.log", **env):
        with (self.folder / log).open("w") as output:
            process = subprocess.Popen(
                command(*args),
                cwd=self.folder,
                env=environment(**env),
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    @contextmanager
    def serve(self, *args, **env):
        """Gives a client of a running service, whose output is in `serve.log`."""
        port = free_port()
        env = {"TILEWRIGHT_TOKEN": TOKEN} | env
        with (
            self.background("serve", "--port", port, *args, log="serve.log", **env) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
        ):
            wait_for(lambda: process.poll() is not None or is_healthy(client))
            assert process.poll() is None, (self.folder / "serve.log").read_text()
            yield client


def is_healthy(client):
    try:
        return client.get("/healthz").is_success
    except httpx.TransportError:
        return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    """The condition's first true value. The limit only ends a test that has already failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value
