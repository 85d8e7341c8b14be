from copy import copy
from dataclasses import asdict, replace

import numpy as np
import pytest

from benchmarks.held_out import fit_architectures
from benchmarks.reference import all_samples, read_samples
from search_spaces import KERNELS, Problem, Rule, Table, Target, get_kernel, get_soc
from search_spaces.kinds import kinds, with_m
from search_spaces.moves import few_depths
from search_spaces.soc import ARCH_A2
from tuner.cost_model import CostModel, shortlist
from tuner.cost_model.calibrated import Models
from tuner.cost_model.explanation import explain
from tuner.cost_model.fitting import Timings
from tuner.cost_model.optimum import best_tiling, compared_us
from tuner.cost_model.parameters import BOUNDS, shipped_fits
from tuner.formats.measurement_csv import open_measurement_csv
from tuner.formats.row_checks import check_rows

MODEL = CostModel()


def target(problem, kernel="catlass.basic", l2="cold", soc="910b3"):
    return Target(get_soc(soc), get_kernel(kernel), problem, l2)


def stock_us(problem, kernel="catlass.basic", l2="cold", **knobs):
    t = target(problem, kernel, l2)
    tiling = t.stock() | knobs
    assert not t.violations(tiling)
    return MODEL.predict_one(t, tiling)


def test_a_warm_l2_is_faster_only_where_the_operands_fit():
    small, huge = Problem(16, 4096, 4096), Problem(16, 32768, 32768)
    assert stock_us(small, l2="warm") < 0.7 * stock_us(small)
    assert stock_us(huge, l2="warm") == pytest.approx(stock_us(huge), rel=0.001)


def test_unaligned_rows_cost_more_than_the_larger_aligned_matrix():
    assert stock_us(Problem(2048, 2048, 2001)) > 1.3 * stock_us(Problem(2048, 2048, 2048))


def test_padding_pays_for_an_operand_that_is_read_often_and_not_for_one_read_once():
    often, once = Problem(4096, 4096, 4001), Problem(16, 4096, 4224, trans_b=True)
    assert stock_us(often, "catlass.optimized") < stock_us(often)
    assert stock_us(once, "catlass.optimized") > stock_us(once)


def test_nz_weights_load_faster_than_nd():
    nd = Problem(16, 4096, 4096)
    assert stock_us(replace(nd, format_b="nz"), "catlass.optimized") < stock_us(nd, "catlass.optimized")


def test_one_task_past_a_wave_costs_a_whole_wave():
    full, over = (stock_us(Problem(128 * tiles, 256, 8192), l2="warm") for tiles in (20, 21))
    assert over > 1.7 * full


def test_splitting_k_helps_a_small_output_and_hurts_a_large_one():
    small, large = Problem(128, 256, 32768), Problem(4096, 4096, 1024)
    assert stock_us(small, "catlass.splitk", split_k=16) < 0.3 * stock_us(small, "catlass.splitk", split_k=1)
    assert stock_us(large, "catlass.splitk", split_k=4) > stock_us(large, "catlass.splitk", split_k=1)


def test_a_swizzle_saves_memory_traffic_when_b_outgrows_l2():
    problem = Problem(4224, 16384, 16384, trans_b=True)
    by_rows = stock_us(problem, swizzle_offset=1, swizzle_direction=0)
    assert stock_us(problem, swizzle_offset=5, swizzle_direction=1) < 0.8 * by_rows


def test_a_deeper_b_stalls_the_matmul_api_and_a_deeper_a_does_not():
    """A 910B3 took 614.0 and 500.4 us for these two, which move the same bytes."""
    t = target(Problem(2048, 4096, 8192), "cann.matmul", "warm")
    deeper_a = t.kernel.estimated_stock(t.problem, t.soc).tiling
    assert [deeper_a[name] for name in ("baseM", "baseN", "stepKa", "stepKb")] == [128, 256, 8, 4]
    deeper_b = deeper_a | dict.fromkeys(("baseM", "singleCoreM"), 256) | {"baseN": 128, "singleCoreN": 128}
    deeper_b |= {"stepKa": 4, "depthA1": 8, "stepKb": 8, "depthB1": 16, "l2MTileCnt": 1, "l2NTileCnt": 1}
    assert not t.violations(deeper_b)
    assert MODEL.predict_one(t, deeper_b) / MODEL.predict_one(t, deeper_a) == pytest.approx(1.23, abs=0.07)


def test_24_cores_are_not_starved_by_l2_on_a_large_matmul():
    """A 910B2 takes 1.08 to 1.13 times its cubes' peak time on such layers, with CANN's own tiling."""
    t = target(Problem(16384, 8192, 4096, dtype="bf16", trans_b=True), "cann.matmul", soc="910b2")
    default = t.kernel.estimated_stock(t.problem, t.soc).tiling
    assert 1.05 < MODEL.predict_one(t, default) / t.soc.floor_us(t.problem) < 1.13


