"""Runs the Dockerfile's step that installs torch_npu, in a shell, with stand-ins for pip and uname."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import ROOT


@pytest.mark.parametrize(
    ("machine", "index", "pip_status", "outcome"),
    [
        ("aarch64", "", 0, "a Python"),
        ("x86_64", "file:///wheels", 0, "a Python"),
        ("x86_64", "", 1, "a hint"),
        ("x86_64", "file:///wheels", 1, "no image"),
        ("aarch64", "", 1, "no image"),
    ],
)
def test_only_a_missing_index_lets_the_build_go_on_without_torch_npu(
    tmp_path, machine, index, pip_status, outcome
):
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    [step] = [line.removeprefix("RUN ") for line in lines if "${TORCH_NPU}" in line]
    stand_ins = f"pip() {{ return {pip_status}; }}; uname() {{ echo {machine}; }}; "
    script = stand_ins + step.replace("/usr/local/bin/", "./")
    env = os.environ | {"TORCH_INDEX": index, "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    built = subprocess.run(["sh", "-c", script], cwd=tmp_path, env=env)
    assert (built.returncode != 0) == (outcome == "no image")
    if outcome != "no image":
        started = subprocess.run([tmp_path / "npu-python", "--version"], capture_output=True, text=True)
        is_hint = outcome == "a hint"
        assert (started.returncode, "TORCH_INDEX" in started.stderr) == (int(is_hint), is_hint)
