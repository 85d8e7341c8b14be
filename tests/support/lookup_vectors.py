"""The one set of test vectors for the service, the Python client and the C++ header."""

import json

from db import Answer, Measurement, Status, answers
from search_spaces import KERNELS, Problem, Target, get_soc
from tests.support.processes import ROOT
from tuner.answers import recording

VECTORS = json.loads((ROOT / "tests" / "fixtures" / "lookup_vectors.json").read_text())
SOC = get_soc(VECTORS["soc"])


def target_of(vector):
    return Target(SOC, KERNELS[vector["kernel"]], Problem.parse(vector["problem"]), vector.get("l2", "cold"))


ANSWERS = {
    v["id"]: Answer(target_of(v), v["tiling"], "measured", v["time_us"], v["stock_us"], v["stale"])
    for v in VECTORS["answers"]
}


def store(db, batch=None):
    """Stores these answers, or those of the vectors."""
    with db.write() as connection:
        answers.save(connection, list(ANSWERS.values() if batch is None else batch))


def store_crash(db, target, tiling):
    """Under a warm L2, which must count for a cold one too."""
    crash = Measurement(target.soc, target.kernel, target.problem, tiling, "warm", None, Status.CRASH)
    with db.write() as connection:
        recording.record(connection, [crash])