def test_a_cold_run_never_beats_memory_bandwidth():
    t = target(Problem(1, 16384, 16384, trans_b=True))
    assert best_tiling(MODEL, t)[1] > t.soc.memory_us(t.problem)


@pytest.mark.parametrize(
    ("problem", "kernel"),
    [
        (Problem(16, 4096, 1024, trans_b=True), "catlass.basic"),
        (Problem(96, 3000, 200), "catlass.optimized"),
        (Problem(48, 64, 4096), "catlass.splitk"),
        (Problem(300, 700, 512, dtype="int8", quant="per_token"), "catlass.quant"),
        (Problem(64, 1500, 300), "cann.matmul"),
    ],
)
def test_the_best_tiling_is_the_optimum_of_all_candidates(problem, kernel):
    t = target(problem, kernel)
    optimum = min(compared_us(MODEL, t, table).min() for table in t.kernel.candidates(problem, t.soc))
    tiling, time_us = best_tiling(MODEL, t)
    assert not t.violations(tiling)
    assert time_us == pytest.approx(MODEL.predict_one(t, tiling))
    assert compared_us(MODEL, t, Table(tiling))[0] <= 1.015 * optimum


@pytest.mark.parametrize("name", ["catlass.optimized", "cann.matmul", "triton.matmul", "pypto.matmul"])
@pytest.mark.parametrize("shape", [(143, 896, 5632), (667, 341, 2467), (3000, 1100, 700)])
def test_an_open_block_order_is_a_close_bound(name, shape):
    t = Target(get_soc("910b3"), get_kernel(name), Problem(*shape, trans_b=True))
    s = t.schedule(shortlist(MODEL, t)[0])
    s = s.take(np.flatnonzero(s.split_k == 1))
    hopeful, placed = MODEL.times(t, s, place=False), MODEL.times(t, s)
    assert (hopeful <= placed * (1 + 1e-9)).all()
    assert hopeful.min() > 0.85 * placed.min()


def test_a_depth_takes_its_largest_divisor_that_fits_as_the_cube_step():
    one = np.ones(1, dtype=np.int64)
    _, l1_k, l0_k = few_depths(Problem(1, 1, 2891), one * 2891, one * 2048, one * 1024, 16)
    assert dict(zip(l1_k, l0_k, strict=True))[1456] == 208
    assert not (l1_k % l0_k).any()


def test_a_quick_form_that_breaks_a_rule_is_caught():
    t = target(Problem(16, 4096, 4096, trans_b=True))
    banned = best_tiling(MODEL, t)[0]["l1_k"]
    stricter = copy(t.kernel)
    stricter.rules = (*t.kernel.rules, Rule("NOT", "another depth", lambda p, soc, t: t.l1_k != banned))
    assert best_tiling(MODEL, replace(t, kernel=stricter))[0]["l1_k"] != banned


def test_a_small_lead_goes_to_the_stock_tiling():
    t = target(Problem(4096, 6144, 4096, trans_b=True), "catlass.optimized")
    tiling, time_us = best_tiling(MODEL, t)
    assert tiling == t.stock()
    assert 0.96 * time_us < shortlist(MODEL, t)[1].min() < time_us


def test_a_tie_goes_to_the_stock_tiling():
    t = target(Problem(1, 1, 1))
    assert best_tiling(MODEL, t)[0] == t.stock()


def test_the_shortlist_is_legal_distinct_and_led_by_the_best():
    t = target(Problem(512, 768, 1024))
    table, times = shortlist(MODEL, t)
    assert len(t.keep_legal(table).distinct()) == len(table) > 1000
    assert times[0] <= 1.05 * times.min()


def test_a_row_is_predicted_alike_alone_and_in_a_table():
    t = target(Problem(1000, 700, 5000), "cann.matmul")
    table, times = shortlist(MODEL, t)
    rows = np.random.default_rng(0).choice(len(table), 25)
    assert [MODEL.predict_one(t, table.row(row)) for row in rows] == pytest.approx(times[rows])


@pytest.mark.parametrize("name", list(KERNELS))
def test_many_ms_at_once_are_each_m_by_itself(name):
    kernel = KERNELS[name]
    groups = 8 if "groups" in kernel.features else 1
    ms = [1, 2, 7, 16, 17, 40, 100, 128, 129, 300, 1000, 5000]
    soc = next(soc for soc in map(get_soc, ("910b3", "950PR_9589")) if soc.arch in kernel.archs)
    problem = replace(next(kinds(kernel, soc)), m=100, n=1024, k=2048)
    t = Target(soc, kernel, replace(problem, groups=groups))
    pool = Table.of([best_tiling(MODEL, with_m(t, m))[0] for m in (2, 100, 5000)])
    for m, times in zip(ms, MODEL.predict_across(t, pool, ms), strict=True):
        at_m = with_m(t, m)
        tilings = kernel.resized(at_m.problem, soc, pool)
        alone = [np.inf if at_m.violations(each) else MODEL.predict_one(at_m, each) for each in tilings]
        assert times == pytest.approx(alone)


