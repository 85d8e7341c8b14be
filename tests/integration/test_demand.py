import asyncio
from dataclasses import replace

import pytest

from api.lookup.demand import MAX_PENDING, DemandCounter
from api.lookup.question import Question
from db import DatabaseError, demand
from db.demand import Demand
from search_spaces import Problem, get_soc
from tests.support.lookup_vectors import ANSWERS, SOC, store


def add(db, batch, **options):
    with db.write() as connection:
        demand.add(connection, batch, **options)


def listed(db, soc=None):
    with db.read() as connection:
        return demand.most_at_stake(connection, soc, demand.MAX_ROWS)


def wanted(m, calls=1, time_us=1.0, soc=SOC):
    return Demand(soc, "catlass", Problem(m, 8, 8), "cold", calls, time_us)


def question(m):
    return Question.parse({"soc": SOC.name, "kernel": "catlass.basic", "m": m, "n": 8, "k": 8})


def test_calls_add_up_and_the_most_at_stake_comes_first(any_db):
    other = wanted(3, soc=get_soc("910b1", 4))
    add(any_db, [wanted(1, 10, 1.0), wanted(2, 1, 15.0), other])
    add(any_db, [wanted(1, 10, 1.0)])
    assert listed(any_db, SOC) == [wanted(1, 20, 1.0), wanted(2, 1, 15.0)]
    assert listed(any_db)[-1] == other


def test_the_least_at_stake_is_forgotten_past_the_bound(any_db):
    add(any_db, [wanted(m, calls=m) for m in range(1, 9)], max_rows=3)
    assert [item.problem.m for item in listed(any_db)] == [8, 7, 6]


def test_a_current_measurement_of_the_kernel_or_in_the_family_ends_demand(any_db):
    problem = ANSWERS["square-basic"].target.problem
    asked = [
        replace(wanted(1), problem=problem, kernel=f"catlass{k}")
        for k in ("", ".basic", ".splitk", ".streamk")
    ]
    add(any_db, [*asked, replace(asked[0], l2="warm")])
    store(any_db)
    left = {(item.kernel, item.l2) for item in listed(any_db)}
    assert left == {("catlass.splitk", "cold"), ("catlass.streamk", "cold"), ("catlass", "warm")}


def test_a_full_tally_goes_on_counting_what_it_holds(db):
    builder = DemandCounter(db)
    for m in [*range(1, MAX_PENDING + 50), 1]:
        builder.count(question(m), None)
    asyncio.run(builder.flush())
    calls = {item.problem.m: item.calls for item in listed(db)}
    assert (len(calls), calls[1]) == (MAX_PENDING, 2)


def test_counts_outlast_a_write_that_fails(db):
    def rename(old, new):
        with db.write() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    builder = DemandCounter(db)
    builder.count(question(1), None, calls=7)
    rename("demand", "away")
    with pytest.raises(DatabaseError):
        asyncio.run(builder.flush())
    rename("away", "demand")
    asyncio.run(builder.flush())
    assert [item.calls for item in listed(db)] == [7]


def test_the_work_of_a_write_does_not_grow_with_the_measured_answers(db):
    def steps():
        """Of SQLite's virtual machine, in hundreds."""
        counted = []
        with db.write() as connection:
            sqlite = connection.connection.driver_connection
            sqlite.set_progress_handler(lambda: counted.append(1), 100)
            demand.add(connection, [wanted(m) for m in range(1, 101)])
            sqlite.set_progress_handler(None, 0)
        return len(counted)

    few, one = steps(), ANSWERS["one"]
    store(db, [replace(one, target=replace(one.target, problem=Problem(m, 1, 1))) for m in range(1, 1001)])
    assert steps() < 2 * few
