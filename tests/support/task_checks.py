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
    p = schedule.problem
    slices = defaultdict(list)
    for task in listed:
        slices[task.batch, task.m, task.n].append(task.k)
    rows, columns = {task.m for task in listed}, {task.n for task in listed}
    assert_partition(rows, p.m)
    assert_partition(columns, p.n)
    assert set(slices) == set(product(range(p.batch), rows, columns))
    for parts in slices.values():
        assert_partition(parts, p.k)


def assert_tasks_agree(schedule):
    """Each row's tasks cover every output element and every K once, and add up to its `core_load`."""
    p, load = schedule.problem, core_load(schedule)
    for index in range(len(schedule)):
        listed = list(tasks(schedule, index))
        assert_covers_once(schedule, listed)
        counts, depths = np.zeros((2, *load.tasks.shape[1:]))
        for task in listed:
            assert task.core < schedule.cores[index]
            cell = task.core, (task.m.stop == p.m) + 2 * (task.n.stop == p.n)
            counts[cell] += 1
            depths[cell] += len(task.k)
        assert np.allclose(load.tasks[index], counts)
        assert np.allclose(load.depth[index], depths)
