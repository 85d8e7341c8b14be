"""The compose file: what `docker-compose` makes of it, and its own commands run as processes."""

import os
import shutil
import subprocess
from contextlib import ExitStack, suppress

import httpx
import pytest
import yaml

from tests.support.postgres import PASSWORD
from tests.support.processes import ROOT, TOKEN, free_port, wait_for

pytestmark = pytest.mark.slow

SECRETS = {"POSTGRES_PASSWORD": PASSWORD, "TILEWRIGHT_TOKEN": TOKEN}


def compose_config(folder, **env):
    """From a copy, so that a developer's own `.env` plays no part."""
    if not (program := shutil.which("docker-compose")):
        pytest.skip("docker-compose is not installed")
    shutil.copy(ROOT / "docker-compose.yml", folder)
    line, env = [program, "--profile", "npu", "config"], {"PATH": os.environ["PATH"], **env}
    return subprocess.run(line, cwd=folder, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    done = compose_config(tmp_path_factory.mktemp("compose"), **SECRETS)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_there_is_no_default_secret(tmp_path, missing):
    done = compose_config(tmp_path, **{name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode != 0
    assert "choose a" in done.stderr


def test_ports_are_published_on_loopback(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert len(ports) == 2
    assert all("127.0.0.1" in str(port) for port in ports)


def test_each_image_is_a_stage_of_the_dockerfile(services):
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    stages = {line.split()[-1] for line in lines if line.startswith("FROM ")}
    assert {service["build"]["target"] for service in services.values() if "build" in service} <= stages


def test_the_npu_worker_has_the_devices_and_never_falls_back_to_the_model(services, cli):
    worker = services["npu-worker"]
    assert worker["profiles"] == ["npu"]
    assert all(
        f"/dev/{name}" in str(worker["devices"]) for name in ("davinci0", "davinci_manager", "hisi_hdc")
    )
    assert "/usr/local/Ascend/driver/lib64" in str(worker["volumes"])
    refusal = cli(*worker["command"][1:], code=2).stderr
    assert refusal.startswith("error: ") and refusal.count("\n") == 1


def test_its_commands_serve_a_campaign_on_postgresql(services, postgres, cli):
    port, name = free_port(), postgres.new_database().rpartition("/")[2]
    on_this_host = {
        "postgres:5432/tilewright": f"127.0.0.1:{postgres.port}/{name}",
        "0.0.0.0": "127.0.0.1",
        "8000": str(port),
    }

    def local(text):
        old = next((old for old in on_this_host if old in text), None)
        return text.replace(old, on_this_host[old]) if old else text

    def launch(run, service, **options):
        program, *args = map(local, services[service]["command"])
        assert program == "tilewright"
        return run(*args, **options, **{key: local(v) for key, v in services[service]["environment"].items()})

    assert PASSWORD not in launch(cli, "migrate").stdout
    with ExitStack() as stack:
        names = ("service", "model-worker")
        running = [stack.enter_context(launch(cli.background, each, log=f"{each}.log")) for each in names]
        client = stack.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)
        )

        def healthy():
            assert all(process.poll() is None for process in running)
            with suppress(httpx.TransportError):
                return client.get("/healthz").is_success

        wait_for(healthy)
        body = {"soc": "910b3", "problems": ["512x512x512", {"m": 16, "n": 4096, "k": 4096, "calls": 9}]}
        reply = client.post("/v1/campaigns", json=body, headers={"Authorization": f"Bearer {TOKEN}"})
        wait_for(lambda: healthy() and client.get(reply.headers["Location"]).json()["state"] == "finished")
        [status] = client.get("/v1/campaigns").json()["items"]
        assert (status["done"], status["failed"], status["runner"]) == (2, 0, "model")
        running[1].terminate()
        assert running[1].wait() == 0
    for each in names:
        log = (cli.folder / f"{each}.log").read_text()
        assert PASSWORD not in log and TOKEN not in log
