"""Traces a model in a child process, with the Hub offline and with limits on time and memory.

A configuration may come from anyone, and its numbers decide how much work building the model is. The child
also keeps PyTorch out of the service's own process.
"""

import json
import os
import re
import subprocess
import sys
import threading
from dataclasses import asdict
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from search_spaces import InputError
from tuner.workloads.models.traced.calls import Trace, TraceError, WeightCall

MAX_SECONDS = 120
MAX_BLOCKS = 1000
MAX_MEMORY_BYTES = 4 << 30
_WAIT_FOR_TURN_S = 30
_ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "USE_HUB_KERNELS": "0",
    "TRANSFORMERS_VERBOSITY": "error",
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_BLOCK_COUNT = re.compile(r'"(\w{0,40}layers|n_layer|num_blocks|depth)": ([0-9]+)')
_turns = threading.Semaphore(2)


def can_trace() -> bool:
    """Tell whether the `models` extra is installed, without importing it."""
    return all(find_spec(package) for package in ("torch", "transformers"))


def trace_in_child(config_json: str) -> Trace:
    """Give the trace of a configuration, or raise `TraceError`."""
    for key, count in _BLOCK_COUNT.findall(config_json):
        if len(count) > 18 or int(count) > MAX_BLOCKS:
            raise TraceError(f"its {key} is over the limit of {MAX_BLOCKS:,}")
    reply = _child_reply(config_json)
    if "error" in reply:
        raise TraceError(reply["error"])
    return Trace([WeightCall(**call) for call in reply["calls"]], list(reply["notes"]))


@lru_cache(maxsize=4)
def _child_reply(config_json: str) -> Any:
    if not _turns.acquire(timeout=_WAIT_FOR_TURN_S):
        raise InputError("other configurations are being read; try again in a minute")
    package_root = str(Path(__file__).parents[len(__name__.split(".")) - 1])
    path = os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), package_root)))
    try:
        done = subprocess.run(
            # -P keeps the current folder, which may be the model's, from being imported from.
            [sys.executable, "-P", "-m", __name__],
            input=config_json.encode(),
            capture_output=True,
            env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": path},
            timeout=MAX_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise TraceError(f"building it takes more than the limit of {MAX_SECONDS} seconds") from None
    finally:
        _turns.release()
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:240]
        raise TraceError(f"its process ended with status {done.returncode}: {last!r}")
    return json.loads(done.stdout.splitlines()[-1])


def _main() -> None:
    if sys.platform == "linux":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_DATA)
        limit = MAX_MEMORY_BYTES if most == resource.RLIM_INFINITY else min(most, MAX_MEMORY_BYTES)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, most))
    from tuner.workloads.models.traced.tracing import trace

    try:
        reply = asdict(trace(json.load(sys.stdin)))
    except TraceError as error:
        reply = {"error": str(error)}
    print(f"\n{json.dumps(reply)}", flush=True)
    os._exit(0)  # Unloading PyTorch takes a second.


if __name__ == "__main__":
    _main()
