"""A report in sentences and short phrases, the same in the terminal and on the page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from search_spaces.wording import counted, problem_text, time_text
from tuner.report.results import Cause, Choice, Comparison, Diagnosis, Estimate, Measured, Pairing, Report

_TOP_CHANGES = 3
_MOST_JOINED = 4
_WORTH_SAYING = 0.02
"""Of the matmul time."""
_NOISE = 0.05
"""Two runs of one program often differ by this share."""
CAUSE_TITLES = {cause: cause.replace("_", " ") for cause in Cause} | {Cause.AT_LIMIT: "near the limit"}


@dataclass(frozen=True)
class TopChange:
    """One edit, with all the problems that it helps."""

    text: str
    how: str
    saving: Estimate
    diagnoses: tuple[Diagnosis, ...]

    @property
    def subject(self) -> str:
        return _subject(self.diagnoses)


def top_changes(report: Report) -> list[TopChange]:
    """Give the changes worth most. Remedies that say the same are one, and no problem counts twice."""
    helped: defaultdict[str, list[Diagnosis]] = defaultdict(list)
    for each in report.weighed:
        if each.advice:
            helped[each.advice.text].append(each)
    changes = [
        TopChange(text, _joint_how(group), Estimate.total(d.saving for d in group if d.saving), tuple(group))
        for text, group in helped.items()
    ]
    return sorted(changes, key=lambda change: -change.saving.us)[:_TOP_CHANGES]


def _joint_how(group: list[Diagnosis]) -> str:
    """Give the lines of each problem, and those that all of them end with only once."""
    shapes = {each.advice.how: each.problem.shape for each in reversed(group) if each.advice}
    hows = [how.splitlines() for how in reversed(shapes)][:_MOST_JOINED]
    if len(hows) == 1:
        return "\n".join(hows[0])
    ending = hows[0][1:]
    while any(how[-len(ending) :] != ending for how in hows) and ending:
        ending = ending[1:]
    lines = []
    for how, shape in zip(hows, reversed(shapes.values()), strict=False):
        own = how[: len(how) - len(ending)]
        lines += own if not own or shape in own[0] else [f"# {shape}", *own]
    more = [f"# and likewise for {len(shapes) - len(hows):,} more"] if len(shapes) > len(hows) else []
    return "\n".join([*lines, *more, *ending])


def headline(report: Report) -> list[str]:
    """Say how much of the time is matmul, and how much of that is within reach. A comparison comes first."""
    compared = _comparison_sentences(report.comparison, report) if report.comparison else []
    return [
        *compared,
        _share_sentence(report),
        _reach_sentence(report),
        *_doubt_sentences(report),
        *_choice_sentences(report.choices),
    ]


def _share_sentence(report: Report) -> str:
    steps = report.choices[0].step if report.choices else {}
    if times := [f"{rounded_text(t.us)} us with {counted(n, 'token')}" for n, t in steps.items() if t]:
        return f"One rank's matmuls in a step are predicted to take {', '.join(times)}."
    if report.profiled_us is None:
        verb = "are predicted to take" if all(each.default for each in report.diagnoses) else "take at least"
        return f"These matmuls {verb} {rounded_text(report.matmul_us)} us."
    converting_us = sum(each.calls * each.conversion_us for each in report.diagnoses)
    part = (
        f" That includes {time_text(converting_us)} us of conversions that they launched."
        if converting_us
        else ""
    )
    return (
        f"Matmuls take {_percent(report.matmul_us / report.profiled_us)} of the profiled time: "
        f"{time_text(report.matmul_us)} of {time_text(report.profiled_us)} us.{part}"
    )


def _reach_sentence(report: Report) -> str:
    reach = report.within_reach
    if reach.us:
        of_all = f" and {_percent(reach.us / report.profiled_us)} of the whole" if report.profiled_us else ""
        return (
            f"A predicted {range_text(reach)} is within reach, which is "
            f"{_percent(reach.us / report.matmul_us)} of the matmul time{of_all}."
        )
    fine = {Cause.AT_LIMIT, Cause.MEMORY_BOUND, Cause.LAUNCH_BOUND}
    fine_us = sum(d.calls * d.present_us for d in report.weighed if d.causes <= fine)
    if not fine_us:
        return "No change is predicted to gain more than the model's error."
    return (
        f"No change is predicted to gain more than the model's error. Of the matmul time, "
        f"{min(fine_us / report.matmul_us, 1):.0%} is near a limit already: cube, memory or launch."
    )


def _doubt_sentences(report: Report) -> list[str]:
    """Say what the predicted savings leave out, so that "nothing to gain" is not read as "all is well"."""
    sentences = []
    unpriced = [each for each in report.weighed if each.needs_measuring]
    if (stake_us := sum(each.at_stake_us for each in unpriced)) > _WORTH_SAYING * report.matmul_us:
        sentences.append(
            f"About {rounded_text(stake_us)} us{' more' if report.within_reach.us else ''} is at stake in "
            f"{_subject(unpriced)}, slower than the model predicts. Only a measurement can show what helps."
        )
    unknown_us = sum(item.total_us or 0 for item in report.skipped) + sum(
        each.calls * each.present_us for each in report.weighed if Cause.NOT_MODELLED in each.causes
    )
    if unknown_us > _WORTH_SAYING * report.matmul_us:
        share = _percent(min(unknown_us / report.matmul_us, 1))
        sentences.append(f"The model cannot judge {share} of the matmul time; the details say why.")
    return sentences


def _subject(diagnoses: Sequence[Diagnosis]) -> str:
    others = f" and {counted(len(diagnoses) - 1, 'other')}" if diagnoses[1:] else ""
    return problem_text(diagnoses[0].problem) + others


def _choice_sentences(choices: tuple[Choice, ...]) -> list[str]:
    """Name the scheme that gains most, at the token count where it does, if the gain is beyond doubt."""
    gains = [
        (now.us / time.us, choice.quant, tokens)
        for choice in choices
        for tokens, time in choice.step.items()
        if choice.tp == choices[0].tp and time and (now := choices[0].step[tokens]) and time.high_us < now.us
    ]
    return [
        f"With --quant {quant}, the matmuls of a step of {counted(tokens, 'token')} are predicted to run "
        f"{gain:.1f} times as fast."
        for gain, quant, tokens in sorted(gains)[-1:]
    ]


def _percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"


def range_text(time: Estimate, unit: str = " us") -> str:
    """Such as `9,200 us (7,100 to 10,800)`. A prediction does not deserve more than three digits."""
    low, high = rounded_text(time.low_us), rounded_text(time.high_us)
    return f"{rounded_text(time.us)}{unit}" + (f" ({low} to {high})" if low != high else "")


def rounded_text(time_us: float) -> str:
    return f"{time_us:.1f}" if time_us < 99.95 else f"{float(f'{time_us:.3g}'):,.0f}"


def saving_text(saving: Estimate | None) -> str:
    if saving is None:
        return "The model cannot say what this saves, so measure it."
    return f"Predicted to save {range_text(saving)}."


def choice_text(choice: Choice, current: Choice, tokens: int) -> str:
    """Give a step's time under one choice, and its relative speed."""
    time, now = choice.step[tokens], current.step[tokens]
    if time is None:
        return "no model"
    return range_text(time) + (f", {now.us / time.us:.2f}x" if now and not choice.is_current else "")


