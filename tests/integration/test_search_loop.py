"""How the search spends a device's time."""

from collections import Counter
from dataclasses import replace

import pytest

from db import Status, bank_rows
from search_spaces import Problem, Target, get_kernel
from search_spaces.kernels.cann.bank_key import info_dict, packed
from tests.support.scripted_device import (
    BASIC,
    CANN,
    MODEL,
    PROBLEM,
    SOC,
    ScriptedDevice,
    near_the_model,
    result,
    stored_answer,
    stored_rows,
)
from tuner.answers import recording
from tuner.answers.evidence import key_of
from tuner.cost_model import shortlist
from tuner.cost_model.optimum import best_tiling
from tuner.runners.model import ModelRunner
from tuner.search import Budget, tune_problem

OPTIMIZED = replace(BASIC, kernel=get_kernel("catlass.optimized"))


def tune(db, device, *targets, trials=16):
    return tune_problem(db, MODEL, device, targets or [BASIC], Budget(trials))


def remember(db, target, tiling, time_us, **fields):
    with db.write() as connection:
        recording.record(connection, [result(target, tiling, time_us, **fields)])


def runner_up(target):
    """A good tiling that is no start of the search's own."""
    starts = (best_tiling(MODEL, target)[0], target.stock())
    return next(tiling for tiling in shortlist(MODEL, target)[0].take(slice(8, 20)) if tiling not in starts)


def test_it_starts_from_the_models_best_and_stock_then_goes_in_batches(db):
    device = ScriptedDevice()
    tune(db, device, trials=32)
    assert device.asked[:2] == [best_tiling(MODEL, BASIC)[0], BASIC.stock()]
    assert len({key_of(tiling) for tiling in device.batches[1]}) == 4


def test_it_starts_from_a_neighbours_winner(db):
    guess = runner_up(BASIC)
    remember(db, replace(BASIC, problem=replace(PROBLEM, m=1000)), guess, 30)
    device = ScriptedDevice()
    tune(db, device, trials=6)
    assert device.asked[2] == guess


def test_it_starts_from_an_imported_bank_row(db):
    guess = runner_up(CANN)
    add_bank_row(db, guess)
    device = ScriptedDevice()
    tune(db, device, CANN, trials=10)
    assert guess in device.asked[2:4]


def add_bank_row(db, tiling):
    op = CANN.bank_operator
    with db.write() as connection:
        bank_rows.add(connection, SOC, [bank_rows.BankRow(op, packed(info_dict(op, PROBLEM)), tiling)])


def test_cann_is_timed_without_a_row_then_probed_with_one(db):
    device = ScriptedDevice()
    tune(db, device, CANN, trials=32)
    assert device.batches[:2] == [[None], [best_tiling(MODEL, CANN)[0]]]
    assert max(map(len, device.batches[2:])) > 1


def test_a_problem_that_no_bank_reaches_costs_one_probe_for_each_toolchain(db):
    def ignores(target, tiling):
        return Status.NOT_APPLIED if tiling else 50.0

    outcome = tune(db, ScriptedDevice(ignores), CANN)
    assert (outcome.trials, outcome.answer.tiling, outcome.answer.source) == (2, None, "measured")
    assert "did not apply" in outcome.notes[0]
    assert tune(db, ScriptedDevice(ignores), CANN).trials == 0
    assert tune(db, ScriptedDevice(toolchain="CANN 2"), CANN, trials=3).answer.tiling is not None


def test_a_lucky_first_timing_loses_when_the_finalists_are_timed_again(db):
    seen = Counter()

    def behave(target, tiling):
        seen[key_of(tiling)] += 1
        if tiling == target.stock():
            return 1.0 if seen[key_of(tiling)] == 1 else 5000.0
        return near_the_model(target, tiling)

    outcome = tune(db, ScriptedDevice(behave), trials=20)
    assert outcome.answer.tiling != BASIC.stock()
    assert seen[key_of(outcome.answer.tiling)] > 1
    assert outcome.trials == len(stored_rows(db)) <= 20


def test_it_stops_when_nothing_left_is_likely_to_win(db):
    device = ScriptedDevice(MODEL.predict_one)
    assert tune(db, device, trials=400).trials < 400


def test_when_everything_fails_the_model_answers_with_an_untried_tiling(db):
    device = ScriptedDevice(lambda target, tiling: Status.COMPILE_ERROR)
    outcome = tune(db, device, trials=5)
    assert outcome.answer.source == "model"
    assert outcome.answer.tiling not in device.asked
    assert outcome.notes[0] == f"catlass.basic: failed trials: {outcome.trials} compile_error"
    assert tune(db, ModelRunner()).answer.tiling not in device.asked


@pytest.mark.parametrize("fault", [Status.COMPILE_ERROR, Status.TIMEOUT])
def test_what_failed_on_a_broken_host_is_measured_once_it_is_mended(db, fault):
    broken = ScriptedDevice(lambda target, tiling: fault)
    outcome = tune(db, broken, trials=3)
    assert "tilewright doctor" in outcome.notes[-1]
    assert len({key_of(tiling) for tiling in broken.asked}) == 3
    assert outcome.answer.tiling not in broken.asked
    answer = tune(db, ScriptedDevice(MODEL.predict_one), trials=3).answer
    timed = [row.tiling for row in stored_rows(db) if row.status == Status.OK]
    assert broken.asked[0] in timed
    assert (answer.source, answer.stock_us) == ("measured", MODEL.predict_one(BASIC, BASIC.stock()))


def test_a_crash_on_a_working_host_is_not_tried_again(db):
    best = best_tiling(MODEL, BASIC)[0]
    tune(db, ScriptedDevice(lambda target, tiling: Status.CRASH if tiling == best else 50.0), trials=2)
    device = ScriptedDevice()
    tune(db, device, trials=2)
    assert best not in device.asked


def test_a_runner_that_never_answers_does_not_hang_it(db):
    outcome = tune(db, ScriptedDevice(lambda target, tiling: None), trials=3)
    assert (outcome.trials, outcome.answer.source) == (0, "model")


def test_a_family_shares_one_budget_and_spends_it_on_the_faster_kernel(db):
    def behave(target, tiling):
        return near_the_model(target, tiling) * (3 if target == OPTIMIZED else 1)

    outcome = tune(db, ScriptedDevice(behave), BASIC, OPTIMIZED, trials=24)
    spent = Counter(row.kernel for row in stored_rows(db))
    assert outcome.answer.target == BASIC
    assert outcome.answer.stock_us is not None
    assert spent.total() == outcome.trials <= 24
    assert spent[BASIC.kernel] > spent[OPTIMIZED.kernel]


def test_a_new_toolchain_marks_answers_stale_and_times_the_old_winner_first(db):
    other = Target(SOC, BASIC.kernel, Problem(64, 64, 64, dtype="bf16"))
    remember(db, other, other.stock(), 5, toolchain="CANN 1")
    remember(db, BASIC, runner_up(BASIC), 1, toolchain="CANN 1")
    device = ScriptedDevice(toolchain="CANN 2")
    answer = tune(db, device, trials=4).answer
    assert device.asked[0] == runner_up(BASIC)
    assert (answer.stale, answer.toolchain) == (False, "CANN 2")
    assert answer.time_us > 1
    assert stored_answer(db, other).stale
