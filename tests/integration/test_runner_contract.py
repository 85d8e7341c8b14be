"""What holds for every runner, seen through the one loop."""

from dataclasses import replace
from itertools import count

import pytest

from db import Database, Status
from search_spaces import Table
from tests.support.scripted_device import (
    BASIC,
    CANN,
    MODEL,
    ScriptedDevice,
    near_the_model,
    result,
    stored_answer,
    stored_rows,
)
from tuner.answers.evidence import key_of
from tuner.cost_model import shortlist
from tuner.formats.measurement_csv import measurements_text, read_measurements
from tuner.runners.model import ModelRunner
from tuner.runners.replay import ReplayRunner
from tuner.search import Budget, tune_problem

BUDGET = Budget(trials=7, seed=3)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    rows = []
    for target in (BASIC, CANN):
        tilings = [*shortlist(MODEL, target)[0].take(slice(0, 200, 5)), target.stock()]
        distinct = {key_of(tiling): tiling for tiling in tilings}.values()
        rows += [result(target, tiling, near_the_model(target, tiling), origin="lab") for tiling in distinct]
    rows.append(result(BASIC, BASIC.stock() | {"l1_k": 4096}, 8.5))
    path = tmp_path_factory.mktemp("replay") / "recording.csv"
    path.write_text(measurements_text(rows)[0])
    return path


@pytest.fixture(params=["replay", "device"])
def runner(request, recording):
    with ReplayRunner(recording) if request.param == "replay" else ScriptedDevice() as opened:
        yield opened


@pytest.fixture(params=[BASIC, CANN], ids=lambda target: target.kernel.name)
def target(request):
    return request.param


def study(db):
    return [(row.tiling, row.time_us) for row in stored_rows(db)]


def test_the_answer_is_a_legal_measured_winner_within_the_budget(db, runner, target):
    outcome = tune_problem(db, MODEL, runner, [target], BUDGET)
    rows, answer = stored_rows(db), outcome.answer
    assert outcome.trials == len(rows) == BUDGET.trials
    assert not any(target.violations(row.tiling) for row in rows if row.tiling)
    assert answer == stored_answer(db, target)
    assert answer.source == "measured"
    assert answer.time_us == min(row.time_us for row in rows)
    assert (target.stock(), answer.stock_us) in study(db)


def test_the_same_seed_gives_the_same_study(db, tmp_path, runner, target):
    tune_problem(db, MODEL, runner, [target], BUDGET)
    with Database(tmp_path / "other.db") as other:
        tune_problem(other, MODEL, runner, [target], BUDGET)
        assert study(other) == study(db)


def test_a_new_run_explores_only_unmeasured_tilings(db, runner, target):
    for _ in range(2):
        tune_problem(db, MODEL, runner, [target], Budget(4))
    assert len({key_of(row.tiling) for row in stored_rows(db)}) == 8


def test_a_resumed_run_is_the_uninterrupted_one(any_db, tmp_path, runner):
    first = tune_problem(
        any_db, MODEL, runner, [BASIC], BUDGET, run_id="r", should_stop=lambda: len(study(any_db)) == 3
    )
    assert (first.trials, first.answer.source) == (3, "measured")
    for _ in range(2):
        assert tune_problem(any_db, MODEL, runner, [BASIC], BUDGET, run_id="r").trials == BUDGET.trials
    with Database(tmp_path / "other.db") as other:
        tune_problem(other, MODEL, runner, [BASIC], BUDGET)
        assert study(other) == study(any_db)


def test_a_doubled_step_stores_nothing_twice(any_db, runner, monkeypatch):
    measure, calls = runner.measure, count()

    def paused(*args):
        """Its twin runs the whole search while the second batch is on the device."""
        if next(calls) == 1:
            tune_problem(any_db, MODEL, runner, [BASIC], BUDGET, run_id="r")
        return measure(*args)

    monkeypatch.setattr(runner, "measure", paused)
    outcome = tune_problem(any_db, MODEL, runner, [BASIC], BUDGET, run_id="r")
    assert outcome.trials == len(stored_rows(any_db)) == BUDGET.trials


def test_ctrl_c_keeps_and_settles_what_was_measured(db, runner):
    def interrupt():
        if len(stored_rows(db)) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune_problem(db, MODEL, runner, [BASIC], BUDGET, should_stop=interrupt)
    assert stored_answer(db, BASIC).time_us == min(time_us for _, time_us in study(db))


def test_a_core_limit_holds(db, runner):
    limited = replace(BASIC, soc=BASIC.soc.limited(18))
    answer = tune_problem(db, MODEL, runner, [limited], BUDGET).answer
    assert all(tiling["cores"] <= 18 for tiling in [answer.tiling, *(row.tiling for row in stored_rows(db))])


def test_the_model_stores_no_measurement_and_displaces_none(db, runner, target):
    predicted = tune_problem(db, MODEL, ModelRunner(), [target], BUDGET)
    assert (predicted.answer.source, predicted.trials) == ("model", 0)
    assert set(predicted.notes) <= {predicted.answer.note}
    assert stored_rows(db) == []
    measured = tune_problem(db, MODEL, runner, [target], Budget(2)).answer
    assert tune_problem(db, MODEL, ModelRunner(), [target], BUDGET).answer == measured


def test_replay_stores_rows_as_import_does(db, recording):
    tune_problem(db, MODEL, ReplayRunner(recording), [BASIC], BUDGET, run_id="r")
    imported = {row.fingerprint: replace(row, created_at=0) for row in read_measurements(recording)}
    assert [imported[row.fingerprint] for row in stored_rows(db)] == [
        replace(row, created_at=0) for row in stored_rows(db)
    ]


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        (replace(BASIC, l2="warm"), "only with --l2 cold"),
        (
            replace(BASIC, soc=replace(BASIC.soc, name="Ascend910B4")),
            "no rows for this problem on Ascend910B4",
        ),
        (replace(BASIC, soc=BASIC.soc.limited(1)), "no legal tiling"),
    ],
)
def test_what_replay_lacks_is_left_to_the_model_with_a_note(db, recording, target, reason):
    outcome = tune_problem(db, MODEL, ReplayRunner(recording), [target], BUDGET)
    assert (outcome.answer.source, outcome.trials) == ("model", 0)
    assert reason in outcome.notes[0]


def test_replay_of_a_short_file_with_repeats_a_failure_and_no_policy(db, tmp_path):
    a, b, c = Table(BASIC.stock()).cross(swizzle_offset=[1, 2, 4])
    rows = [(a, 10), (a, Status.WRONG_RESULT), (b, 20), (b, 50), (b, 50), (c, 30)]
    path = tmp_path / "short.csv"
    path.write_text(measurements_text(result(BASIC, *row, l2=None) for row in rows)[0])
    outcome = tune_problem(db, MODEL, ReplayRunner(path), [BASIC], Budget(1000))
    assert (outcome.answer.tiling, outcome.trials, len(stored_rows(db))) == (c, 3, 6)
    assert stored_answer(db, replace(BASIC, l2="warm")).tiling == c