def _comparison_sentences(comparison: Comparison, report: Report) -> list[str]:
    before_us = sum(pairing.earlier_us for pairing in comparison.pairings)
    after_us = sum(pairing.later_us for pairing in comparison.pairings)
    sentences = [
        f"Against {comparison.earlier_name}, by measured medians: "
        f"matmuls went {_move_text(before_us, after_us)}, "
        f"and all operators {_move_text(comparison.earlier_profiled_us, report.profiled_us or 0)}."
    ]
    if comparison.scale != 1:
        sentences.append(
            f"This profile seems to hold {comparison.scale:.3g} times as many steps, so the earlier "
            "calls and times were scaled by that."
        )
    return sentences


def _move_text(before_us: float, after_us: float) -> str:
    return f"from {time_text(before_us)} to {time_text(after_us)} us ({after_us / before_us - 1:+.1%})"


def verdict(pairing: Pairing) -> str:
    """Say `faster`, `slower` or `unchanged`, or else `new` or `gone`."""
    if not pairing.earlier or not pairing.later:
        return pairing.relation
    if abs(pairing.change_us) <= _NOISE * pairing.earlier_us:
        return "unchanged"
    return "faster" if pairing.change_us < 0 else "slower"


def side_text(side: tuple[Measured, ...]) -> str:
    return " + ".join(f"{round(each.calls, 1):,g} × {problem_text(each.problem)}" for each in side)


def all_notes(report: Report) -> list[str]:
    """Give the notes, the matmuls that could not be read, and what was assumed for which problems."""
    notes = list(report.notes)
    for item in report.skipped:
        time = f", {time_text(item.total_us)} us" if item.total_us else ""
        notes.append(f"Not studied: {item.name} ({counted(item.calls, 'call')}{time}): {item.reason}.")
    assumed: defaultdict[str, list[str]] = defaultdict(list)
    for each in report.diagnoses:
        for text in each.entry.assumed:
            assumed[text].append(each.problem.shape)
    for text, shapes in list(assumed.items())[:20]:
        notes.append(
            f"For {', '.join(shapes) if len(shapes) <= 2 else counted(len(shapes), 'problem')}: {text}."
        )
    if report.choices:
        notes.append(
            "The choices compare one rank's matmuls only. They leave out communication, the quantising of "
            "activations, and any loss of accuracy."
        )
    return notes
