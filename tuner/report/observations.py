"""What a profile's tasks say of each matmul beyond its time: its cores, its pipes and its neighbours."""

import math
import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from operator import attrgetter
from statistics import median

from search_spaces import Problem
from search_spaces.problem import FIELDS
from tuner.formats.sheets import printable
from tuner.workloads import Reading, Task

PIPES = ("mac", "mte2", "mte1", "fixpipe", "scalar")
_SAMPLED_CALLS = 25
_CONVERSIONS = {
    *("TransData", "Transpose", "TransposeD", "Cast", "PadV3"),
    *("AsStrided", "Slice", "StridedSlice", "BroadcastTo"),
}
_MATMUL_CALL = re.compile(r"aclnn\w*?(matmul|mm|mv|linear|einsum)[a-z0-9]*(?=_)", re.IGNORECASE)
"""In eager mode a task's name starts with the call that launched it: aclnnMatmul_TransData_TransData."""
_MOST_BETWEEN = 4
"""Tasks between two matmuls that still count as neighbours."""
_MOST_FUSED = 8
_LEAST_RUN_SHARE = 0.45
"""Of a problem's calls. A square q_proj has half of them, since o_proj is the same problem."""
_BUT_N = attrgetter(*(name for name in FIELDS if name != "n"))
_SIDES = re.compile(r"[0-9]{1,18}")


@dataclass
class Observation:
    """One problem's calls. Block counts and pipe ratios are sampled from the first few."""

    calls: int = 0
    block_counts: list[float] = field(default_factory=list)
    ratios: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    conversions_us: defaultdict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    """Over all calls, by the operator and what it worked on: `A`, `B`, `C`, or nothing if unknown."""
    runs: Counter[tuple[Problem, ...]] = field(default_factory=Counter)
    """How often it ran in each sequence of matmuls that seem to read one input."""

    @property
    def blocks(self) -> int | None:
        return round(median(self.block_counts)) if self.block_counts else None

    @property
    def conversion_us(self) -> float:
        """Give the conversions' time for each call."""
        return sum(self.conversions_us.values()) / max(self.calls, 1)

    def ratio(self, pipe: str) -> float | None:
        """Give the share of the time for which a pipe was busy."""
        return median(self.ratios[pipe]) if self.ratios.get(pipe) else None

    def made_nz_us(self, operand: str) -> float:
        """Give the time of each call that went into changing that operand's format."""
        return self.conversions_us.get(("TransData", operand), 0) / max(self.calls, 1)


@dataclass
class _Stream:
    """The last matmul of a stream, and what has run since."""

    last: tuple[Task, Observation] | None = None
    run: list[Problem] = field(default_factory=list)
    conversions: deque[tuple[int, Task]] = field(default_factory=lambda: deque(maxlen=32))
    """Each with the number of other tasks between the last matmul and itself."""
    first_others: list[Task] = field(default_factory=list)
    others: int = 0


class Observer:
    """Give `see` to the profile reader as `on_task`, and call `finish` after it."""

    def __init__(self) -> None:
        self._observations: defaultdict[Problem, Observation] = defaultdict(Observation)
        self._streams: defaultdict[tuple[str, str], _Stream] = defaultdict(_Stream)
        self._source = ""

    def see(self, task: Task, reading: Reading | None) -> None:
        if task.source != self._source:
            self._end_streams()
            self._source = task.source
        stream = self._streams[task.get("Device_id"), task.get("Stream ID")]
        if reading:
            self._see_matmul(stream, task, reading)
        elif task.op_type in _CONVERSIONS:
            stream.conversions.append((stream.others, task))
        elif task.op_type != "MemSet":  # It clears an output, in the middle of a call.
            stream.others += 1
            if stream.others <= _MOST_BETWEEN:
                stream.first_others.append(task)

    def finish(self) -> dict[Problem, Observation]:
        self._end_streams()
        for seen in self._observations.values():
            seen.runs = Counter({run: n for run, n in seen.runs.items() if self._shares_an_input(run, n)})
        return dict(self._observations)

    def _shares_an_input(self, run: tuple[Problem, ...], count: int) -> bool:
        """Tell layers that read one tensor from a chain of layers, and from the seam between two steps."""
        if len(run) == 2 and run[0] == run[1] and run[0].n == run[0].k:
            return False
        return all(count * run.count(p) >= _LEAST_RUN_SHARE * self._observations[p].calls for p in run)

    def _end_streams(self) -> None:
        for stream in self._streams.values():
            _charge_conversions(stream, None)
            self._end_run(stream)
        self._streams.clear()

    def _see_matmul(self, stream: _Stream, task: Task, reading: Reading) -> None:
        seen = self._observations[reading.problem]
        seen.calls += 1
        if seen.calls <= _SAMPLED_CALLS:
            _sample(task, seen)
        if stream.conversions:
            _charge_conversions(stream, (task, seen))
        if not _continues_run(stream, reading.problem):
            self._end_run(stream)
        if not reading.is_part:
            stream.run.append(reading.problem)
        stream.last, stream.others = (task, seen), 0
        stream.first_others.clear()

    def _end_run(self, stream: _Stream) -> None:
        # A longer run is a loop over one layer, as in a benchmark.
        if 1 < len(stream.run) <= _MOST_FUSED:
            for problem in set(stream.run):
                self._observations[problem].runs[tuple(stream.run)] += 1
        stream.run.clear()


