"""A user's kernel is a kernel like any other: searched, stored, served and exported."""

import json
import sqlite3

import httpx
import optuna
import optuna_dashboard
import pytest

from db import measurements, user_kernels
from search_spaces import KERNELS, InputError, Problem, get_kernel, get_soc, targets_for
from tests.support.headers import Header, needs_compiler
from tests.support.processes import ROOT, wait_for
from tests.support.service import serving
from tests.support.user_kernels import BEST, BOWL, KNOBS, MEASURE, forget_kernels
from tilewright_client import Client
from tuner.answers import lookup, open_database
from tuner.answers.user_kernels import use_kernel
from tuner.cost_model.calibration import calibrate
from tuner.exports import cpp, optuna_studies, snapshot

CPU = get_soc("cpu")
QUERY = {"soc": "cpu", "kernel": "acme.gemm", "m": 64, "n": 64, "k": 64}
LIKE = """
name = "acme.gemm"
like = "catlass.basic"
[measure]
run = ["sh", "bench.sh", "{l1_m}", "{l1_n}", "{l1_k}"]
"""


def look(lab, shape="64x64x64", kernel="acme.gemm", soc="cpu"):
    targets = targets_for(get_soc(soc), use_kernel(kernel, lab.db), Problem.from_shape(shape))
    with open_database(lab.db) as db:
        return lookup(db, targets)


def test_a_refusal_on_cpu_asks_for_a_kernel_only_while_none_is_known(lab):
    lab.write(KNOBS.replace("m % rows == 0", "not bias") + MEASURE)
    with pytest.raises(InputError, match="takes only a kernel of your own"):
        targets_for(CPU, "catlass", Problem(64, 64, 64))
    lab.tune(budget=1)
    with pytest.raises(InputError, match="no kernel takes it on cpu"):
        targets_for(CPU, "acme.gemm", Problem(64, 64, 64, bias=True))


def test_another_process_answers_by_name_and_holds_no_command(lab):
    lab.write()
    [answer] = lab.tune().answers
    assert (answer.tiling, answer.source, answer.time_us, answer.stock_us) == (BEST, "measured", 100, 230)
    forget_kernels()
    assert look(lab).tiling == BEST
    assert "bench.sh" not in "".join(sqlite3.connect(lab.db).iterdump())
    ran = lab.lines("ran.log")
    by_name = lab.tune("128x64x64", kernel="acme.gemm")
    assert lab.lines("ran.log") == ran
    assert "give its file" in by_name.plan.notes[0]


def test_a_stored_row_cannot_bring_a_command(lab, db):
    document = {
        "name": "acme.gemm",
        "knobs": {"x": [1]},
        "measure": {"run": ["touch", str(lab.folder / "made")]},
    }
    with db.write() as connection:
        user_kernels.save(connection, user_kernels.KernelRow("acme.gemm", json.dumps(document), "sha-0"))
    with pytest.raises(InputError, match="unknown kernel"):
        lab.tune(kernel="acme.gemm")
    assert not (lab.folder / "made").exists()


def test_an_untuned_shape_gets_the_nearest_legal_winner_or_stock_with_no_time(lab):
    lab.write()
    lab.tune()
    found = [look(lab, shape).to_json() for shape in ("80x64x64", "8192x8192x8", "63x64x64")]
    assert [(each["source"], each["tiling"], each["time_us"]) for each in found] == [
        ("neighbour", BEST, None),
        ("neighbour", BEST, None),
        ("fallback", {"rows": 1, "depth": 1}, None),
    ]


def test_where_winner_and_stock_are_illegal_a_shape_gets_the_closest_that_never_failed(lab):
    knobs = KNOBS.replace("rows = 1\n", "rows = 32\n").replace("[1, 2, 3, 4, 5, 6]", "[1, 4]")
    lab.write(knobs + MEASURE, "[ $1 = 4 ] && echo status=wrong_result; " + BOWL)
    lab.tune((64, 64, 64))
    assert look(lab, "12x64x64").tiling == {"rows": 2, "depth": 4}


