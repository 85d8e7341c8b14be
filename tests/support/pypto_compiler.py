"""Puts our launch code through PyPTO's real compiler, which needs no device."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from search_spaces import KERNELS, Problem, get_soc
from tests.support.processes import ROOT

KERNEL, SOC = KERNELS["pypto.matmul"], get_soc("910b3")


def compile_errors(cases, folder, *, simulator=True):
    """Give PyPTO's error for each problem and tiling, or "". It writes into the working and home folders."""
    subprocess.run(
        [sys.executable, "-m", __name__],
        input=json.dumps([(problem.key, tiling, simulator) for problem, tiling in cases]).encode(),
        cwd=folder,
        env=os.environ | {"HOME": str(folder), "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'clients/python'}"},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return [(folder / f"verdict{place}").read_text() for place in range(len(cases))]


def _compile(p, tiling, simulator):
    import torch

    from tuner.runners.npu.on_device.script import ScriptCompileError, ScriptLauncher

    types = {
        "fp16": torch.half,
        "bf16": torch.bfloat16,
        "fp32": torch.float,
        "int8": torch.int8,
        "int32": torch.int,
    }

    def matrix(rows, columns, dtype, transposed=False):
        stored = torch.empty(
            p.batch, *((columns, rows) if transposed else (rows, columns)), dtype=types[dtype]
        )
        return (stored.mT if transposed else stored).squeeze(0)

    operands = SimpleNamespace(
        a=matrix(p.m, p.k, p.dtype, p.trans_a),
        b=matrix(p.k, p.n, p.dtype, p.trans_b),
        bias=torch.empty(p.n, dtype=types[p.bias_dtype]),
        scale=torch.ones(p.n),
    )
    source = KERNEL.device_program(p, SOC, tiling).source
    if simulator:
        source = source.replace("RunMode.NPU", "RunMode.SIM")
    try:
        ScriptLauncher(source)(operands, matrix(p.m, p.n, p.out_dtype), None)
    except ScriptCompileError as error:
        return str(error)[:300]
    return ""


def _main():
    from pypto.frontend.parser.entry import JitCallableWrapper

    # Simulating takes ten times as long as compiling, and its times are of no use.
    JitCallableWrapper._run_with_cpu = lambda *_: None
    for place, (key, tiling, simulator) in enumerate(json.load(sys.stdin)):
        # An error leaves the compiler unfit for the next kernel.
        if not os.fork():
            Path(f"verdict{place}").write_text(_compile(Problem.from_key(key), tiling, simulator))
            os._exit(0)
        os.wait()


if __name__ == "__main__":
    _main()
