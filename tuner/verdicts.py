"""Legality and predicted times for the rows of a measurement CSV."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from search_spaces import Table, Target, Tiling
from tuner.measurement_csv import row_target
from tuner.predictions import Models
from tuner.sheets import Row


@dataclass(frozen=True)
class Verdict:
    violations: str
    """The names of the broken rules joined by `+`, or why the kernel refuses the problem."""
    predicted_us: float | None = None


def judge_rows(rows: Iterable[Row], models: Models) -> list[Verdict]:
    verdicts: list[Verdict] = []
    legal: defaultdict[tuple[Target, int], dict[int, Tiling]] = defaultdict(dict)
    for place, row in enumerate(rows):
        with row.blamed():
            target = row_target(row)
            if refusal := target.kernel.refusal(target.problem, target.soc):
                verdicts.append(Verdict(f"PROBLEM: {refusal}"))
            elif target.stock() is None and not any(row.get(knob) for knob in target.kernel.knob_names):
                verdicts.append(Verdict(""))  # CANN's own tiling: legal, and closed to the model.
            else:
                tiling = target.kernel.parse_tiling(target.problem, target.soc, row)
                verdicts.append(Verdict("+".join(target.violations(tiling))))
                if not verdicts[-1].violations:
                    legal[target, target.problem.active_groups][place] = tiling
    for (target, _), tilings in legal.items():
        times = models.for_soc(target.soc).predict(target, Table.of(list(tilings.values())))
        for place, time_us in zip(tilings, times.tolist(), strict=True):
            verdicts[place] = replace(verdicts[place], predicted_us=round(time_us, 3))
    return verdicts
