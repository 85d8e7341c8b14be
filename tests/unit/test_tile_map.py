import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from api.dashboard.tile_map import MOST_COLUMNS, MOST_ROWS, tile_map
from search_spaces import Problem, Schedule
from search_spaces.schedule import Order, Split
from search_spaces.tasks import tasks


def schedule(m, n, **columns):
    plain = {"cores": 20, "task_m": 16, "task_n": 32, "l1_ka": 16, "l0_k": 16}
    return Schedule.of(Problem(m, n, 4096), **plain | columns)


@pytest.mark.parametrize("order", Order)
@given(st.integers(1, 700), st.integers(1, 2400), st.integers(1, 24), st.integers(1, 9), st.integers(1, 9))
def test_tiles_have_the_cores_and_the_order_of_the_tasks(order, m, n, cores, window_m, window_n):
    s = schedule(m, n, cores=cores, order=order, window_m=window_m, window_n=window_n)
    expected = [(place, t.m.start // 16, t.n.start // 32, t.core) for place, t in enumerate(tasks(s))]
    in_corner = [each for each in expected if each[1] < MOST_ROWS and each[2] < MOST_COLUMNS]
    assert [(t.place, t.row, t.column, t.core) for t in tile_map(s).tiles] == in_corner


def test_the_tiles_that_a_stream_split_cuts_have_no_one_core():
    s = schedule(16 * 5, 32 * 5, split=Split.STREAM)
    cut = {(t.m.start // 16, t.n.start // 32) for t in tasks(s) if len(t.k) < 4096}
    assert len(cut) == 5
    assert {(t.row, t.column) for t in tile_map(s).tiles if t.core is None} == cut


def test_an_edge_tile_is_drawn_short():
    first, last = tile_map(schedule(16, 48)).tiles
    assert np.isclose(last.width, first.width / 2)


def test_only_a_corner_of_very_many_tiles_is_drawn():
    drawn = tile_map(schedule(2**24, 2**24, window_m=4))
    assert len(drawn.tiles) == MOST_ROWS * MOST_COLUMNS
    # Strips run there and back, so the route leaves the corner once for each pair of them.
    assert drawn.route.count("M") == 1 + MOST_ROWS // 8
