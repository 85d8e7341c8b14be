"""The combinations of knobs' values that meet the rules: all of them, or a sample of a huge space."""

from collections.abc import Mapping, Sequence

import numpy as np

from search_spaces.kernels.user.expressions import Expression
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Table

MOST_LISTED = 20_000
SAMPLE_ROWS = 4096
_MOST_DRAWN = 200_000


def grid(values: Mapping[str, Sequence[int]], rules: Sequence[Expression], p: Problem, soc: Soc) -> Table:
    """List or sample the space. The same arguments give the same rows.

    Knobs are added one at a time, and a rule is applied as soon as it has its knobs. So a sample is
    full of legal rows even where the rules pass only one combination in a billion.
    """
    table = Table({})
    for name in _most_constrained_first(values, rules):
        table = crossed(table, Table({name: values[name]}), _MOST_DRAWN)
        for rule in rules:
            if name in rule.knobs and rule.knobs <= table.columns.keys():
                table = table.take(rule.value(p, soc, table.columns) != 0)
    table = Table({name: table.columns[name] for name in values})
    return sampled(table) if len(table) > MOST_LISTED else table


def crossed(left: Table, right: Table, most: int) -> Table:
    """Give each row of one table with each of the other, or about `most` of those pairs."""
    pairs = len(left) * len(right)
    chosen = np.arange(pairs) if pairs <= most else np.random.default_rng(pairs).choice(pairs, most, False)
    rows, others = np.divmod(chosen, max(len(right), 1))
    return left.take(rows).set(**right.take(others).columns)


def sampled(table: Table, rows: int = SAMPLE_ROWS) -> Table:
    return table.take(np.sort(np.random.default_rng(0).permutation(len(table))[:rows]))


def _most_constrained_first(values: Mapping[str, Sequence[int]], rules: Sequence[Expression]) -> list[str]:
    """Put the knobs of one rule next to each other, so that it filters before the table has to be sampled."""
    by_size = sorted(rules, key=lambda rule: len(rule.knobs))
    return list(
        dict.fromkeys([*(name for rule in by_size for name in values if name in rule.knobs), *values])
    )
