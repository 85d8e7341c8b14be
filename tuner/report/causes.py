"""Why a matmul takes its time, from its shape, its profile rows and the model. Each quotes its evidence."""

from search_spaces import Table
from search_spaces.kernels.cann.nd2nz import converted_to_nz
from search_spaces.kernels.tcube.fields import LONGEST_ROW
from search_spaces.soc import ARCH_A2
from search_spaces.table import ceil_div
from search_spaces.wording import counted
from tuner.cost_model.explanation import explain
from tuner.report.case import Case, Rows, line_bytes, long_rows, stored_rows
from tuner.report.results import Cause

_SLOW = 1.5
"""Times the floor, beside the launch. A faster matmul has no fault, whatever its shape."""
_FAR_SLOWER = 1.25
_BUSY = 0.8
_PIPE_JOBS = {
    "mte2": "MTE2, which loads the operands into L1,",
    "mte1": "MTE1, which copies from L1 to L0,",
    "fixpipe": "FixPipe, which writes the output,",
    "scalar": "The scalar unit",
}


def is_slow(case: Case) -> bool:
    return case.present_us > _SLOW * case.floor_us + case.estimator.launch_us


def is_beyond_the_model(case: Case) -> bool:
    """Say whether the operator ran far slower than the model expects of it."""
    return bool(case.default and is_slow(case) and case.kernel_us > _FAR_SLOWER * case.default.time.high_us)


def find_causes(case: Case) -> dict[Cause, str]:
    """Give what bounds the matmul, and if it is slow, what is wrong with it."""
    if not case.estimator.knows_cube_rate(case.entry.problem):
        return {Cause.NOT_MODELLED: f"{case.soc.arch_title} has no known rate for these types: check --soc."}
    found = {
        Cause.FORMAT_CONVERSION: _conversions(case),
        Cause.MEMORY_BOUND: _memory_bound(case),
        Cause.LAUNCH_BOUND: _launch_bound(case),
    }
    if is_slow(case):
        found |= {Cause.LONG_STRIDE: long_stride(case), Cause.UNALIGNED: unaligned(case)}
        # More cores do not help one that waits for the memory or the launch as it should.
        if is_beyond_the_model(case) or not (found[Cause.MEMORY_BOUND] or found[Cause.LAUNCH_BOUND]):
            found[Cause.IDLE_CORES] = _idle_cores(case)
        if not any(found.values()):
            found[Cause.BUSY_PIPE] = _busy_pipe(case)
    return {cause: text for cause, text in found.items() if text}


def pipes_text(case: Case) -> str:
    """Quote the profile's ratios, as a sentence to append. It is empty where the profile has none."""
    cube, loads = case.seen.ratio("mac"), case.seen.ratio("mte2")
    if cube is None:
        return ""
    loading = "" if loads is None else f", and loading its operands (MTE2) took {loads:.0%} of the time"
    return f" The cube was {cube:.0%} busy{loading}."


def _conversions(case: Case) -> str | None:
    seen = case.seen
    if seen.conversion_us < 0.02 * case.present_us:
        return None
    parts = ", ".join(
        f"{op_type}{f' of {operand}' if operand else ''} {time_us / seen.calls:,.1f}"
        for (op_type, operand), time_us in sorted(seen.conversions_us.items(), key=lambda item: -item[1])
    )
    return (
        f"Its call also launched {seen.conversion_us:,.1f} us of conversions ({parts}), "
        f"beside {case.kernel_us:,.1f} us for the matmul itself."
    )


def long_stride(case: Case) -> str | None:
    rows = long_rows(case.called, case.soc)
    if not rows:
        return None
    strides = " and ".join(f"{r.operand} has a stride of {r.length:,} ({r.axis.upper()})" for r in rows)
    return (
        f"{strides}. The cube's copy takes at most {LONGEST_ROW:,}, so the vector cores first rewrite "
        f"the operand in the cube's own layout, NZ.{pipes_text(case)}"
    )


def unaligned(case: Case) -> str | None:
    p, unit = case.called, line_bytes(case.soc) // (2 if case.soc.arch == ARCH_A2 else 1)
    # Short rows that divide the unit lie side by side in it.
    rows = [r for r in stored_rows(p) if r.size_bytes % unit != 0 and unit % r.size_bytes != 0]
    if p.batch * p.m * p.n * p.out_bytes < 0.1 * p.least_bytes:
        rows = [r for r in rows if r.operand != "C"]  # So small an output does not matter.
    if not rows:
        return None
    text = f"Rows are not multiples of {unit} bytes: {', '.join(map(_size_text, rows))}."
    is_matmul_v3 = case.default and not case.default.is_stand_in and p.groups == 1
    if is_matmul_v3 and (
        names := [name for name, does in zip("AB", converted_to_nz(p), strict=True) if does]
    ):
        text += f" CANN may first rewrite {' and '.join(names)} as NZ."
    return text + pipes_text(case)


