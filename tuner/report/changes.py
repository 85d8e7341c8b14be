"""The changes that a model's author can make to one matmul, each with the time that the model gives it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from search_spaces import InputError, Problem
from search_spaces.kernels.cann.nd2nz import converted_to_nz
from search_spaces.kernels.tcube.fields import LONGEST_ROW
from search_spaces.soc import ARCH_A2
from search_spaces.table import ceil_div, round_up
from search_spaces.wording import counted
from tuner.report import snippets
from tuner.report.case import Case, line_bytes, long_rows, stored_rows
from tuner.report.results import Cause, Estimate

_CHUNK_UNIT = 256


@dataclass(frozen=True)
class Change:
    text: str
    how: str
    cures: tuple[Cause, ...]
    """It goes under the first of these that was found. The last one is found by the change alone."""
    time: Estimate | None
    """Of the work that replaces one call. None where the operator itself stays as it is."""
    conversion_us: float = 0.0
    """What is left of the conversions."""
    calls: int | None = None
    """How many calls it changes, if not all."""
    evidence: str = ""
    """What the finding says, where the change alone finds it."""
    alters_shape: bool = False


def author_changes(case: Case) -> list[Change]:
    """List the changes to the model's code that apply, whether or not they help."""
    changes: list[Change] = []
    for propose in (_paddings, _chunks, _weight_layouts, _dropped_conversions, _fusion):
        try:
            changes += propose(case)
        except InputError:  # The changed shape is over the limits of a problem.
            continue
    return changes


def _time(case: Case, p: Problem) -> Estimate | None:
    """Predict a changed problem, unless that would set a best tiling against CANN's own."""
    new = case.estimator.default(p)
    return new.time if new and case.default and new.is_stand_in == case.default.is_stand_in else None


