"""Why the model gives one tiling the time that it does."""

from dataclasses import dataclass

import numpy as np

from search_spaces import Table, Target, Tiling
from search_spaces.core_load import core_load
from tuner.cost_model.coverage import caveats
from tuner.cost_model.model import CostModel

_BOUNDS = {
    "cube": "The cube bounds it: the cores spend most of their time multiplying.",
    "l1_to_l0": "Copies from L1 to L0 bound it: the L0 tile is too thin to keep the cube busy.",
    "gm_to_l1": "Loads into L1 bound it: each core waits for its operands.",
    "write_out": "The write-out bounds it: there is little K for each output tile.",
    "scalar": "The scalar unit bounds it: the steps are too small to hide their own set-up.",
    "memory": "Memory bandwidth, which all cores share, bounds it.",
    "launch": "The launch bounds it: the problem is too small for the tiling to matter much.",
    "pass_before": "The padding pass bounds it: the operands' rows are not aligned.",
    "pass_beside": "The vector cores bound it: they finish tiles more slowly than the cubes make them.",
    "pass_after": "The vector cores' pass over the output bounds it.",
}


@dataclass(frozen=True)
class BufferUse:
    used_bytes: int
    capacity_bytes: int


@dataclass(frozen=True)
class CoreWork:
    tasks: int
    time_us: float


@dataclass(frozen=True)
class Explanation:
    """All times are predictions. Pipes are those of the slowest core; they overlap, so do not add up."""

    predicted_us: float
    share_of_peak: float
    buffers: dict[str, BufferUse]
    pipes_us: dict[str, float]
    cores: list[CoreWork]
    bound: str
    verdict: str
    caveats: list[str]
    """Where no measurement stands behind the prediction."""


def explain(model: CostModel, target: Target, tiling: Tiling) -> Explanation:
    """For a legal tiling."""
    schedule = target.schedule(Table(tiling))
    t, load = model.timing(target, schedule), core_load(schedule)
    time_us, core_us = float(t.time_us[0]), t.core_us[:, 0]
    whole_tasks = load.depth[0, core_us.argmax()] / schedule.longest_k[0]
    pipes = {name: float(us[:, 0] @ whole_tasks) for name, us in t.task_pipes_us.items()}
    pipes |= {name: float(us[0]) for name, us in t.shared_us.items()}
    bound = max(pipes, key=pipes.__getitem__)
    tasks = np.rint(load.tasks[0].sum(axis=1))
    return Explanation(
        predicted_us=time_us,
        share_of_peak=target.soc.peak_us(target.problem) / time_us,
        buffers={
            name: BufferUse(int(used[0]), getattr(target.soc, f"{name}_bytes"))
            for name, used in schedule.buffer_bytes().items()
        },
        pipes_us=pipes,
        cores=[CoreWork(int(count), float(us)) for count, us in zip(tasks, core_us, strict=True)],
        bound=bound,
        verdict=_BOUNDS[bound],
        caveats=caveats(model, target),
    )