def _size_text(rows: Rows) -> str:
    return f"{rows.operand} has {rows.size_bytes:,.0f} bytes a row ({rows.axis.upper()} = {rows.length:,})"


def _memory_bound(case: Case) -> str | None:
    p, soc = case.entry.problem, case.soc
    memory_us = soc.memory_us(p)
    if memory_us < case.floor_us:
        return None
    # A short call cannot reach the memory's rate, so there the profile's pipes may decide.
    waits_for_loads = (case.seen.ratio("mte2") or 0) > max(2 * (case.seen.ratio("mac") or 0), 0.5)
    streaming_us = max(case.kernel_us - case.estimator.launch_us, 0.6 * case.kernel_us)
    if memory_us < (0.2 if waits_for_loads else 0.4) * streaming_us:
        return None
    weight_bytes = p.batch * p.loaded_groups * p.k * p.n * p.weight_bytes
    weights = min(weight_bytes / p.least_bytes, 1)
    # In a batch, as in attention, and in a weight's gradient, B is an activation.
    name = "the operand B" if p.batch > 1 or p.trans_a else "weights (B)"
    moved = f"{p.least_bytes / 1e6:,.1f} MB" + (f", {weights:.0%} of it {name}" if weights > 0.5 else "")
    if case.kernel_us >= memory_us:
        share = memory_us / case.kernel_us
        rate = (
            f"{'at' if share >= 0.5 else 'but at only'} {share:.0%} of the memory's {soc.memory_gb_s:,} GB/s"
        )
    elif p.groups > 1:
        read = max(int(p.loaded_groups * case.kernel_us / memory_us), 1)
        rate = f"if {p.loaded_groups} experts get rows; its time allows for at most {read} (--active-groups)"
    else:
        rate = "faster than the memory can, so some of it was in L2"
    return f"Bound by memory: a call moves {moved}, {rate}.{pipes_text(case)}"


def _launch_bound(case: Case) -> str | None:
    launch_us = case.estimator.launch_us
    if not case.is_launch_bound:
        return None
    fixed = (
        f" The model gives even an empty matmul {launch_us:,.1f} us." if launch_us < case.kernel_us else ""
    )
    verdict = "So short a call also pays for its launch" if _memory_bound(case) else "Bound by the launch"
    work = f"only {case.floor_us:,.1f}" if case.floor_us >= 0.1 else "under 0.1"
    return (
        f"{verdict}: of its {case.kernel_us:,.1f} us, the work takes {work} at the chip's limits. "
        f"The time to start the cores and fill their pipes is fixed.{fixed}"
    )


def _idle_cores(case: Case) -> str | None:
    cores, blocks = case.soc.cube_cores, case.seen.blocks
    if blocks and blocks < _BUSY * cores:
        return f"The profile shows {counted(blocks, 'block')} on {cores} cube cores.{pipes_text(case)}"
    if not case.default or not case.default.shows_cann_tiling:
        return None
    schedule = case.default.target.schedule(Table(case.default.tiling))
    tasks = int(schedule.task_count[0])
    waves = ceil_div(tasks, cores)
    if tasks > _BUSY * waves * cores:
        return None
    return (
        f"CANN's likely tiling makes {counted(tasks, 'task')} of {schedule.task_m[0]}x{schedule.task_n[0]}, "
        f"so the {'last' if waves > 1 else 'only'} wave fills {tasks - (waves - 1) * cores} of {cores} cores."
    )


def _busy_pipe(case: Case) -> str | None:
    """Name the pipe that the cube waits for: by the profile, or by the model if it gets the time right."""
    if (cube := case.seen.ratio("mac")) is not None:
        ratio, pipe = max((case.seen.ratio(pipe) or 0, pipe) for pipe in _PIPE_JOBS)
        if ratio >= _BUSY > cube:
            return f"{_PIPE_JOBS[pipe]} was {ratio:.0%} busy, and the cube only {cube:.0%}."
    elif case.default and case.kernel_us <= case.default.time.high_us:
        verdict = explain(case.estimator.model, case.default.target, case.default.tiling).verdict
        return f"The model predicts {case.default.time.us:,.1f} us without tuning. {verdict}"
    return None
