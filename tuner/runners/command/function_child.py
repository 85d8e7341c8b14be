"""Checks and times a `[measure] function`, and prints what a `run` command would.

It runs as a script under `--python`, so it imports nothing of Tilewright's but what that Python is lent.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import sys
import time
from pathlib import Path
from typing import Any

HOST_FAULT = 97
"""The exit status where the device could not be set up, which says nothing about the tiling."""
_FEWEST_SAMPLES, _MOST_SAMPLES, _ENOUGH_US = 3, 50, 2e5


def main(request: dict[str, Any]) -> None:
    sys.path[0] = request["packages"]
    try:
        bench = CpuBench(request["problem"]) if request["device"] is None else _npu_bench(request)
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
        sys.exit(HOST_FAULT)
    matmul = _load(*request["function"])(dict(request["problem"]), request["knobs"])
    if fault := bench.check_function(matmul):
        print(f"\n{fault}\nstatus=wrong_result")
        return
    samples_us = bench.time(request["l2"], request["best_us"])
    print(f"\ntimed_by={bench.method()}", *(f"our_time_us={sample}" for sample in samples_us), sep="\n")


def _load(file: str, name: str) -> Any:
    """Import the user's file as a real module, since compilers such as Triton's read a function's source."""
    path = Path(file).absolute()
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python file")
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


def _npu_bench(request: dict[str, Any]) -> Any:
    bench = importlib.import_module("on_device.bench").Bench()
    chip = bench.open(request["device"], request["l2_bytes"])["name"]
    if chip != request["soc"]:
        raise RuntimeError(f"the device is an {chip}, not an {request['soc']}")
    bench.prepare(request["problem"])
    return bench


class CpuBench:
    """Gives numpy operands. They are small whole numbers, so every order of summing gives one product."""

    def __init__(self, problem: dict[str, Any]) -> None:
        import numpy as np

        def operand(rows: int, columns: int, transposed: bool) -> Any:
            shape = (columns, rows) if transposed else (rows, columns)
            stored = random.integers(-2, 3, (*batch, *shape)).astype(problem["dtype"].replace("fp", "float"))
            return stored.swapaxes(-1, -2) if transposed else stored

        random, batch = np.random.default_rng(), [problem["batch"]] if problem["batch"] > 1 else []
        m, n, k = (problem[axis] for axis in "mnk")
        self._operands = operand(m, k, problem["trans_a"]), operand(k, n, problem["trans_b"])
        self._extras = {"bias": operand(1, n, False).ravel()[:n]} if problem["bias"] else {}
        a, b = (each.astype(np.float64) for each in self._operands)
        self._expected = a @ b + self._extras.get("bias", 0)
        self._rounding = 2**-10 if "fp16" in (problem["dtype"], problem["out_dtype"]) else 0

    def check_function(self, matmul: Any) -> str | None:
        import numpy as np

        self._matmul = matmul
        got, expected = np.asarray(matmul(*self._operands, **self._extras)), self._expected
        if got.shape != expected.shape:
            return f"the product's shape is {got.shape}, not {expected.shape}"
        wrong = np.argwhere(~np.isclose(got, expected, rtol=self._rounding, atol=0.01))
        if len(wrong):
            place = tuple(wrong[0].tolist())
            return f"the element at {place} is {got[place]}, not {expected[place]}"
        return None

    def time(self, l2: str, best_us: float | None) -> list[float]:
        samples: list[float] = []
        while len(samples) < _FEWEST_SAMPLES or (len(samples) < _MOST_SAMPLES and sum(samples) < _ENOUGH_US):
            start = time.perf_counter_ns()
            self._matmul(*self._operands, **self._extras)
            samples.append((time.perf_counter_ns() - start) / 1e3)
        return samples

    def method(self) -> str:
        return "host_clock"


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
