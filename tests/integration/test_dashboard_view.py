"""The in-memory table against a plain reading of the same database."""

import random
from dataclasses import replace

import pytest

from api.dashboard.answer_table import LiveAnswerTable
from api.dashboard.view import Selection, View
from db import answers, usage
from search_spaces import FieldError
from tests.support.dashboard import SOC, answer, store
from tests.support.scripted_device import store_usage


def keys(follower, **query):
    view = View.parse(query)
    selection = Selection(follower.current(), view)
    return selection.keys(selection.ordered(view.sort, 0, len(selection)))


def random_answers(rng, count):
    kernels = ["catlass.basic", "catlass.optimized", "catlass.splitk", "cann.matmul"]
    for _ in range(count):
        source = rng.choice(["model", "model", "neighbour", "measured"])
        made = answer(f"{rng.randint(1, 40)}x64x64", rng.randint(1, 4), source, rng.choice(kernels))
        yield replace(made, stale=source == "measured" and rng.random() < 0.5)


@pytest.mark.parametrize("kernel", ["", "catlass", "catlass.splitk"])
def test_each_problem_shows_its_best_answer_through_many_writes(db, kernel):
    rng, follower = random.Random(1), LiveAnswerTable(db)
    for _ in range(8):
        store(db, *random_answers(rng, 30))
        best = {}
        with db.read() as connection:
            for each in sorted(answers.of_soc(connection, SOC), key=lambda each: each.rank):
                if each.target.kernel.name.startswith(kernel):
                    best.setdefault(each.target.problem.key, each.target.kernel.name)
        assert sorted(key[1:3] for key in keys(follower, kernel=kernel)) == sorted(best.items())


@pytest.mark.parametrize("sort", ["time", "-time", "calls", "-shape", "source"])
def test_pages_are_slices_of_one_order_even_among_ties(db, sort):
    store(db, *random_answers(random.Random(2), 200))
    selection = Selection(LiveAnswerTable(db).current(), View())
    column = selection[{"time": "time_us", "shape": "m", "source": "tier"}.get(sort.strip("-"), "calls")]
    expected = sorted(range(len(selection)), key=column.__getitem__, reverse=sort.startswith("-"))
    assert [row for start in range(0, 49, 7) for row in selection.ordered(sort, start, start + 7)] == expected


def test_a_change_of_calls_alone_is_followed(any_db):
    first, second = answer("1x64x64", 10), answer("2x64x64", 20, bias=True)
    store(any_db, first, second, calls=1)
    follower = LiveAnswerTable(any_db)
    assert [key[1] for key in keys(follower)] == ["2x64x64,bias=1", "1x64x64"]
    with any_db.write() as connection:
        store_usage(connection, SOC, first.target.problem, usage.Usage(calls=3))
    assert [key[1] for key in keys(follower)] == ["1x64x64", "2x64x64,bias=1"]
    assert follower.current() is follower.current()


def test_measured_and_predicted_are_totalled_apart(db):
    store(db, answer("1x64x64", 10, "measured", stock_us=30), answer("2x64x64", 5, "measured"), calls=2)
    store(db, answer("3x64x64", 100, stock_us=150), calls=4)
    totals = Selection(LiveAnswerTable(db).current(), View()).totals()
    assert {kind: tuple(vars(total).values()) for kind, total in totals.items()} == {
        "measured": (2, 4, 30, 1, 3),
        "predicted": (1, 4, 400, 1, 1.5),
    }


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"shape": "4096"}, [1, 4096]),
        ({"shape": "1-16 x * x 128"}, [1, 16]),
        ({"shape": "16X64"}, [16]),
        ({"dtype": "bfloat16"}, [16]),
        ({"source": "measured"}, [4096]),
        ({"source": "predicted", "soc": "910b3"}, [1]),
        ({"soc": "910b3/8"}, [16]),
        ({"l2": "warm"}, []),
    ],
)
def test_filters(db, query, expected):
    limited = answer("16x64x128", 1, soc=SOC.limited(8), dtype="bf16")
    store(db, answer("1x4096x128", 1), limited, answer("4096x64x64", 1, "measured"))
    assert [
        int(key[1].partition("x")[0]) for key in keys(LiveAnswerTable(db), sort="shape", **query)
    ] == expected


@pytest.mark.parametrize("field", ["soc", "kernel", "dtype", "shape", "source", "l2", "sort"])
def test_a_bad_filter_names_its_field(db, field):
    with pytest.raises(FieldError, match=f"^{field}:"):
        keys(LiveAnswerTable(db), **{field: "nonsense"})
