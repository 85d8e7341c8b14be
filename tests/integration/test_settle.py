from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import sqlalchemy as sa

from db import Status, answers, measurements, winners
from search_spaces import Problem, Target, get_kernel
from tests.support.scripted_device import BASIC, CANN, MODEL, SOC, result, stored_answer
from tuner.cost_model import best_tiling
from tuner.search.settle import settle

STOCK = BASIC.stock()
A, B, C = (STOCK | {"swizzle_offset": offset} for offset in (1, 2, 4))
WARM = replace(BASIC, l2="warm")
LIMITED = replace(BASIC, soc=SOC.limited(8))


def record(db, *pairs, target=BASIC, **fields):
    with db.write() as connection:
        measurements.add(connection, [result(target, tiling, outcome, **fields) for tiling, outcome in pairs])
    return settle(db, target)


def revision(db):
    with db.read() as connection:
        return connection.execute(sa.select(sa.func.max(answers.answers.c.revision))).scalar_one()


def test_nothing_measured_gives_no_answer(db):
    assert settle(db, BASIC) is None
    assert stored_answer(db, BASIC) is None


def test_one_lucky_result_does_not_win(db):
    answer = record(db, (A, 10), (A, 100), (A, 101), (B, 90), (STOCK, 120))
    assert (answer.tiling, answer.time_us, answer.stock_us) == (B, 90, 120)
    assert stored_answer(db, BASIC) == answer


def test_stock_time_is_never_a_prediction(db):
    assert record(db, (A, 50)).stock_us is None


@pytest.mark.parametrize("status", [status for status in Status if status != Status.OK])
def test_a_tiling_that_failed_never_wins(db, status):
    assert record(db, (A, 10), (A, status), (A, 10), (B, 90)).tiling == B


def test_a_failure_counts_under_the_other_policy_and_a_later_toolchain(db):
    record(db, (A, Status.WRONG_RESULT), target=WARM, toolchain="old")
    assert record(db, (A, 10), (B, 90), toolchain="new").tiling == B


def test_a_compile_error_does_not_bar_what_that_toolchain_ran_or_another_one_runs(db):
    assert record(db, (A, 10), (A, Status.COMPILE_ERROR), (B, 90), toolchain="old").tiling == A
    record(db, (C, Status.COMPILE_ERROR), toolchain="old")
    assert record(db, (C, 5), (B, 90), toolchain="new").tiling == C


@pytest.mark.parametrize(("status", "winner"), [(Status.CRASH, A), (Status.WRONG_RESULT, B)])
def test_a_later_timing_clears_an_outage_but_never_a_wrong_result(db, status, winner):
    record(db, (A, 10), (B, 90), host="good")
    assert record(db, (A, status), (STOCK, status), host="sick").tiling == B
    assert record(db, (A, 10), host="good").tiling == winner


def test_a_row_that_one_toolchain_ignored_can_win_under_another(db):
    row = best_tiling(MODEL, CANN)[0]
    record(db, (row, Status.NOT_APPLIED), (None, 50), target=CANN, toolchain="old")
    assert record(db, (row, 40), (None, 50), target=CANN, toolchain="new").tiling == row


def test_an_illegal_tiling_never_wins(db):
    assert record(db, (A | {"l1_k": 4096}, 10), (B, 90)).tiling == B


def test_a_core_limit_rules_out_wider_tilings(db):
    narrow = A | {"cores": 8}
    assert record(db, (A, 10), (narrow, 30), target=LIMITED).tiling == narrow
    assert stored_answer(db, BASIC) is None
    assert settle(db, BASIC).tiling == A


def test_an_unknown_policy_serves_both_below_an_exact_match(db):
    record(db, (A, 10), (STOCK, 20), l2=None)
    assert stored_answer(db, BASIC).tiling == stored_answer(db, WARM).tiling == A
    exact = record(db, (B, 50))
    assert (exact.tiling, exact.stock_us) == (B, None)
    assert stored_answer(db, WARM).tiling == A


def test_one_policy_does_not_serve_the_other(db):
    record(db, (A, 10))
    assert settle(db, WARM) is None


def test_the_current_toolchain_outranks_a_faster_stale_one(db):
    record(db, (A, 10), toolchain="old")
    answer = record(db, (B, 50), toolchain="new")
    assert (answer.tiling, answer.toolchain, answer.stale) == (B, "new", False)
    assert settle(db, BASIC, "newest").stale


def test_times_under_two_loads_are_not_compared(db):
    light, heavy = (
        Target(SOC, get_kernel("catlass.grouped"), Problem(512, 512, 512, groups=8, active_groups=active))
        for active in (1, 8)
    )
    record(db, (best_tiling(MODEL, light)[0], 10), target=light)
    answer = record(db, (best_tiling(MODEL, heavy)[0], 70), target=heavy)
    assert (answer.time_us, answer.target.problem.active_groups) == (70, 8)


def test_the_vendors_tiling_wins_as_none(db):
    answer = record(db, (best_tiling(MODEL, CANN)[0], 51), (None, 50), target=CANN)
    assert (answer.tiling, answer.time_us, answer.stock_us) == (None, 50, 50)


def test_a_winner_is_replaced_only_beyond_the_noise(db):
    record(db, (A, 100))
    assert record(db, (B, 99.5)).tiling == A
    assert record(db, (C, 96), samples_us=(80, 88, 96, 104, 112)).tiling == A
    assert record(db, (B, 95), (B, 95)).tiling == B


def test_no_margin_keeps_a_winner_that_is_slower_than_stock(db):
    record(db, (A, 100))
    assert record(db, (STOCK, 99.9)).tiling == STOCK


def test_a_winner_that_fails_is_withdrawn_everywhere(any_db):
    narrow = A | {"cores": 8}
    record(any_db, (narrow, 10), (B, 90), l2=None)
    assert settle(any_db, LIMITED).tiling == narrow
    assert record(any_db, (narrow, Status.TIMEOUT)).tiling == B
    assert stored_answer(any_db, WARM).tiling == B
    assert stored_answer(any_db, LIMITED).source == "model"


def test_the_prediction_that_takes_over_is_not_the_failed_tiling(db):
    best = best_tiling(MODEL, BASIC)[0]
    record(db, (best, 10))
    assert record(db, (best, Status.CRASH)) is None
    fallback = stored_answer(db, BASIC)
    assert fallback.source == "model"
    assert fallback.tiling != best
    assert not BASIC.violations(fallback.tiling)


def test_a_toolchain_change_only_marks_answers(any_db):
    old = record(any_db, (A | {"cores": 8}, 10), toolchain="old")
    settle(any_db, LIMITED)
    record(any_db, (B, 10), target=WARM)
    before = revision(any_db)
    with any_db.write() as connection:
        winners.mark_stale(connection, SOC, "new")
    assert revision(any_db) > before
    assert stored_answer(any_db, BASIC) == replace(old, stale=True) == settle(any_db, BASIC)
    assert stored_answer(any_db, LIMITED).stale
    assert not stored_answer(any_db, WARM).stale
    with any_db.write() as connection:
        winners.mark_stale(connection, SOC, "old")
    assert stored_answer(any_db, BASIC) == old


def test_settling_again_changes_nothing(db):
    record(db, (A, 10))
    before = revision(db)
    settle(db, BASIC)
    assert revision(db) == before


def test_concurrent_writers_end_on_the_best(any_db):
    pairs = [(STOCK | {"swizzle_offset": offset}, 10.0 * offset) for offset in range(16, 3, -1)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda pair: record(any_db, pair), pairs))
    assert stored_answer(any_db, BASIC).time_us == 40