def _paddings(case: Case) -> Iterator[Change]:
    p, line = case.called, line_bytes(case.soc)
    options: list[dict[str, int]] = []
    for unit_bytes in (line // 2, line):
        sides: dict[str, int] = {}
        for rows in stored_rows(p):
            side = round_up(rows.length, int(unit_bytes * rows.length / rows.size_bytes))
            if side > sides.get(rows.axis, rows.length):
                sides[rows.axis] = side
        options += [*({axis: side} for axis, side in sides.items()), sides]
    options = [sides for place, sides in enumerate(options) if sides and sides not in options[:place]]
    tried = [(time, s) for s in options if (time := _time(case, p.with_shape(**_sides(p) | s)))]
    if not tried:
        return
    # Of those that are as good as the best, the first changes least.
    best_us = min(time.us for time, _ in tried)
    time, sides = next(each for each in tried if each[0].us <= 1.02 * best_us)
    moves = " and ".join(
        f"{axis.upper()} from {getattr(p, axis):,} to {side:,}" for axis, side in sides.items()
    )
    # A conversion goes away only if the rows were the reason for it, and no longer are.
    padded = p.with_shape(**_sides(p) | sides)
    ends_conversions = (
        case.soc.arch == ARCH_A2 and any(converted_to_nz(p)) and not any(converted_to_nz(padded))
    )
    yield Change(
        f"Pad {moves}. Make the tensors at that size, since padding them in each call takes time.",
        snippets.padding(p, sides),
        (Cause.FORMAT_CONVERSION, Cause.UNALIGNED),
        time,
        case.other_conversions_us if ends_conversions else case.seen.conversion_us,
        evidence=f"Some rows are not multiples of {line} bytes, so their copies straddle cache lines.",
        alters_shape=True,
    )


def _sides(p: Problem) -> dict[str, int]:
    return {"m": p.m, "n": p.n, "k": p.k}


def _chunks(case: Case) -> Iterator[Change]:
    p = case.called
    for axis in dict.fromkeys(rows.axis for rows in long_rows(p, case.soc)):
        length, tried = getattr(p, axis), []
        fewest = ceil_div(length, LONGEST_ROW // _CHUNK_UNIT * _CHUNK_UNIT)
        for count in (fewest, fewest + 1, 2 * fewest, 3 * fewest, 4 * fewest):
            size = round_up(ceil_div(length, count), _CHUNK_UNIT)
            if time := _time(case, p.with_shape(**_sides(p) | {axis: size})):
                parts = ceil_div(length, size)
                tried.append(
                    (time.times(parts).plus(_sum_us(case, parts) if axis == "k" else 0), parts, size)
                )
        if tried:
            # The fewest chunks that the model cannot tell from the best.
            enough_us = min(time.high_us for time, *_ in tried)
            time, parts, size = next(each for each in tried if each[0].us <= enough_us)
            yield Change(
                f"Cut the axis of {length:,} into {parts} chunks of up to {size:,}. "
                "Produce each as a tensor of its own: a slice keeps the long stride, and a copy takes time.",
                snippets.chunks(p, axis, size),
                (Cause.FORMAT_CONVERSION, Cause.LONG_STRIDE),
                time,
                case.other_conversions_us,
                alters_shape=True,
            )


def _sum_us(case: Case, parts: int) -> float:
    """Estimate the additions of the partial results: each is a launch, two reads and a write."""
    p = case.called
    moved_us = 3 * p.batch * p.m * p.n * p.out_bytes / (case.soc.memory_gb_s * 1e3)
    return (parts - 1) * (moved_us + case.estimator.launch_us)


def _weight_layouts(case: Case) -> Iterator[Change]:
    p = case.called
    if p.trans_a or p.batch > 1 or p.format_b != "nd" or case.is_trained:
        return
    cures = (
        Cause.FORMAT_CONVERSION,
        Cause.LONG_STRIDE,
        Cause.UNALIGNED,
        Cause.MEMORY_BOUND,
        Cause.WEIGHT_LAYOUT,
    )
    evidence = f"B is stored {'N×K' if p.trans_b else 'K×N'} as ND, which the model finds slow to load here."
    left_us = case.seen.conversion_us - case.seen.made_nz_us("B")
    if not case.is_layout_guessed and (time := _time(case, replace(p, trans_b=not p.trans_b))):
        text = f"If B is a weight, store it transposed, as {'K×N' if p.trans_b else 'N×K'}."
        how = f"b = b.mT.contiguous()  # once\nc = a @ {'b' if p.trans_b else 'b.mT'}"
        yield Change(text, how, cures, time, case.seen.conversion_us, evidence=evidence)
    how = (
        "torch.npu.config.allow_internal_format = True\n"
        "b = torch_npu.npu_format_cast(b, 29)  # once; in vLLM, set VLLM_ASCEND_ENABLE_NZ=2"
    )
    text = "If B is a weight, store it as NZ."
    if case.seen.made_nz_us("B"):
        yield Change(text, how, cures, None, left_us)
    elif case.soc.arch == ARCH_A2 and (time := _time(case, replace(p, format_b="nz"))):
        yield Change(text, how, cures, time, left_us, evidence=evidence)


def _dropped_conversions(case: Case) -> Iterator[Change]:
    """Offer to drop the copies that come from how the operands were passed, and not from their shape."""
    for op_types, text, how in (
        (
            ("Transpose", "TransposeD", "AsStrided", "Slice", "StridedSlice"),
            "Pass operands that are contiguous, or plain .t() views of contiguous tensors.",
            "b = b.contiguous()  # once for a weight; have the layer before write an input in this order",
        ),
        (
            ("Cast",),
            "Keep both operands in the type in which they are multiplied.",
            "b = b.to(a.dtype)  # once",
        ),
    ):
        copies = case.seen.conversions_us.items()
        times_us = (us for (op_type, operand), us in copies if op_type in op_types and operand != "C")
        if saved_us := sum(times_us) / max(case.seen.calls, 1):
            yield Change(text, how, (Cause.FORMAT_CONVERSION,), None, case.seen.conversion_us - saved_us)


def _fusion(case: Case) -> Iterator[Change]:
    """Give this problem its share of what one wide matmul saves over the run that it is most often in."""
    p = case.entry.problem
    for run, count in case.seen.runs.most_common(1):
        apart = [_time(case, member) for member in run]
        together = _time(case, p.with_shape(p.m, sum(member.n for member in run), p.k))
        if together and all(apart) and case.default:
            widths = [member.n for member in run]
            yield Change(
                f"Fuse the {len(run)} layers with a {p.m}x{p.k} input into one with N = {sum(widths):,}, "
                "if they read the same tensor.",
                snippets.fusion(p, widths),
                (Cause.LAUNCH_BOUND, Cause.IDLE_CORES, Cause.SHARED_INPUT),
                together.times(case.default.time.us / sum(time.us for time in apart if time)),
                case.seen.conversion_us,
                count * run.count(p),
                f"It ran {counted(count, 'time')} in a row of matmuls with one input shape and N of "
                f"{', '.join(map(str, widths))}.",
                alters_shape=True,
            )
