"""Legality and predicted times for the rows of a measurement CSV."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from search_spaces import Table, Target, Tiling
from tuner.cost_model.calibrated import Models
from tuner.formats.measurement_csv import row_target
from tuner.formats.sheets import Row


@dataclass(frozen=True)
class RowCheck:
    violations: str
    """The names of the broken rules joined by `+`, or why the kernel refuses the problem."""
    predicted_us: float | None = None
    low_us: float | None = None
    high_us: float | None = None
    """The 80% interval of the predicted time."""


def check_rows(rows: Iterable[Row], models: Models) -> list[RowCheck]:
    """Check and predict each row. One with no knobs stands for what runs without tuning."""
    checks: list[RowCheck] = []
    legal: defaultdict[tuple[Target, int], dict[int, Tiling]] = defaultdict(dict)
    estimated: set[int] = set()
    for place, row in enumerate(rows):
        with row.blamed():
            target = row_target(row)
            if refusal := target.kernel.unsupported(target.problem, target.soc):
                checks.append(RowCheck(f"PROBLEM: {refusal}"))
            elif target.stock() is None and not any(row.get(knob) for knob in target.kernel.knob_names):
                checks.append(RowCheck(""))  # CANN's own tiling, which is legal whatever it is.
                own = target.kernel.estimated_stock(target.problem, target.soc)
                if own.tiling and target.has_model:
                    legal[target, target.problem.active_groups][place] = own.tiling
                if own.uncertain:
                    estimated.add(place)
            else:
                tiling = target.kernel.parse_tiling(target.problem, target.soc, row)
                checks.append(RowCheck("+".join(target.violations(tiling))))
                if not checks[-1].violations and target.has_model:
                    legal[target, target.problem.active_groups][place] = tiling
    for (target, _), tilings in legal.items():
        model = models.for_soc(target.soc)
        times = model.predict(target, Table.of(list(tilings.values())))
        for place, time_us in zip(tilings, times.tolist(), strict=True):
            low_us, high_us = model.interval(target, time_us, estimated=place in estimated)
            checks[place] = RowCheck("", round(time_us, 3), round(low_us, 3), round(high_us, 3))
    return checks
