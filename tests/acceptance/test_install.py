"""Tilewright as it is shipped: installed outside the checkout, with nothing but its own dependencies."""

import json
import os
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.support.processes import ROOT, free_port, is_healthy, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]
CLEAN = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("PYTHON", "TILEWRIGHT_", "MAKE"))
}


def run(*line, cwd=None):
    done = subprocess.run(list(map(str, line)), cwd=cwd, env=CLEAN, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, *args):
    """Into a new environment that has not even pip."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(sys.executable, "-m", "pip", "--python", folder / "bin" / "python", "install", "--no-compile", *args)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheelhouse(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("make"):
        pytest.skip("the wheelhouse needs make, and is for Linux")
    folder = tmp_path_factory.mktemp("wheelhouse")
    run(
        "make",
        "--assume-old",
        ".venv/installed",
        "wheelhouse",
        f"WHEELHOUSE={folder}",
        f"PIP={sys.executable} -m pip",
        cwd=ROOT,
    )
    return folder


def use(bin_folder, folder):
    tilewright = bin_folder / "tilewright"
    soc = ("--soc", "910b3")
    (tuned,) = map(json.loads, run(tilewright, "tune", "16x512x512", *soc, "--json", cwd=folder).splitlines())
    run(tilewright, "export", "cpp", *soc, "--kernel", "catlass.basic", "-o", "tilings.h", cwd=folder)
    run(tilewright, "export", "torch", *soc, "-o", "tuned.py", cwd=folder)
    assert "def quant_matmul" in (folder / "tuned.py").read_text()
    port = free_port()
    with (
        subprocess.Popen([tilewright, "serve", "--port", str(port)], cwd=folder, env=CLEAN) as service,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            wait_for(lambda: service.poll() is not None or is_healthy(client))
            answer = client.get("/v1/tiling", params={"soc": "910b3", "m": 16, "n": 512, "k": 512}).json()
            assert answer["tiling"] == tuned["tiling"]
            assert "16" in client.get("/").raise_for_status().text
            for path in ("/assets/page.css", "/docs"):
                client.get(path).raise_for_status()
        finally:
            service.kill()


def test_the_wheel_installs_with_no_index_and_works(wheelhouse, tmp_path):
    use(install(tmp_path / "env", "--no-index", "--find-links", wheelhouse, "tilewright"), tmp_path)
    assert not list((tmp_path / "env").glob("lib/*/site-packages/torch*"))


def test_a_git_url_installs_and_works(wheelhouse, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    pinned = ("--constraint", ROOT / "constraints.txt", "--find-links", wheelhouse)
    use(install(tmp_path / "env", *pinned, f"git+{ROOT.as_uri()}"), tmp_path)


def test_the_client_installs_alone(wheelhouse, tmp_path):
    python = (
        install(tmp_path / "env", "--no-index", "--find-links", wheelhouse, "tilewright-client") / "python"
    )
    script = "import tilewright_client as c; print(c.fold_matmul((2, 3, 4), (4, 5), 'fp16').fields()['m'])"
    assert run(python, "-c", script, cwd=tmp_path) == "6\n"
    assert len(list((tmp_path / "env").glob("lib/*/site-packages/*.dist-info"))) == 1