def test_with_like_the_search_goes_on_where_the_model_sees_no_hope(lab):
    knobs = "[knobs]\nx = [16, 32, 64, 128]\ny = [32, 64, 128, 256]\n[as]\nl1_m = 'x'\nl1_n = 'y'\n[measure]"
    text = LIKE.replace("[measure]", knobs).replace("{l1_m}", "{x}").replace('{l1_n}", "{l1_k}', "{y}")
    lab.write(text, "echo time_us=$(($1 + $2 == 48 ? 50 : 60000 / ($1 + $2)))")
    assert lab.tune("1024x1024x1024", soc="910b3").answers[0].tiling == {"x": 16, "y": 32}


def test_a_problem_that_no_tiling_fits_is_skipped(lab):
    lab.write(KNOBS.replace("m % rows", "m % (2 * rows)") + MEASURE)
    result = lab.tune(["63x64x64", "64x64x64"], budget=2)
    assert len(result.answers) == 1
    assert "no tiling meets the rules" in result.skipped[0].reason


def test_editing_a_source_or_a_command_makes_answers_stale(lab):
    lab.write()
    lab.tune()
    for text, script in (
        (KNOBS + MEASURE, BOWL + "\n"),
        (KNOBS + MEASURE.replace('"sh"', '"/bin/sh"'), BOWL),
    ):
        assert look(lab, kernel=lab.write(text, script)).stale
        assert not look(lab, kernel=lab.write()).stale
    assert not look(lab, kernel=lab.write(KNOBS)).stale
    lab.write(script="echo time_us=$((500 + $1 + $2))")
    [answer] = lab.tune().answers
    assert (answer.time_us, answer.stale) == (502, False)


def test_editing_the_knobs_loses_nothing(lab):
    lab.write()
    lab.tune()
    narrowed = look(lab, kernel=lab.write(KNOBS.replace("8, ", "") + MEASURE))
    assert (narrowed.source, narrowed.stale) == ("measured", False)
    assert narrowed.tiling["rows"] != 8
    added = KNOBS.replace("[stock]", "unroll = [1, 2]\n[stock]\nunroll = 2") + MEASURE
    assert look(lab, kernel=lab.write(added)).tiling == BEST | {"unroll": 2}
    lab.tune(budget=4)
    assert look(lab, kernel=lab.write()).tiling == BEST


def test_what_one_shape_taught_helps_the_next(lab):
    wide = KNOBS.replace("[1, 2, 3, 4, 5, 6]", str(list(range(1, 41)))) + MEASURE
    lab.write(wide)
    lab.tune(budget=20)
    first = len(lab.lines("ran.log"))
    lab.tune("128x64x64", budget=10)
    depths = [int(line.split()[1]) for line in lab.lines("ran.log")]
    assert max(depths[first:]) <= 10 < max(depths[:8])


def test_the_search_leaves_the_sample_of_a_huge_space(lab):
    names = "abcdefghij"
    knobs = "".join(f"{name} = {list(range(8))}\n" for name in names)
    run = ["sh", "-c", "echo time_us=$((1 + " + " + ".join(f"{{{name}}}" for name in names) + "))"]
    lab.write(f'name = "acme.gemm"\n[knobs]\n{knobs}[measure]\nrun = {run}')
    [answer] = lab.tune(budget=48).answers
    assert (
        answer.time_us < 1 + get_kernel("acme.gemm").seeds(answer.target.problem, CPU).matrix().sum(1).min()
    )


@pytest.mark.parametrize(("name", "kind"), [("tpe", "TPESampler"), ("random", "RandomSampler")])
def test_optunas_samplers_choose_legal_untried_tilings(lab, monkeypatch, name, kind):
    asked, sampler = [], getattr(optuna.samplers, kind)
    monkeypatch.setattr(sampler, "before_trial", lambda *_: asked.append(1))
    lab.write()
    lab.tune("24x64x64", budget=14, sampler=name)
    tried = [tuple(line.split()[:2]) for line in lab.lines("ran.log")][:12]
    assert len(set(tried)) == 12
    assert all(24 % int(rows) == 0 for rows, _ in tried)
    assert len(asked) >= 10


