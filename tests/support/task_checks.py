"""Checks a schedule's closed forms against its tasks, listed one by one."""

from collections import defaultdict
from itertools import pairwise, product

import numpy as np

from search_spaces.core_load import core_load
from search_spaces.tasks import tasks


def assert_partition(ranges, length):
    ordered = sorted(ranges, key=lambda part: part.start)
    assert all(ordered)
    assert (ordered[0].start, ordered[-1].stop) == (0, length)
    assert all(before.stop == after.start for before, after in pairwise(ordered))


def assert_covers_once(schedule, listed):
    """Every cell between the tasks' borders gets all of K, once."""
    p = schedule.problem
    rows = sorted({0, p.m, *(end for task in listed for end in (task.m.start, task.m.stop))})
    columns = sorted({0, p.n, *(end for task in listed for end in (task.n.start, task.n.stop))})
    assert (rows[-1], columns[-1]) == (p.m, p.n)
    slices = defaultdict(list)
    for task in listed:
        down = range(rows.index(task.m.start), rows.index(task.m.stop))
        across = range(columns.index(task.n.start), columns.index(task.n.stop))
        for cell in product([task.batch], down, across):
            slices[cell].append(task.k)
    assert set(slices) == set(product(range(p.batch), range(len(rows) - 1), range(len(columns) - 1)))
    for parts in slices.values():
        assert_partition(parts, p.k)


def assert_tasks_agree(schedule):
    """Each row's tasks cover every output element and every K once, and add up to its `core_load`."""
    load = core_load(schedule)
    for index in range(len(schedule)):
        listed = list(tasks(schedule, index))
        assert_covers_once(schedule, listed)
        counts, depths = np.zeros((2, *load.tasks.shape[1:]))
        for task in listed:
            assert task.core < schedule.cores[index]
            last_row = task.m.start // schedule.task_m[index] == schedule.tiles_m[index] - 1
            last_column = task.n.start // schedule.task_n[index] == schedule.tiles_n[index] - 1
            cell = task.core, last_row + 2 * last_column
            counts[cell] += 1
            depths[cell] += len(task.k)
        assert np.allclose(load.tasks[index], counts)
        assert np.allclose(load.depth[index], depths)
