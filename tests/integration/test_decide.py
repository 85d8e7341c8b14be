from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import sqlalchemy as sa

from db import Status, answers, toolchains
from search_spaces import Problem, Rule, Target, get_kernel
from tests.support.scripted_device import BASIC, CANN, MODEL, SOC, result, stored_answer, stored_rows
from tuner.answers import lookup, recording
from tuner.cost_model import CostModel
from tuner.cost_model.optimum import best_tiling

OLD, NEW = "CANN 8.0.RC3", "CANN 8.5.0"
STOCK = BASIC.stock()
A, B, C = (STOCK | {"swizzle_offset": offset} for offset in (1, 2, 4))
WARM = replace(BASIC, l2="warm")
LIMITED = replace(BASIC, soc=SOC.limited(8))


def record(db, *pairs, target=BASIC, **fields):
    """Gives the target's measured answer afterwards, if it has one."""
    with db.write() as connection:
        recording.record(connection, [result(target, tiling, outcome, **fields) for tiling, outcome in pairs])
    answer = stored_answer(db, target)
    return answer if answer and answer.source == "measured" else None


def pin(db, toolchain):
    with db.write() as connection:
        toolchains.pin(connection, SOC, toolchain)
        recording.decide_outdated(connection)


def revision(db):
    with db.read() as connection:
        return connection.execute(sa.select(sa.func.max(answers.answers.c.revision))).scalar_one()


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
    record(db, (A, Status.WRONG_RESULT), target=WARM, toolchain=OLD)
    assert record(db, (A, 10), (B, 90), toolchain=NEW).tiling == B


def test_a_compile_error_does_not_bar_what_that_toolchain_ran_or_another_one_runs(db):
    assert record(db, (A, 10), (A, Status.COMPILE_ERROR), (B, 90), toolchain=OLD).tiling == A
    record(db, (C, Status.COMPILE_ERROR), toolchain=OLD)
    assert record(db, (C, 5), (B, 90), toolchain=NEW).tiling == C


@pytest.mark.parametrize(("status", "winner"), [(Status.CRASH, A), (Status.WRONG_RESULT, B)])
def test_a_good_timing_clears_an_outage_but_never_a_wrong_result(db, status, winner):
    record(db, (B, 90), host="good")
    assert record(db, (A, status), (STOCK, status), host="sick").tiling == B
    assert record(db, (A, 10), host="good").tiling == winner


def test_a_row_that_one_toolchain_ignored_can_win_under_another(db):
    row = best_tiling(MODEL, CANN)[0]
    record(db, (row, Status.NOT_APPLIED), (None, 50), target=CANN, toolchain=OLD)
    assert record(db, (row, 40), (None, 50), target=CANN, toolchain=NEW).tiling == row


def test_an_illegal_tiling_never_wins(db):
    assert record(db, (A | {"l1_k": 4096}, 10), (B, 90)).tiling == B


def test_a_core_limit_rules_out_wider_tilings(db):
    narrow = A | {"cores": 8}
    assert record(db, (A, 10), (narrow, 30), target=LIMITED).tiling == narrow
    assert stored_answer(db, BASIC) is None
    assert record(db, (A, 10)).tiling == A
    assert stored_answer(db, LIMITED).tiling == narrow


def test_an_unknown_policy_serves_both_below_an_exact_match(db):
    record(db, (A, 10), (STOCK, 20), l2=None)
    assert stored_answer(db, BASIC).tiling == stored_answer(db, WARM).tiling == A
    exact = record(db, (B, 50))
    assert (exact.tiling, exact.stock_us) == (B, None)
    assert stored_answer(db, WARM).tiling == A


def test_one_policy_does_not_serve_the_other(db):
    record(db, (A, 10))
    assert stored_answer(db, WARM) is None


def test_the_current_toolchain_outranks_a_faster_stale_one(db):
    record(db, (A, 10), toolchain=OLD)
    answer = record(db, (B, 50), toolchain=NEW)
    assert (answer.tiling, answer.toolchain, answer.stale) == (B, NEW, False)
    record(db, (A, 10), target=WARM, toolchain="CANN 9.0.0")
    assert stored_answer(db, BASIC) == replace(answer, stale=True)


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


def test_stock_wins_a_tie(db):
    record(db, (A, 100))
    assert record(db, (STOCK, 100)).tiling == STOCK


def test_a_winner_that_fails_is_withdrawn_everywhere(any_db):
    narrow = A | {"cores": 8}
    record(any_db, (narrow, 10), (B, 90), l2=None)
    assert record(any_db, (narrow, 10), target=LIMITED).tiling == narrow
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


