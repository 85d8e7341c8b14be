"""A runner whose device is a function, for driving the search."""

import math

from db import Measurement, Status, answers, measurements, workloads
from search_spaces import Problem, Target, get_kernel, get_soc
from tuner.cost_model import CostModel
from tuner.runners import Runner

MODEL = CostModel()
SOC = get_soc("910b3")
PROBLEM = Problem(1024, 576, 2048)
BASIC = Target(SOC, get_kernel("catlass.basic"), PROBLEM)
CANN = Target(SOC, get_kernel("cann.matmul"), PROBLEM)


def near_the_model(target, tiling):
    """Within a few percent of the prediction, by an error of each tiling's own."""
    if tiling is None:
        return 1000.0
    return MODEL.predict_one(target, tiling) * (1 + 0.04 * math.sin(hash(tuple(tiling.values())) % 1000))


class ScriptedDevice(Runner):
    """`behave(target, tiling)` gives a time, a failing status, or None for no answer at all."""

    name = "scripted"
    retimes = True

    def __init__(self, behave=near_the_model, toolchain="CANN 1"):
        self.behave, self.toolchain = behave, toolchain
        self.batches = []

    @property
    def asked(self):
        return [tiling for batch in self.batches for tiling in batch]

    def refusal(self, target):
        return None

    def measure(self, target, tilings, best_us=None):
        self.batches.append(list(tilings))
        for tiling in tilings:
            if (outcome := self.behave(target, tiling)) is not None:
                yield result(target, tiling, outcome, toolchain=self.toolchain, host="scripted:0")


def result(target, tiling, outcome, **fields):
    status, time_us = (outcome, None) if isinstance(outcome, Status) else (Status.OK, outcome)
    fields = {"l2": target.l2} | fields
    return Measurement(
        target.soc, target.kernel, target.problem, tiling, time_us=time_us, status=status, **fields
    )


def stored_rows(db):
    with db.read() as connection:
        return list(measurements.of_soc(connection, SOC))


def stored_answer(db, target):
    with db.read() as connection:
        return answers.get(connection, target)


def store_usage(connection, soc, problem, use):
    """As a workload of this one problem."""
    workloads.save(connection, soc, workloads.WorkloadName(problem.key), {problem: use})
