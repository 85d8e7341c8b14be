"""Intervals, CANN's own time as the baseline, and what a prediction says of an uncertain gain."""

import numpy as np
import pytest

from benchmarks.reference import read_samples
from search_spaces import Problem, Target, get_kernel, get_soc, targets_for
from tuner.answers.prediction import ESTIMATED_STOCK, predicted_answer
from tuner.answers.resolve import best_of
from tuner.cost_model import CostModel
from tuner.cost_model.calibrated import Models
from tuner.cost_model.explanation import explain
from tuner.formats.measurement_csv import open_measurement_csv
from tuner.formats.row_checks import check_rows

MODEL = CostModel()
LARGE = Problem(4096, 4096, 4096)


def target(kernel, soc="910b3", problem=LARGE):
    return Target(get_soc(soc), get_kernel(kernel), problem)


def width(t, time_us=500.0):
    low, high = MODEL.interval(t, time_us)
    assert low <= time_us < high
    return high / time_us


def test_an_interval_is_wider_where_there_is_less_evidence():
    timed = target("cann.matmul")
    assert width(timed) < width(target("cann.matmul", "910_9391")) < width(target("catlass.streamk"))
    assert width(target("catlass.streamk")) < width(target("ascendc.matmul", "310p3"))
    assert width(timed) < width(timed, 10.0)


def test_an_interval_never_promises_more_than_the_cubes_can_do():
    answer = predicted_answer(MODEL, t := target("catlass.streamk"))
    assert t.soc.peak_us(LARGE) <= answer.low_us < answer.time_us


def test_most_timings_lie_in_their_interval(shared):
    samples = read_samples(shared / "measurements" / "cann_templates.csv")
    low, high = np.transpose(
        [MODEL.interval(s.target, MODEL.predict_one(s.target, s.tiling)) for s in samples]
    )
    measured = np.array([s.time_us for s in samples])
    assert 0.7 < np.mean((low <= measured) & (measured <= high)) < 0.92
    assert np.median(high / low) < 1.4


def test_canns_own_time_is_the_baseline_and_is_called_an_estimate(tmp_path):
    answer = predicted_answer(MODEL, target("cann.matmul", problem=Problem(1000, 768, 8192)))
    assert answer.time_us <= answer.stock_us
    assert ESTIMATED_STOCK in answer.note
    path = tmp_path / "rows.csv"
    path.write_text("soc,kernel,m,n,k\n910b3,cann.matmul,1000,768,8192\n")
    (check,) = check_rows(open_measurement_csv(path), Models())
    assert check.low_us < check.predicted_us == pytest.approx(answer.stock_us, abs=0.001)
    assert check.high_us > MODEL.interval(answer.target, answer.stock_us)[1]


def family_answer(problem):
    return best_of([predicted_answer(MODEL, t) for t in targets_for(get_soc("910b3"), "catlass", problem)])


def test_an_untimed_kernel_wins_only_by_a_clear_lead_and_says_so():
    near_tie, clear = family_answer(LARGE), family_answer(Problem(128, 128, 65000))
    assert MODEL.is_timed(near_tie.target)
    assert not MODEL.is_timed(clear.target)
    assert "gain is uncertain" in clear.note
    found = explain(MODEL, clear.target, clear.tiling)
    assert found.predicted_us == pytest.approx(clear.time_us)
    assert "includes 5% more" in found.caveats[0]