def test_a_pin_makes_an_older_toolchain_current_until_it_is_lifted(any_db):
    old = record(any_db, (A, 10), toolchain=OLD)
    record(any_db, (B, 10), target=WARM, toolchain=NEW)
    assert stored_answer(any_db, BASIC) == replace(old, stale=True)
    pin(any_db, OLD)
    assert (stored_answer(any_db, BASIC), stored_answer(any_db, WARM).stale) == (old, True)
    pin(any_db, "")
    assert stored_answer(any_db, BASIC).stale


def test_catlass_is_nothing_to_canns_operators(db):
    record(db, (None, 50), target=CANN, toolchain="CANN 8.5.0, torch_npu 2.7.1")
    record(db, (A, 10), toolchain="CANN 8.5.0, torch_npu 2.7.1, CATLASS 1.5.0")
    record(db, (A, 10), target=WARM, toolchain="CANN 8.5.0, torch_npu 2.7.1, CATLASS 1.6.0")
    assert [stored_answer(db, t).stale for t in (CANN, BASIC, WARM)] == [False, True, False]


def test_a_host_with_an_older_toolchain_leaves_the_others_answers_current(db):
    record(db, (A, 10), toolchain=NEW, host="one")
    assert record(db, (A, 10), target=WARM, toolchain=OLD, host="two").stale
    assert not stored_answer(db, BASIC).stale


def test_a_time_of_the_whole_chip_is_none_of_two_cores(db):
    whole = Target(SOC, get_kernel("pypto.matmul"), BASIC.problem)
    limited = replace(whole, soc=SOC.limited(2))
    record(db, (whole.stock(), 10), target=whole)
    borrowed = lookup(db, [limited])
    assert borrowed.source != "measured"
    assert borrowed.time_us == pytest.approx(CostModel().predict_one(limited, borrowed.tiling))
    record(db, (whole.stock(), 80), target=limited)
    assert [lookup(db, [t]).time_us for t in (whole, limited)] == [10, 80]


def test_times_by_two_methods_are_not_compared(db):
    record(db, (A, 10), (STOCK, 30), method="events")
    answer = record(db, (B, 20), method="task_duration")
    assert (answer.tiling, answer.stock_us) == (B, None)


def test_a_tightened_rule_takes_the_stored_answer_away(db, monkeypatch):
    record(db, (A, 10), (B, 12))
    rule = Rule("OFFSET", "the swizzle's offset is not 1", lambda p, soc, t: t.swizzle_offset != 1)
    monkeypatch.setattr(BASIC.kernel, "rules", (*BASIC.kernel.rules, rule))
    assert lookup(db, [BASIC]).source == "model"
    recording.catch_up(db)
    assert lookup(db, [BASIC]).tiling == B


def test_rows_from_before_a_knob_was_added_take_its_default(db):
    older = {name: value for name, value in A.items() if name != "split_k"}
    assert record(db, (older, 10), (B, 12), (A | {"gone": 1}, 5)).tiling == A


def test_deciding_again_changes_nothing(db):
    record(db, (A, 10))
    before = revision(db)
    with db.write() as connection:
        recording.update_answers(connection, [BASIC])
    assert revision(db) == before


@pytest.mark.parametrize("order", [("new", "old"), ("old", "new")])
def test_the_newer_toolchain_wins_in_either_order_of_import(cli, shared, order):
    for name in order:
        cli("import", shared / "cases" / "imports" / f"toolchain_{name}.csv")
    [answer] = cli.json("lookup", "1024x1024x1024", "--soc", "910b3")
    assert (answer["source"], answer["stale"], answer["time_us"]) == ("measured", False, 20)


def test_one_slow_row_is_stored_and_the_models_best_is_served_with_the_reason(cli, db, shared):
    assert "model's best is served" in cli("import", shared / "cases" / "imports" / "one_slow_row.csv").stderr
    [answer] = cli.json("lookup", "4096x4096x4096", "--soc", "910b3")
    assert (answer["source"], [row.time_us for row in stored_rows(db)]) == ("model", [52000])
    assert answer["time_us"] < 1000
    assert "52,000.0 us" in answer["note"]


def test_a_slow_time_of_a_tiling_that_the_model_likes_is_believed(db):
    assert record(db, (A, 52000)).time_us == 52000


def test_concurrent_writers_end_on_the_best(any_db):
    pairs = [(STOCK | {"swizzle_offset": offset}, 10.0 * offset) for offset in range(16, 3, -1)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda pair: record(any_db, pair), pairs))
    assert stored_answer(any_db, BASIC).time_us == 40
