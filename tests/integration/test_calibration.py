from dataclasses import replace

import pytest

import tilewright
from db import Measurement, answers, calibrations, measurements
from search_spaces import Problem, Target, get_kernel, get_soc
from tuner.answers.prediction import predicted_answer
from tuner.answers.renewal import renew_predictions
from tuner.answers.resolve import lookup
from tuner.cost_model import CostModel, shortlist
from tuner.cost_model.calibrated import Models
from tuner.cost_model.calibration import calibrate

SOC = get_soc("910b3")
SHIPPED = CostModel()
SLOW_MEMORY = CostModel(replace(SHIPPED.parameters_for(SOC), miss_rate=35, memory_efficiency=0.55))
SHAPES = [(16, 4096, 4096), (64, 2048, 7168), (1, 8192, 1024), (256, 1024, 4096), (128, 6144, 2048)]


def target(shape, soc=SOC):
    return Target(soc, get_kernel("catlass.basic"), Problem(*shape))


def record(db, device, shapes=SHAPES):
    """Stores the timings of a made-up device that behaves as the given model."""
    rows = []
    for t in map(target, shapes):
        table = shortlist(SHIPPED, t)[0].take(slice(0, 600, 60))
        for tiling, time_us in zip(table, device.predict(t, table).tolist(), strict=True):
            rows.append(Measurement(SOC, t.kernel, t.problem, tiling, "cold", time_us))
    with db.write() as connection:
        measurements.add(connection, rows)


def test_a_better_fit_is_kept_for_that_soc_and_old_answers_are_redone(any_db):
    unseen, limited = target((32, 5120, 5120)), target((32, 5120, 5120), SOC.limited(8))
    with any_db.write() as connection:
        answers.save(connection, [predicted_answer(SHIPPED, t) for t in (unseen, limited)])
    record(any_db, SLOW_MEMORY)
    result = calibrate(any_db, SOC)
    assert (result.problems, result.timings, result.kept, renew_predictions(any_db, SOC)) == (5, 50, True, 2)
    assert result.error_after < result.error_before / 4
    models = Models.load(any_db)
    assert models.for_soc(get_soc("910b2")) == SHIPPED
    with any_db.read() as connection:
        stored = answers.get(connection, unseen)
    assert stored.model == models.for_soc(SOC).version != SHIPPED.version
    assert stored.time_us == pytest.approx(SLOW_MEMORY.predict_one(unseen, stored.tiling), rel=0.05)


def test_a_fit_that_is_no_better_is_dropped_and_the_timings_still_narrow_the_interval(db):
    record(db, SHIPPED)
    result, model = calibrate(db, SOC), Models.load(db).for_soc(SOC)
    assert not result.kept
    assert model.parameters == SHIPPED.parameters_for(SOC)
    assert result.interval_after < 1.1 < result.interval_before
    calibrate(db, SOC)
    assert Models.load(db).for_soc(SOC).version == model.version


def test_a_second_fit_has_to_beat_the_stored_one(db):
    record(db, SLOW_MEMORY, SHAPES[:3])
    first = calibrate(db, SOC)
    again = calibrate(db, SOC)
    assert (first.kept, again.kept) == (True, False)
    assert again.error_before == again.error_after == first.error_after
    slower = CostModel(replace(SLOW_MEMORY.parameters, miss_rate=30, memory_efficiency=0.5))
    for _ in range(2):
        record(db, slower, SHAPES[:3])
    assert calibrate(db, SOC).kept


def test_too_few_problems_are_not_fitted(db, cli):
    record(db, SLOW_MEMORY, SHAPES[:2])
    assert "needs 3 problems" in cli("calibrate").stdout
    assert Models.load(db).for_soc(SOC) == SHIPPED


def test_an_answer_of_an_older_model_is_not_served(db):
    t = target(SHAPES[0])
    with db.write() as connection:
        answers.save(connection, [replace(predicted_answer(SHIPPED, t), time_us=1.0, model="0-old")])
    assert lookup(db, [t]) == predicted_answer(SHIPPED, t)


def test_timings_under_two_loads_are_two_timings(db):
    kernel = get_kernel("catlass.grouped")
    problems = [Problem(512, 512, 512, groups=8, active_groups=active) for active in (1, 8)]
    with db.write() as connection:
        measurements.add(
            connection, [Measurement(SOC, kernel, p, kernel.stock(p, SOC), "cold", 50.0) for p in problems]
        )
    assert calibrate(db, SOC).timings == 2


def test_a_calibration_narrows_the_interval_of_the_kernel_that_was_timed(db):
    record(db, SLOW_MEMORY)
    result = calibrate(db, SOC)
    assert result.interval_after < 1.15 < result.interval_before
    timed = target((32, 5120, 5120))
    other = replace(timed, kernel=get_kernel("catlass.streamk"))
    fitted = Models.load(db).for_soc(SOC)
    answer = predicted_answer(fitted, timed)
    assert (
        answer.low_us < SLOW_MEMORY.predict_one(timed, answer.tiling) < answer.high_us < 1.15 * answer.low_us
    )
    assert fitted.interval(other, 100) == SHIPPED.interval(other, 100)


def test_a_calibration_of_the_first_release_lapses_and_says_so(db, cli):
    with db.write() as connection:
        calibrations.save(connection, SOC.name, 1, {"launch_us": 3.0, "hit_rate": 200.0}, 50)
    assert Models.load(db).for_soc(SOC) == SHIPPED

    def tune_notes(soc):
        return " ".join(tilewright.tune("64x64x64", soc=soc, db=db.name).plan.notes)

    assert "`tilewright calibrate` again" in tune_notes("910b3")
    assert "`tilewright calibrate` again" in cli("migrate", "--db", db.name).stderr
    assert "calibrate" not in tune_notes("910b2")
    record(db, SLOW_MEMORY)
    assert calibrate(db, SOC).kept
    assert "calibrate" not in tune_notes("910b3")
