"""The compiled model is loaded only to predict, and is compiled only once."""

import os
import stat
import subprocess
import sys

import pytest

from tuner.cost_model import CostModel

pytestmark = pytest.mark.slow

CACHE_HITS = """
from search_spaces import Problem, Schedule
from tuner.cost_model import compiled, scoring
scoring.shape_handicaps(Schedule.of(Problem(1, 1, 1), cores=1, task_m=16, task_n=16, l1_ka=16, l0_k=16))
print(len(compiled.shape_handicaps.stats.cache_hits))
"""


def python(*arguments, **env):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_help_and_a_stored_lookup_do_not_load_numba(tmp_path):
    def loads_numba(*line):
        return " numba\n" in python("-X", "importtime", "-m", "tilewright", *line).stderr

    question = "64x512x512", "--soc", "910b3", "--db", str(tmp_path / "t.db")
    assert loads_numba("tune", *question, "--runner", "model")
    assert not loads_numba("lookup", *question)
    assert not loads_numba("--help")


def test_another_process_finds_the_model_compiled():
    CostModel().warm_up()
    script = "from tuner.cost_model import CostModel, compiled; CostModel().warm_up()\n"
    assert python("-c", script + "print(len(compiled.score.stats.cache_misses))").stdout == "0\n"


def test_with_no_cache_folder_to_write_a_private_temporary_one_serves(tmp_path):
    # With this one way to find a folder, and none given, numba is as lost as in a read-only container.
    env = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "",
        "TMPDIR": str(tmp_path),
    }
    assert [python("-c", CACHE_HITS, **env).stdout for _ in range(2)] == ["0\n", "1\n"]
    (folder,) = tmp_path.iterdir()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
