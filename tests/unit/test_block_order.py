"""The order of tiles, and the load that it puts on each core."""

import csv

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from search_spaces import Problem, Schedule, Table
from search_spaces.block_order import strip_tile
from search_spaces.core_load import core_load
from search_spaces.schedule import Order, Split
from search_spaces.table import ceil_div
from search_spaces.tasks import tasks
from tests.support.task_checks import assert_tasks_agree


def test_strips_are_catlass_swizzle(shared):
    rows = list(csv.DictReader((shared / "vectors" / "catlass_block_order.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        expected = row.pop("order").split()
        tiles = [strip_tile(task, *map(int, row.values())) for task in range(len(expected))]
        assert [f"{m}:{n}" for m, n in tiles] == expected


@st.composite
def candidates(draw, p):
    """A batch is never split, and a stream needs strips."""
    split = draw(st.sampled_from(Split if p.batch == 1 else [Split.SLICES, Split.TAIL]))
    cores, unit = draw(st.integers(1, 24)), draw(st.sampled_from([16, 48, 256]))
    last_wave = split in (Split.STREAM, Split.TAIL)
    most = 1 if p.batch > 1 or last_wave else ceil_div(p.k, unit)
    return {
        "cores": cores,
        **{name: draw(st.sampled_from([16, 32, 48, 128])) for name in ("task_m", "task_n")},
        **{name: draw(st.integers(1, 9)) for name in ("window_m", "window_n")},
        "order": draw(st.sampled_from([Order.STRIPS_M, Order.STRIPS_N, Order.ASWT] if last_wave else Order)),
        "split": split,
        "split_k": draw(st.integers(1, min(most, cores if split is Split.PER_CORE else 30))),
        "l1_ka": unit,
        "l0_k": 16,
    }


@settings(max_examples=150)
@given(st.data())
def test_the_closed_form_agrees_with_the_tasks_for_every_order_and_split(data):
    sides = data.draw(st.tuples(st.integers(1, 250), st.integers(1, 250), st.integers(1, 600)))
    p = Problem(*sides, batch=data.draw(st.sampled_from([1, 1, 1, 2, 7])))
    rows = Table.of(data.draw(st.lists(candidates(p), min_size=1, max_size=3)))
    assert_tasks_agree(Schedule.of(p, **rows.columns))


def test_a_hundred_billion_tiles_are_counted_and_never_listed():
    p = Problem(16_000_000, 1_600_000, 64)
    orders = [int(order) for order in Order]
    s = Schedule.of(
        p, cores=24, task_m=16, task_n=16, l1_ka=64, l0_k=64, order=orders, window_m=3, window_n=5
    )
    load = core_load(s)
    assert np.allclose(load.tasks.sum(axis=(1, 2)), 10**11, rtol=1e-12)
    assert np.allclose(load.tasks.sum(axis=1)[:, 1:], [10**5 - 1, 10**6 - 1, 1])
    assert load.tasks.min() >= 0
    assert [next(tasks(s, index)).m for index in range(len(s))] == [range(16)] * len(s)