def test_narrow_weights_move_fewer_bytes():
    wide = Problem(16, 16384, 8192, trans_b=True)
    narrow = target(replace(wide, weight_dtype="int8"), "catlass.w8a16")
    tiling = narrow.stock()
    memory_us = [
        explain(MODEL, t, tiling).pipes_us["memory"] / (1 + MODEL.margin(t)) for t in (narrow, target(wide))
    ]
    assert memory_us[0] / memory_us[1] == pytest.approx(0.5, abs=0.15)


def test_cutting_the_last_wave_helps_where_it_is_nearly_empty():
    def gain(n):
        plain, cut = (
            target(Problem(1024, n, 2048), k, soc="950PR_9589")
            for k in ("catlass.basic", "catlass.basic_aswt")
        )
        return MODEL.predict_one(plain, plain.stock()) / MODEL.predict_one(cut, cut.stock())

    assert gain(2368) > 1.2
    assert gain(4096) == pytest.approx(1, abs=0.03)


def test_a_transposed_b_costs_little_and_a_deep_k_step_gains(shared):
    def times(name):
        rows = open_measurement_csv(shared / "cases" / "timings" / f"{name}.csv")
        return [check.predicted_us for check in check_rows(rows, Models())]

    plain, transposed = times("transposed_b_penalty")
    shallow, deep = times("deep_k_step")
    assert plain <= transposed < 1.5 * plain
    assert deep < 0.95 * shallow


def test_a_long_k_is_not_called_too_small_to_tune():
    t = target(Problem(192, 128, 24576), "cann.matmul", "warm")
    found = explain(MODEL, t, best_tiling(MODEL, t)[0])
    assert found.bound != "launch"
    tiny = target(Problem(16, 16, 16))
    assert explain(MODEL, tiny, tiny.stock()).bound == "launch"


def test_an_explanation_adds_up():
    t = target(Problem(4096, 4096, 4096), l2="warm")
    found = explain(MODEL, t, t.stock())
    assert {name: use.used_bytes for name, use in found.buffers.items()} == {
        "l1": 393216,
        "l0a": 32768,
        "l0b": 65536,
        "l0c": 131072,
    }
    assert [core.tasks for core in found.cores] == [26] * 12 + [25] * 8
    assert found.bound == "cube"
    assert max(core.time_us for core in found.cores) < found.predicted_us == MODEL.predict_one(t, t.stock())
    assert found.caveats == []


def test_an_explanation_names_what_has_no_data_behind_it():
    t = target(Problem(512, 512, 512), "catlass.splitk", soc="910_9391")
    kernel, soc = explain(MODEL, t, t.stock()).caveats
    assert "no timings of catlass.splitk" in kernel
    assert "no timings of Ascend910_9391" in soc


def test_shipped_parameters_keep_their_bounds():
    for fit in shipped_fits().values():
        for name, value in asdict(fit.parameters).items():
            assert BOUNDS[name][0] <= value <= BOUNDS[name][1]


def test_the_guide_pairs_are_in_the_right_order(shared):
    guide = read_samples(shared / "measurements" / "catlass.csv", "catlass-guide")
    measured = np.reshape([s.time_us for s in guide], (5, 2))
    predicted = np.reshape([MODEL.predict_one(s.target, s.tiling) for s in guide], (5, 2))
    assert np.sign(np.diff(predicted)).tolist() == np.sign(np.diff(measured)).tolist()


def test_the_shipped_fit_is_what_the_fitting_code_gives(shared):
    timings = Timings.of(all_samples(shared))
    for arch, refitted in fit_architectures(timings, timings.time_us > 0).items():
        own = timings.take(np.array([s.target.soc.arch == arch for s in timings.samples]))
        assert own.predict(refitted) == pytest.approx(own.predict(shipped_fits()[arch].parameters), rel=0.05)


def test_the_fit_sees_the_same_model_as_a_prediction(shared):
    timings = Timings.of([s for s in all_samples(shared)[::17] if s.target.soc.arch == ARCH_A2])
    alone = [MODEL.predict(s.target, Table(s.tiling))[0] for s in timings.samples]
    assert timings.predict(shipped_fits()[ARCH_A2].parameters) == pytest.approx(alone)


def test_a_problem_is_never_in_two_folds(shared):
    timings = Timings.of(all_samples(shared))
    placed = {(s.target.problem, fold) for s, fold in zip(timings.samples, timings.folds(5), strict=True)}
    assert len(placed) == len({problem for problem, _ in placed})
