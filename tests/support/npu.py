"""A host with a stand-in NPU, reached only through the variables that a real one sets.

See `stand_in_npu/cann/include/device.h` for the faults, and for the times that its clock gives.
"""

import os
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from search_spaces import KERNELS, Problem, Target, get_soc
from tests.support.processes import SOURCE_PATH

STAND_INS = Path(__file__).with_name("stand_in_npu")
SOC = get_soc("910b3")
WRONG, SKIPS_LAST, OVERRUNS, CRASHES, HANGS, DEVICE_ERROR, SLOW, SPOILS_INPUT = range(1, 9)
NOT_LAUNCHED, EVEN_ONLY = 9, 10
"""Values of `cores`."""
COMPILE_ERROR, COMPILER_HANGS = 13, 14
"""Values of `swizzle_offset`."""

needs_stand_ins = pytest.mark.skipif(
    not (find_spec("torch") and shutil.which("g++")), reason="the stand-in NPU needs torch and g++"
)


def npu_environment(folder, *, faults=True):
    """`folder` takes the cache, the device's lock and the stand-ins' records."""
    return {
        "ASCEND_HOME_PATH": str(STAND_INS / "cann"),
        "CATLASS_HOME": str(STAND_INS / "catlass"),
        "PATH": f"{STAND_INS / 'cann/bin'}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": f"{STAND_INS / 'python'}{os.pathsep}{SOURCE_PATH}",
        "OMP_NUM_THREADS": "1",
        **dict.fromkeys(("XDG_CACHE_HOME", "TMPDIR", "STAND_IN_RECORDS"), str(folder)),
        **({"STAND_IN_FAULTS": "1"} if faults else {}),
    }


def use_npu(patch, folder):
    """For children of this process."""
    for name, value in npu_environment(folder).items():
        patch.setenv(name, value)
    patch.setenv("PYTHONPATH", str(STAND_INS / "python"))
    patch.setattr("tempfile.tempdir", str(folder))


def target(kernel, shape="24x40x64", l2="cold", soc=SOC, **fields):
    return Target(soc, KERNELS[kernel], Problem.from_shape(shape, fields), l2)


def bank_tiling(target, **changes):
    return next(target.kernel.candidates(target.problem, target.soc)).row(0) | changes


def recorded_pids(path):
    text = path.read_text() if path.exists() else ""
    return [int(pid) for pid in text.split()] if text.endswith("\n") else []


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state.strip()) and not state.strip().startswith("Z")
