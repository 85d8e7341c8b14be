from dataclasses import asdict, replace

import numpy as np
import pytest

from benchmarks.held_out import fit_architectures
from benchmarks.reference import all_samples, read_samples
from search_spaces import Problem, Table, Target, get_kernel, get_soc
from search_spaces.soc import ARCH_A2
from tuner.cost_model import CostModel, shortlist
from tuner.cost_model.explanation import explain
from tuner.cost_model.fitting import Timings
from tuner.cost_model.optimum import best_tiling
from tuner.cost_model.parameters import BOUNDS, shipped_fits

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
    optimum = min(MODEL.predict(t, table).min() for table in t.kernel.candidates(problem, t.soc))
    tiling, time_us = best_tiling(MODEL, t)
    assert not t.violations(tiling)
    assert time_us == pytest.approx(MODEL.predict_one(t, tiling))
    assert time_us <= 1.04 * optimum


def test_a_tie_goes_to_the_stock_tiling():
    t = target(Problem(1, 1, 1))
    assert best_tiling(MODEL, t)[0] == t.stock()


def test_the_shortlist_is_legal_distinct_and_led_by_the_best():
    t = target(Problem(512, 768, 1024))
    table, times = shortlist(MODEL, t)
    assert len(t.keep_legal(table).distinct()) == len(table) > 1000
    assert times[0] <= min(1.04 * times.min(), 1.01 * best_tiling(MODEL, t)[1])


def test_a_row_is_predicted_alike_alone_and_in_a_table():
    t = target(Problem(1000, 700, 5000), "cann.matmul")
    table, times = shortlist(MODEL, t)
    rows = np.random.default_rng(0).choice(len(table), 25)
    assert [MODEL.predict_one(t, table.row(row)) for row in rows] == pytest.approx(times[rows])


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
