from dataclasses import replace

import pytest

from db import Answer
from search_spaces import KERNELS, Problem, Target, targets_for
from tests.support.lookup_vectors import ANSWERS, SOC, VECTORS, store, store_crash, target_of
from tuner.answers.prediction import predicted_answer
from tuner.answers.resolve import NEIGHBOUR_MARGIN, lookup
from tuner.cost_model import CostModel

MODEL = CostModel()
BASIC = KERNELS["catlass.basic"]
TINY_TILE = ANSWERS["one"].tiling


def basic(m, n=4096, k=4096, **fields):
    return Target(SOC, BASIC, Problem(m, n, k, **fields))


def measured(target, tiling, **changes):
    return Answer(target, tiling, "measured", 123.0, 456.0, **changes)


def test_the_vectors_hold_the_canonical_keys_and_only_legal_tilings():
    assert [Problem.parse(v["problem"]).key for v in VECTORS["keys"]] == [v["key"] for v in VECTORS["keys"]]
    assert not [name for name, answer in ANSWERS.items() if answer.target.violations(answer.tiling)]


def test_stored_answers_come_back_and_a_family_picks_by_tier_then_time_then_name(any_db):
    store(any_db)
    for v in VECTORS["lookups"]:
        targets = targets_for(SOC, v["kernel"], Problem.parse(v["problem"]), v["l2"])
        assert lookup(any_db, targets) == ANSWERS[v["answer"]]


def test_problems_that_are_not_stored_get_a_legal_prediction(db):
    store(db)
    for target in map(target_of, VECTORS["unstored"]):
        answer = lookup(db, [target])
        assert answer.source != "measured"
        assert not target.violations(answer.tiling)


def test_a_neighbours_tiling_is_taken_with_a_predicted_time(db):
    best = predicted_answer(MODEL, basic(1000))
    store(db, [measured(basic(1024), best.tiling)])
    answer = lookup(db, [basic(1000)])
    assert (answer.source, answer.tiling, answer.stock_us) == ("neighbour", best.tiling, best.stock_us)
    assert answer.time_us == pytest.approx(best.time_us)


@pytest.mark.parametrize(
    "neighbour",
    [
        lambda good: measured(basic(1024), TINY_TILE),
        lambda good: measured(basic(1024), good, stale=True),
        lambda good: measured(basic(4001), good),
        lambda good: measured(basic(1024, trans_b=True), good),
        lambda good: measured(replace(basic(1024), l2="warm"), good),
        lambda good: Answer(basic(1024), good, "model", 1.0, None, model=MODEL.version),
    ],
    ids=["slow", "stale", "far", "another layout", "another policy", "never measured"],
)
def test_these_are_no_neighbours(db, neighbour):
    best = predicted_answer(MODEL, basic(1000))
    store(db, [neighbour(best.tiling)])
    assert lookup(db, [basic(1000)]) == best


def test_a_neighbour_that_is_illegal_here_is_left(db):
    near, asked = (Target(SOC, KERNELS["cann.matmul"], Problem(4096, 4096, k)) for k in (1008, 1024))
    tiling = predicted_answer(MODEL, near).tiling
    assert asked.violations(tiling)
    store(db, [measured(near, tiling)])
    assert lookup(db, [asked]).source == "model"


def test_a_neighbour_must_come_close_to_the_best_of_the_whole_family(db):
    targets = targets_for(SOC, "catlass", Problem(16, 16, 60_000))
    own, best = predicted_answer(MODEL, basic(16, 16, 60_000)), lookup(db, targets)
    assert own.time_us > (1 + NEIGHBOUR_MARGIN) * best.time_us, "one tile cannot keep twenty cores busy"
    store(db, [measured(basic(16, 16, 65_536), own.tiling)])
    assert lookup(db, targets) == best


def test_a_whole_chips_answer_serves_a_core_limit_only_where_it_fits(db):
    store(db)
    whole = ANSWERS["decode-basic"]
    fits, too_few = (replace(whole.target, soc=SOC.limited(cores)) for cores in (16, 15))
    assert lookup(db, [fits]) == replace(whole, target=fits, stock_us=None)
    assert lookup(db, [too_few]).source == "model"
    assert lookup(db, [too_few]).tiling["cores"] <= 15


def test_an_answer_under_a_core_limit_does_not_serve_the_whole_chip(db):
    store(db, [measured(replace(basic(64), soc=SOC.limited(4)), TINY_TILE)])
    assert lookup(db, [basic(64)]).source == "model"


def test_a_prediction_is_served_until_the_model_changes(db):
    store(db, [Answer(basic(64), TINY_TILE, "model", 1.0, None, model=MODEL.version)])
    assert lookup(db, [basic(64)]).tiling == TINY_TILE
    store(db, [Answer(basic(64), TINY_TILE, "model", 1.0, None, model="older")])
    assert lookup(db, [basic(64)]) == predicted_answer(MODEL, basic(64))


def test_a_tiling_that_failed_is_given_neither_by_the_model_nor_by_a_neighbour(any_db):
    target = replace(basic(60, 64, 64), soc=SOC.limited(4))
    best = predicted_answer(MODEL, target).tiling
    store(any_db, [measured(replace(basic(64, 64, 64), soc=target.soc), best)])
    store_crash(any_db, basic(61, 64, 64), best)
    store_crash(any_db, target, None)
    assert lookup(any_db, [target]).tiling == best
    store_crash(any_db, target, best)
    answer = lookup(any_db, [target])
    assert (answer.source, target.violations(answer.tiling)) == ("model", {})
    assert answer.tiling != best


def test_the_longest_side_does_not_overflow_the_query(any_db):
    assert lookup(any_db, [basic(2**30, 16, 16)]).source == "model"
