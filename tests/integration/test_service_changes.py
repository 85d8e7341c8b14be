"""The service while things change under it: answers, the model, its workers, the database."""

import json
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace

import sqlalchemy as sa

from api.lookup.index import Index
from db import Answer, Database, Measurement, Status, answers, calibrations, changes, measurements
from db.failed_tilings import Failures
from search_spaces import KERNELS, Problem, Target
from tests.support.lookup_vectors import ANSWERS, SOC, store, store_crash
from tests.support.postgres import PASSWORD
from tests.support.processes import wait_for
from tests.support.service import demanded, metric, serving
from tuner.answers import recording
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel, Parameters
from tuner.cost_model.calibrated import Models
from tuner.cost_model.model import FORM

ONE = ANSWERS["one"]


def ask(http, m, n=1, k=1):
    return http.get("/v1/tiling", params={"soc": "910b3", "kernel": "catlass.basic", "m": m, "n": n, "k": k})


def basic(m, n=1, k=1):
    return Target(SOC, KERNELS["catlass.basic"], Problem(m, n, k))


def start_worker(http):
    """Gives the process that serves misses."""
    others = set(multiprocessing.active_children())
    assert ask(http, 999).is_success
    (worker,) = set(multiprocessing.active_children()) - others
    return worker


@contextmanager
def paused(worker):
    os.kill(worker.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(worker.pid, signal.SIGCONT)


def test_new_results_replace_cached_ones_with_no_restart(db):
    with serving(db) as http:
        predicted = ask(http, 500, 512, 512).json()
        assert [ask(http, 500, 512, 512).json() for _ in range(3)] == [predicted] * 3

        store(db, [ONE])
        wait_for(lambda: metric(http, "answers") == 1)
        assert ask(http, 500, 512, 512).json() == predicted
        assert metric(http, "misses_solved") == 1, "a far problem's result changes nothing here"

        store(db, [Answer(basic(512, 512, 512), predicted["tiling"], "measured", 9.0, None)])
        wait_for(lambda: ask(http, 500, 512, 512).json()["source"] == "neighbour")
        store_crash(db, basic(500, 512, 512), predicted["tiling"])
        wait_for(lambda: ask(http, 500, 512, 512).json()["tiling"] != predicted["tiling"])
        for time_us in (8.0, 7.0):
            store(db, [Answer(basic(500, 512, 512), ONE.tiling, "measured", time_us, None)])
            wait_for(lambda wanted=time_us: ask(http, 500, 512, 512).json()["time_us"] == wanted)


def test_a_calibration_renews_predictions_but_not_to_a_tiling_that_failed(db):
    shipped, target = CostModel(), basic(500, 512, 512)
    store(db, [predicted_answer(shipped, target)])
    fit = {name: value * 1.01 for name, value in asdict(shipped.parameters_for(SOC)).items()}
    with serving(db) as http:
        before = ask(http, 70, 70, 70).json()
        with db.write() as connection:
            failed = predicted_answer(CostModel(Parameters(**fit)), target).tiling
            crash = Measurement(SOC, target.kernel, target.problem, failed, "cold", None, Status.CRASH)
            recording.record(connection, [crash])
            calibrations.save(connection, SOC.name, FORM, fit)
        fitted = Models.load(db).for_soc(SOC)
        expected = predicted_answer(fitted, basic(70, 70, 70)).to_json()
        assert expected != before
        wait_for(lambda: ask(http, 70, 70, 70).json() == expected)

        def renewed():
            with db.read() as connection:
                return (answer := answers.get(connection, target)).model == fitted.version and answer

        assert wait_for(renewed).tiling != failed


def test_old_predictions_that_come_with_a_restore_are_renewed(db, monkeypatch):
    monkeypatch.setattr("api.service.background.WRITE_SECONDS", 0.05)
    old = replace(ONE, source="model", model="0-earlier")

    def renewed():
        with db.read() as connection:
            return answers.get(connection, ONE.target).model != old.model

    store(db, [old])
    with serving(db):
        wait_for(renewed)
        with db.write() as connection:
            answers.save(connection, [old])
            changes.start_over(connection)
        wait_for(renewed)


def test_hits_go_on_and_misses_are_bounded_while_the_model_is_busy(db):
    store(db, [ONE])
    with serving(db, miss_queue=2, miss_cache=2) as http, ThreadPoolExecutor(3) as pool:
        worker = start_worker(http)
        with paused(worker):
            waiting = [pool.submit(ask, http, m) for m in (100, 200, 200)]
            wait_for(lambda: metric(http, "miss_queue") == 2)
            refused = ask(http, 300)
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
            problems = [{"m": m, "n": 1, "k": 1} for m in (1, 300)]
            hit, miss = http.post("/v1/tilings/batch", json={"soc": "910b3", "problems": problems}).json()[
                "results"
            ]
            assert (hit, miss["error"]["status"]) == (ONE.to_json(), 429)
            assert ask(http, 1).json() == ONE.to_json()
        assert [reply.result().status_code for reply in waiting] == [200] * 3
        assert metric(http, "miss_cache") == 2
        assert metric(http, "lookups_total", outcome="busy") == 2
        wait_for(lambda: 300 in demanded(http))

        worker.kill()
        assert ask(http, 300).is_success, "a dead worker is replaced"


def test_lookups_go_on_while_the_database_is_down(postgres, caplog):
    with Database(postgres.new_database()) as db:
        store(db, [ONE])
        with serving(db) as http:
            postgres.stop()
            try:
                wait_for(lambda: http.get("/healthz").json() == {"status": "ok", "database": "down"})
                assert ask(http, 1).json() == ONE.to_json()
                assert ask(http, 77).json()["source"] == "model"
                assert http.get("/v1/snapshot?soc=910b3").is_success
                listing = http.get("/v1/tilings")
            finally:
                postgres.start()
            assert listing.status_code == 503
            assert "cannot follow" in caplog.text
            assert PASSWORD not in listing.text + caplog.text
            store(db, [replace(ONE, time_us=1.5)])
            wait_for(lambda: ask(http, 1).json()["time_us"] == 1.5)
            wait_for(lambda: demanded(http) == {77: 1})


def test_the_index_sees_a_failure_whatever_its_id(any_db):
    store_crash(any_db, basic(2), ONE.tiling)
    with any_db.write() as connection:
        connection.execute(sa.update(measurements.measurements).values(id=50_000))
    index = Index(any_db)
    store_crash(any_db, basic(3), ONE.tiling)
    with any_db.write() as connection:
        connection.execute(sa.update(measurements.measurements).filter_by(problem="3x1x1").values(id=4))
    index.refresh()
    assert [len(index.resolver.failed.of(basic(m))) for m in (1, 2, 3)] == [0, 1, 1]


def test_a_row_that_was_checked_on_reading_is_still_refused_where_it_breaks_a_rule_or_fails(db):
    store(db, [ONE, replace(ONE, target=basic(2), tiling=ONE.tiling | {"l1_k": 65520})])
    resolver, narrow = Index(db).resolver, replace(ONE.target, soc=SOC.limited(1))
    store(db, [replace(ONE, tiling=ONE.tiling | {"cores": 2})])
    assert resolver.stored_answer(basic(2)) is None
    assert Index(db).resolver.stored_answer(narrow) is None
    assert resolver.stored_answer(ONE.target) == ONE
    resolver.failed.add([Failures(SOC.name, "catlass.basic", "1x1x1", json.dumps([ONE.tiling]))])
    assert resolver.stored_answer(ONE.target) is None


def test_the_index_sees_that_an_answer_was_deleted(db):
    store(db, [ONE, ANSWERS["tall"]])
    index = Index(db)
    with db.write() as connection:
        answers.delete(connection, ANSWERS["tall"].target)
    index.refresh()
    assert [row.problem for row in index.resolver.stored.rows()] == ["1x1x1"]
