"""A model's configuration under other tensor-parallel sizes and quantisation schemes."""

from collections.abc import Callable
from dataclasses import replace

from search_spaces import InputError
from tuner.report.estimates import Estimator
from tuner.report.results import Choice, Estimate
from tuner.workloads import QUANT_SCHEMES, Workload, WorkloadOptions

_TP_SIZES = (1, 2, 4, 8, 16)
_MOST_STEPS = 4


def compare_choices(
    read: Callable[[WorkloadOptions], Workload], options: WorkloadOptions, estimator: Estimator
) -> tuple[Choice, ...]:
    """Vary one option at a time, the current choice first. A list of problems has no choices."""
    if read(replace(options, tokens=(1,))).entries == read(replace(options, tokens=(2,))).entries:
        return ()
    counts = sorted(set(options.tokens))
    counts = sorted({counts[place * (len(counts) - 1) // (_MOST_STEPS - 1)] for place in range(_MOST_STEPS)})
    quant = str(options.fields.get("quant") or "")
    current = options.tp, quant
    pairs = [current, *((options.tp, scheme) for scheme in QUANT_SCHEMES), *((tp, quant) for tp in _TP_SIZES)]
    choices: list[Choice] = []
    seen = []
    for tp, scheme in dict.fromkeys(pairs):
        varied = replace(options, tp=tp, fields={**options.fields, "quant": scheme or None})
        try:
            steps = {tokens: read(replace(varied, tokens=(tokens,))) for tokens in counts}
        except InputError:  # The heads cannot be shared out over that many ranks.
            continue
        problems = [entry.problem for step in steps.values() for entry in step.entries]
        if problems not in seen:
            seen.append(problems)
            times = {tokens: _step_time(step, estimator) for tokens, step in steps.items()}
            choices.append(Choice(tp, scheme, (tp, scheme) == current, times))
        elif not quant and problems == seen[0] and not choices[0].quant:
            # Without --quant, the scheme is the one that the configuration names.
            choices[0] = replace(choices[0], quant=scheme)
    return tuple(replace(choice, quant=choice.quant or choices[0].quant or "none") for choice in choices)


def _step_time(step: Workload, estimator: Estimator) -> Estimate | None:
    times = []
    for entry in step.entries:
        if not (default := estimator.default(entry.problem)):
            return None
        times.append(default.time.times(entry.usage.calls))
    return Estimate.total(times)
