"""MatMulV3's own tiling against what it chose on devices, and GroupedMatmul's hint."""

import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from search_spaces import Problem, Table, Target, get_kernel, get_soc
from search_spaces.kernels.cann.grouped import CannGrouped
from tests.support.kernel_cases import targets
from tests.support.task_checks import assert_tasks_agree
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel

KERNEL, SOC = get_kernel("cann.matmul"), get_soc("910B3")


def rows_of(shared, name):
    with (shared / "measurements" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_estimate_is_the_tiling_that_cann_chose(shared):
    rows = [row for row in rows_of(shared, "cann_templates.csv") if row["arm"] == "default"]
    assert len(rows) > 100
    for row in rows:
        p, soc = Problem.parse(row), get_soc(row["soc"])
        assert KERNEL.estimated_stock(p, soc).tiling == KERNEL.parse_tiling(p, soc, row), p.key


def test_the_estimate_has_the_template_that_cann_chose(shared):
    as_a_bank_row = {"0": 0, "2": 2, "3": 3, "6": 2}
    rows = [row for row in rows_of(shared, "operator_default.csv") if row["split_mode"] in as_a_bank_row]
    assert len(rows) > 100
    for row in rows:
        estimate = KERNEL.estimated_stock(Problem.parse(row), get_soc(row["soc"]))
        assert estimate.tiling["tilingEnable"] == as_a_bank_row[row["split_mode"]], row


@settings(max_examples=200)
@given(st.data())
def test_every_problem_has_a_legal_estimate(data):
    target = data.draw(targets(KERNEL, data.draw(st.sampled_from([300, 5000, 200_000]))))
    assert target.violations(KERNEL.estimated_stock(target.problem, target.soc).tiling) == {}


def test_an_estimate_says_when_closed_code_may_choose():
    assert KERNEL.estimated_stock(Problem(16, 4096, 4096, trans_b=True), SOC).uncertain
    assert not KERNEL.estimated_stock(Problem(512, 512, 512, dtype="fp32", format_b="nz"), SOC).uncertain


def test_every_tiling_that_ran_on_a_device_is_legal(shared):
    for row in rows_of(shared, "cann_templates.csv"):
        p, soc = Problem.parse(row), get_soc(row["soc"])
        assert KERNEL.violations(p, soc, KERNEL.parse_tiling(p, soc, row)) == {}


def test_a_deterministic_split_in_parts_covers_the_output_once():
    p = Problem(700, 512, 27392)
    whole = KERNEL.estimated_stock(p, SOC).tiling | {"iterateOrder": 0, "singleCoreN": 384}
    assert KERNEL.violations(p, SOC, whole | {"singleCoreM": 256}) == {}
    assert list(KERNEL.violations(p, SOC, whole | {"singleCoreM": 250})) == ["COVER"]
    assert_tasks_agree(KERNEL.schedule(p, SOC, Table(whole | {"singleCoreM": 256})))


@pytest.mark.parametrize(
    ("hint", "task", "l1_ka"),
    [(0, (128, 256), 512), (8, (32, 1024), 7168), (64, (128, 1024), 512), (200, (256, 1024), 512)],
)
def test_a_grouped_hint_changes_the_tile_and_can_keep_a_in_l1(hint, task, l1_ka):
    p = Problem(1024, 4096, 7168, dtype="int8", quant="per_token", groups=5, format_b="nz")
    schedule = CannGrouped().schedule(p, SOC, Table({"tuning_config": hint}))
    assert ((schedule.task_m[0], schedule.task_n[0]), schedule.l1_ka[0]) == (task, l1_ka)


@pytest.mark.parametrize(
    "key",
    ["4096x1024x151936", "16x16x65408", "8192x8192x16384,dtype=fp32", "45056x224x192", "7x100x4096,bias=1"],
)
def test_the_models_best_is_never_predicted_slower_than_canns_choice(key):
    answer = predicted_answer(CostModel(), Target(SOC, KERNEL, Problem.from_key(key)))
    assert answer.time_us <= answer.stock_us