def _sample(task: Task, seen: Observation) -> None:
    if 1 <= (blocks := task.number("Block Dim") or 0) <= 65535:
        seen.block_counts.append(blocks)
    ratios = {pipe: task.number(f"aic_{pipe}_ratio") for pipe in PIPES}
    if any(ratios.values()):  # A task that was not sampled has zeros.
        for pipe, ratio in ratios.items():
            if ratio is not None and ratio >= 0:
                seen.ratios[pipe].append(min(ratio, 1))


def _continues_run(stream: _Stream, p: Problem) -> bool:
    """Say whether a matmul seems to read the A of the one before. A profile has no addresses to prove it."""
    if not stream.run or stream.others > _MOST_BETWEEN or p.trans_a or p.groups > 1 or p.batch > 1:
        return False
    before = stream.run[-1]
    if (p.m, p.k) != (before.m, before.k) or _BUT_N(p) != _BUT_N(before):
        return False
    if p.m == p.k and not p.trans_b:
        return False  # A layer's two gradients look the same, but one of them reads A transposed.
    # A task that writes a tensor of A's size has probably made a new A.
    outputs = (shape for task in stream.first_others for shape in _shapes(task, "Output"))
    return all(math.prod(shape) != p.m * p.k for shape in outputs)


def _charge_conversions(stream: _Stream, following: tuple[Task, Observation] | None) -> None:
    """Give each conversion to the matmul before it or the one after it, if either's call launched it."""
    result = _shapes(stream.last[0], "Output")[0] if stream.last and stream.conversions else None
    operands = _shapes(following[0], "Input")[:2] if following else []
    for place, task in stream.conversions:
        source, made, call = _shapes(task, "Input")[0], _shapes(task, "Output")[0], _call(task)
        before = stream.last if stream.last and _call(stream.last[0]) == call else None
        after = following if following and _call(following[0]) == call else None
        operand = next((name for name, shape in zip("AB", operands, strict=False) if shape == made), "")
        if not call:
            # Graph mode names no call, so only a change of layout that touches the matmul counts.
            moves = task.op_type.startswith("Trans") and not task.get("Name").startswith("aclnn")
            before = before if moves and place == 0 and task.op_type == "TransData" else None
            after = after if moves and place == stream.others and operand else None
        prepares = task.op_type.startswith("Transpose") or "NZ" in task.get("Output Formats")
        if before and source == result and not (after and prepares):
            charged, operand, result = before, "C", made
        elif after and (place == stream.others or not before):
            charged = after
        elif before and call:
            charged, operand = before, ""
        else:
            continue
        if operand == "A" and operands[1:] == [made] and task is stream.conversions[-1][1]:
            operand = "B"  # The operands have one shape, and B is prepared last.
        charged[1].conversions_us[printable(task.op_type), operand] += task.time_us
    stream.conversions.clear()


def _call(task: Task) -> str:
    match = _MATMUL_CALL.match(task.get("Name"))
    return match[0] if match else ""


def _shapes(task: Task, side: str) -> list[tuple[int, ...]]:
    return [tuple(map(int, _SIDES.findall(shape))) for shape in task.get(f"{side} Shapes").split(";")]
