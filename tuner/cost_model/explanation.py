"""Why the model gives one tiling the time that it does."""

from dataclasses import dataclass

import numpy as np

from search_spaces import Table, Target, Tiling
from tuner.cost_model.model import CostModel
from tuner.cost_model.timing import PIPES

_BOUNDS = {
    "cube": "The cube bounds it: the cores spend most of their time multiplying.",
    "l1_to_l0": "Copies from L1 to L0 bound it: the L0 tile is too thin to keep the cube busy.",
    "gm_to_l1": "Loads into L1 bound it: each core waits for its operands.",
    "write_out": "The write-out bounds it: there is little K for each output tile.",
    "scalar": "The scalar unit bounds it: the steps are too small to hide their own set-up.",
    "memory": "Memory bandwidth, which all cores share, bounds it.",
    "launch": "The launch bounds it: the problem is too small for the tiling to matter much.",
    "pass_before": "The padding pass bounds it: the operands' rows are not aligned.",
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
    table = Table(tiling)
    t = model.timing(target, table)
    assert t.tasks is not None
    slowest = int(t.core_us[:, 0].argmax())
    pipes = dict(zip(PIPES, (t.task_pipe_us[:, :, 0] @ t.tasks[slowest, :, 0]).tolist(), strict=True))
    pipes |= {
        "memory": float(t.memory_us[0]),
        "launch": float(t.launch_us[0]),
        "pass_before": float(t.before_us[0]),
        "pass_after": float(t.after_us[0]),
    }
    bound = max(pipes, key=pipes.__getitem__)
    counts = np.rint(t.tasks[:, :, 0].sum(axis=1))
    return Explanation(
        predicted_us=float(t.time_us[0]),
        share_of_peak=target.soc.peak_us(target.problem) / float(t.time_us[0]),
        buffers={
            name: BufferUse(int(used[0]), getattr(target.soc, f"{name}_bytes"))
            for name, used in target.schedule(table).buffer_bytes().items()
        },
        pipes_us=pipes,
        cores=[
            CoreWork(int(n), float(us) if n else 0.0) for n, us in zip(counts, t.core_us[:, 0], strict=True)
        ],
        bound=bound,
        verdict=_BOUNDS[bound],
        caveats=[],
    )
