"""Why the model gives one tiling the time that it does."""

from dataclasses import dataclass

import numpy as np

from search_spaces import FieldError, Table, Target, Tiling
from search_spaces.core_load import BUSY, PER_K, add_up_cores, core_load
from search_spaces.schedule import Schedule
from search_spaces.table import Floats
from tuner.cost_model.coverage import caveats
from tuner.cost_model.facts import facts_of
from tuner.cost_model.model import CostModel
from tuner.cost_model.scoring import blank_sheet, score
from tuner.cost_model.timing import ENDS, FIRST_PIPE, PIPES, SHARED, SHARED_TERMS

_BOUNDS = {
    "cube": "The cube bounds it: the cores spend most of their time multiplying.",
    "l1_to_l0": "Copies from L1 to L0 bound it: the L0 tile is too thin to keep the cube busy.",
    "gm_to_l1": "Loads into L1 bound it: each core waits for its operands.",
    "write_out": "The write-out bounds it: there is little K for each output tile.",
    "scalar": "The scalar unit bounds it: the steps are too small to hide their own set-up.",
    "memory": "Memory bandwidth, which all cores share, bounds it.",
    "launch": "The launch bounds it: with this tiling, the work takes less time than starting the kernel.",
    "pass_before": "The padding pass bounds it: the operands' rows are not aligned.",
    "pass_beside": "The vector cores bound it: they finish or convert tiles more slowly than the cubes.",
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
    low_us: float
    high_us: float
    """The 80% interval of `predicted_us`."""


def explain(model: CostModel, target: Target, tiling: Tiling) -> Explanation:
    """Read the model's own terms for a legal tiling."""
    if not target.has_model:
        raise FieldError("kernel", f"{target.kernel.name} has no cost model on {target.soc.name} to explain")
    s, soc = target.schedule(Table(tiling)), target.soc
    sheet = blank_sheet(s.rows)
    times = score(facts_of(target.soc, target.l2, s.problem), model.parameters_for(soc), s.rows, sheet=sheet)
    time_us = float(times[0]) * (1 + model.margin(target))
    sheet *= (1 + model.margin(target)) / soc.mhz
    tasks = np.rint(core_load(s).tasks[0].sum(axis=1))
    core_us = (sheet[BUSY, : len(tasks)] + sheet[ENDS, 0]) * (tasks > 0)
    slowest = int(core_us.argmax())
    pipes = {name: _on_core(s, sheet[FIRST_PIPE + place], slowest) for place, name in enumerate(PIPES)}
    pipes |= dict(zip(SHARED_TERMS, sheet[SHARED].tolist(), strict=False))
    # The launch comes on top of the rest, so it bounds a kernel only where it is most of the time.
    rivals = [name for name in pipes if name != "launch" or pipes[name] > time_us / 2]
    bound = max(rivals, key=pipes.__getitem__)
    low_us, high_us = model.interval(target, time_us)
    return Explanation(
        predicted_us=time_us,
        share_of_peak=soc.peak_us(target.problem) / time_us,
        buffers={
            name: BufferUse(int(used[0]), getattr(soc, f"{name}_bytes"))
            for name, used in s.buffer_bytes().items()
        },
        pipes_us=pipes,
        cores=[CoreWork(int(count), float(us)) for count, us in zip(tasks, core_us, strict=True)],
        bound=bound,
        verdict=_BOUNDS[bound],
        caveats=caveats(model, target),
        low_us=low_us,
        high_us=high_us,
    )


def _on_core(s: Schedule, by_kind: Floats, core: int) -> float:
    """Add up one pipe over a core's tasks."""
    sheet = blank_sheet(s.rows)
    sheet[PER_K] = by_kind / s.longest_k[0]
    add_up_cores(s.problem, s.row(0), sheet)
    return float(sheet[BUSY, core])