def test_with_like_the_model_starts_the_search_and_learns_nothing_from_it(lab, db):
    lab.write(LIKE, 'echo "$@" >> ran.log; echo time_us=$(($1 + $2))')
    predicted = look(lab, "1024x2048x512", lab.path, "910b3")
    assert predicted.source == "model"
    assert lab.tune("1024x2048x512", budget=4, soc="910b3").answers[0].source == "measured"
    assert "{l1_m} {l1_n} {l1_k}".format_map(predicted.tiling) in lab.lines("ran.log")[:2]
    assert calibrate(db, get_soc("910b3")).timings == 0


def test_a_running_service_learns_the_kernel_and_its_edits(lab, db):
    with serving(db) as http:
        assert http.get("/v1/tiling", params=QUERY).status_code == 422
        lab.write()
        lab.tune()
        forget_kernels()
        wait_for(lambda: http.get("/v1/tiling", params=QUERY).json().get("source") == "measured")
        with Client(str(http.base_url), soc="cpu") as client:
            wait_for(lambda: client.lookup(64, 64, 64, kernel="acme.gemm").tiling == BEST)
        assert http.get("/v1/tiling", params=QUERY | {"kernel": str(lab.path)}).status_code == 422
        assert "rows=8" in http.get("/?soc=cpu").text
        assert "rows=8" in http.get("/problem?soc=cpu&kernel=acme.gemm&shape=64x64x64").text
        look(lab, kernel=lab.write(script=BOWL + "\n"))
        wait_for(lambda: http.get("/v1/tiling", params=QUERY).json()["stale"])


@needs_compiler
def test_snapshots_and_headers_hold_its_winners(lab):
    lab.write(KNOBS.replace("m % rows == 0", "rows * depth < 99") + MEASURE)
    lab.tune(bias=True)
    forget_kernels()
    with open_database(lab.db) as db:
        snapshot.export(db, CPU, lab.folder / "snapshot.json")
        cpp.export(db, CPU, lab.folder / "gemm.h", kernel="acme.gemm")
    with Client(snapshot=lab.folder / "snapshot.json") as client:
        assert client.lookup(64, 64, 64, kernel="acme.gemm", bias=True).tiling == BEST
    header = Header(lab.folder / "gemm.h", KERNELS["acme.gemm"])
    tuned, other = header.ask([Problem(64, 64, 64, bias=True), Problem(5, 6, 7)])
    assert (tuned.tiling, other.tiling, other.source) == (BEST, {"rows": 1, "depth": 1}, "fallback")


def test_the_custom_operators_file_keeps_catlasss_dispatch(lab):
    lab.tune(kernel=ROOT / "examples/custom_op/custom_op.toml", soc="910b3", runner="model")
    with open_database(lab.db) as db:
        cpp.export(db, get_soc("910b3"), lab.folder / "op.h", kernel="example.custom_op", max_variants=2)
    header = (lab.folder / "op.h").read_text()
    assert "TILEWRIGHT_EXAMPLE_CUSTOM_OP_FP16" in header
    assert "dispatch_int8" in header


def test_optuna_dashboard_opens_the_exported_studies(lab, db):
    lab.write(script="[ $2 -gt 4 ] && exit 1\n" + BOWL)
    lab.tune(["64x64x64", "32x64x64"])
    path = lab.folder / "studies.db"
    for _ in range(2):
        report = optuna_studies.export(db, CPU, path)
    with db.read() as connection:
        assert report.rows == len(list(measurements.of_soc(connection, CPU)))
    dashboard = httpx.WSGITransport(optuna_dashboard.wsgi(f"sqlite:///{path}"))
    http = httpx.Client(transport=dashboard, base_url="http://127.0.0.1")
    studies = http.get("/api/studies").json()["study_summaries"]
    assert len(studies) == 2
    study = http.get(f"/api/studies/{studies[0]['study_id']}").json()
    assert study["best_trials"][0]["values"] == [100]
    assert {trial["state"] for trial in study["trials"]} == {"Complete", "Fail"}
    with pytest.raises(InputError, match="left as it is"):
        optuna_studies.export(db, CPU, lab.db)
