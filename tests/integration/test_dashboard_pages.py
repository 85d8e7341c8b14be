import csv
import io
import json
import re
import zipfile
from dataclasses import replace
from pkgutil import iter_modules

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from api.dashboard.labels import in_form_words
from api.dashboard.links import problem_url, what_if_url
from api.dashboard.routes.exports import FORMATS
from api.service.app import create_app
from db import Database, Status, answers, demand
from search_spaces import KERNELS, Problem, Table, Target, get_soc
from tests.support.dashboard import SOC, add_trials, answer, store, text_of
from tests.support.kernel_cases import settings_taken, target_of
from tests.support.processes import TOKEN
from tilewright.cli.commands import export
from tuner import campaigns
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel, shortlist

MARKUP = "<img src=x onerror=alert(1)>"
WORKLOAD = b"m,n,k,calls\n64,128,256,3\n128,128,256,4\n"


@pytest.fixture
def site(db):
    with TestClient(create_app(db, TOKEN)) as client:
        yield client


@pytest.fixture(scope="module")
def common_db(tmp_path_factory):
    with Database(tmp_path_factory.mktemp("pages") / "tilewright.db") as db:
        store(db, answer("1x64x64", 1, "measured"))
        yield db


@pytest.fixture(scope="module")
def common(common_db):
    """One service, and so one process for the model, for tests that other answers do not disturb."""
    with TestClient(create_app(common_db, TOKEN)) as client:
        yield client


def sign_in(site):
    return {"proof": re.search(r'name="proof" value="(\w+)"', site.get(f"/signin?token={TOKEN}").text)[1]}


def upload(site, form, content=WORKLOAD, name="layers.csv"):
    return site.post("/campaigns/preview", data=form | {"soc": "910b3"}, files={"file": (name, content)})


@pytest.mark.parametrize(
    ("path", "command"), [("/", "tune"), ("/model", "import"), ("/campaigns", "campaign start")]
)
def test_an_empty_database_shows_the_command_that_fills_it(site, db, path, command):
    page = site.get(path)
    assert f"tilewright {command} " in page.text
    assert db.name not in page.text
    assert "default-src 'none'" in page.headers["content-security-policy"]
    sign_in(site)
    assert re.search(f"tilewright {command} .* --db {re.escape(db.name)}", text_of(site.get(path).text))


def test_why_the_database_failed_is_told_only_after_signing_in(site, db):
    with db.write() as connection:
        connection.execute(sa.text("DROP TABLE measurements"))
    page = site.get("/model")
    assert (page.status_code, db.name in page.text) == (503, False)
    sign_in(site)
    assert db.name in site.get("/model").text


@pytest.mark.parametrize("later", [{"kernel": "catlass.later"}, {"soc": "Ascend999"}])
def test_an_answer_of_a_later_release_is_passed_over(db, later):
    store(db, answer("1x64x64", 1, "measured"), answer("2x64x64", 1, "measured"))
    with db.write() as connection:
        connection.execute(sa.update(answers.answers).filter_by(m=2).values(later))
    assert "1–1 of 1" in TestClient(create_app(db, TOKEN)).get("/").text


def test_what_if_opens_with_a_kernel_that_runs_on_the_stored_soc(site, db):
    target = Target(get_soc("Ascend310P3"), KERNELS["ascendc.matmul"], Problem(64, 64, 64))
    store(db, predicted_answer(CostModel(), target))
    assert "Tiling for ascendc.matmul" in site.get("/what-if?shape=64x64x64").text


def test_pages_stay_out_of_the_api_description(common):
    assert not {"/", "/signin", "/campaigns", "/export"} & set(common.get("/openapi.json").json()["paths"])


def test_every_page_works_on_both_databases(any_db):
    stored = answer("64x128x256", 12.5, "measured")
    store(any_db, stored, calls=3)
    add_trials(any_db, stored.target, (stored.tiling, 12.5, {}), (None, 20, {}))
    with TestClient(create_app(any_db, TOKEN)) as site:
        for path in ("/", "/tilings.csv", problem_url(stored.target), "/model"):
            assert "12.5" in site.get(path).text, path


def test_paging_and_sorting_keep_the_filters(site, db):
    store(db, *(answer(f"{m}x64x64", m) for m in range(1, 121)))
    page = site.get("/?shape=11-120x*&sort=time&page=2").text
    assert re.findall(r'data-row href="[^"]*shape=(\d+)', page) == [str(m) for m in range(61, 111)]
    assert 'rel="next" href="/?shape=11-120x*&amp;sort=time&amp;page=3"' in page
    assert 'href="/?shape=11-120x*&amp;sort=-time"' in page
    assert "101–120 of 120" in site.get("/?page=999").text


def test_the_csv_is_the_whole_view_and_keeps_predictions_and_formulas_apart(site, db):
    store(db, *(answer(f"{m}x64x64", m) for m in range(2, 700)))
    store(db, answer("1x64x64", 1, "measured"), calls=5, op_type="=SUM(A1)")
    rows = list(csv.DictReader(io.StringIO(site.get("/tilings.csv?sort=time&shape=1-600x*").text)))
    assert [int(row["m"]) for row in rows] == list(range(1, 601))
    assert [(row["measured_us"], row["predicted_us"]) for row in rows[:2]] == [("1.0", ""), ("", "2.0")]
    assert rows[0]["op_type"] == "'=SUM(A1)"


def test_a_prediction_of_an_earlier_model_is_pointed_out(db):
    site = TestClient(create_app(db, TOKEN))  # Never started, so nothing renews the prediction meanwhile.
    old = replace(answer("64x128x256", 1), model="earlier")
    rival = predicted_answer(CostModel(), answer("64x128x256", 1, kernel="catlass.optimized").target)
    store(db, old, rival, *(answer(f"{m}x64x64", 9) for m in range(1, 51)))
    first, second = (text_of(site.get(f"/?page={page}").text) for page in (1, 2))
    assert "hold 1 outdated prediction," in first  # The row is on the next page, but the totals hold it.
    assert (first.count("outdated"), second.count("outdated")) == (1, 2)
    rows = csv.DictReader(io.StringIO(site.get("/tilings.csv").text))
    assert [row["n"] for row in rows if row["note"].startswith("Outdated")] == ["128"]
    kernels = text_of(site.get(problem_url(rival.target)).text).partition("Kernels for this problem")[2]
    assert f"catlass.optimized predicted {rival.time_us:.1f} catlass.basic outdated 1.0" in kernels
    store(db, predicted_answer(CostModel(), old.target))
    assert "outdated" not in site.get("/").text


def test_an_unexpected_fault_gives_a_browser_a_page_with_a_way_on(db, monkeypatch):
    site = TestClient(create_app(db, TOKEN), raise_server_exceptions=False)
    monkeypatch.setattr("db.imports.listed", lambda connection: 1 / 0)
    page = site.get("/data", headers={"Accept": "text/html"})
    assert page.status_code == 500
    assert "log says why. Go back Open Best tilings" in text_of(page.text)
    assert site.get("/data").text == "Internal Server Error"


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_every_kernel_draws(common, kernel):
    target = target_of(kernel, *settings_taken(kernel)[0], (256, 256, 256))
    for url in (problem_url(target), what_if_url(target, None)):
        page = common.get(url).raise_for_status().text
        assert "Tile 0 at row 0, column 0" in page
        assert "L0C" in page


@pytest.mark.parametrize("shape", ["1x1x1", "262144x131072x64", "16777216x16777216x1"])
def test_extreme_problems_draw_at_a_bounded_size(common, shape):
    page = common.get(f"/problem?soc=910b3&kernel=catlass.basic&shape={shape}").raise_for_status()
    assert "Tile 0 at row 0, column 0" in page.text
    assert len(page.content) < 1 << 20


def test_a_problem_lists_its_failures_as_text(common, common_db):
    best = answer("64x128x256", 12.5, "measured")
    store(common_db, best, calls=2, observed_us=30, op_type=MARKUP)
    failure = {"status": Status.COMPILE_ERROR, "detail": MARKUP, "host": MARKUP}
    add_trials(common_db, best.target, (best.tiling, None, failure), (best.tiling, 12.5, {}))
    page = common.get(problem_url(best.target)).text
    assert MARKUP not in page
    assert f"compile error {MARKUP}" in text_of(page)
    assert 'class="record"' in page


def test_a_win_of_the_vendors_tiling_is_not_drawn(common, common_db):
    vendor = answer("64x128x256", 9, "measured", "cann.matmul", stock_us=9)
    store(common_db, vendor)
    page = common.get(problem_url(vendor.target)).text
    assert "Keep the vendor's tiling" in page
    assert "Output tiles" not in page


def test_what_if_gives_the_prediction_or_the_broken_rules(common):
    stock = answer("512x512x512", 1)
    predicted_us = CostModel().predict_one(stock.target, stock.tiling)
    assert f"predicted {predicted_us:,.1f} µs" in text_of(
        common.get(what_if_url(stock.target, stock.tiling)).text
    )
    too_deep = stock.tiling | {"l1_k": 4096}
    page = text_of(common.get(what_if_url(stock.target, too_deep)).text)
    ((name, rule),) = stock.target.violations(too_deep).items()
    assert f"{name} {rule}" in page
    assert "Native form" not in page


def test_what_if_says_what_was_measured_and_does_not_call_a_failed_tiling_illegal(site, db):
    target = answer("512x512x512", 1).target
    crashed = target.stock() | {"swizzle_offset": 5}
    add_trials(db, target, (target.stock(), 12.5, {}), (crashed, None, {"status": Status.CRASH}))
    assert "was measured at 12.5 µs" in text_of(site.get(what_if_url(target, target.stock())).text)
    page = text_of(site.get(what_if_url(target, crashed)).text)
    assert "failed in a trial" in page
    assert not re.search("illegal|was measured at|Native form", page)


def test_a_command_in_a_message_keeps_its_options():
    message = "check --soc, or run `tilewright tune --soc cpu`"
    assert in_form_words(message) == "check “SoC”, or run `tilewright tune --soc cpu`"


def test_the_model_page_gives_the_error_of_this_database(site, db):
    target = answer("512x512x512", 1).target
    tilings = list(shortlist(CostModel(), target)[0].take(slice(6)))
    times = CostModel().predict(target, Table.of(tilings))
    add_trials(
        db, target, *((tiling, 2 * us, {}) for tiling, us in zip(tilings, times.tolist(), strict=True))
    )
    page = text_of(site.get("/model").text)
    assert "Median error 50%" in page
    assert "hopeful -50% Efficiency of its picks 1.000" in page


@pytest.mark.parametrize(
    "path",
    [
        f"/?shape={MARKUP}",
        "/?page=x",
        "/tilings.csv?soc=910b3/x",
        f"/problem?soc={MARKUP}",
        "/problem?soc=910b3&shape=0x1x1",
        f"/what-if?shape={MARKUP}&dtype={MARKUP}",
        "/what-if?kernel=catlass.basic&l1_m=wide",
        "/what-if?kernel=catlass.quant",
        "/?campaign=7",
        "/ranges?soc=910b3&shape=1x1",
        "/campaigns?tuning=x",
        "/export?format=pdf&soc=910b3",
        "/export?format=csv&soc=910b1",
    ],
)
def test_bad_input_gets_a_page_that_says_why(common, path):
    page = common.get(path)
    assert page.status_code == 422
    assert 'role="alert"' in page.text
    assert MARKUP not in page.text


@pytest.mark.slow
def test_every_export_format_downloads(site, db):
    ours = answer("512x512x512", 10, "measured", stock_us=12)
    row = predicted_answer(CostModel(), replace(ours.target, kernel=KERNELS["cann.matmul"]))
    store(db, answer("64x64x64", 5, "measured", "catlass.optimized"))
    store(db, ours, replace(row, source="measured", time_us=15, stock_us=20))
    add_trials(db, ours.target, (ours.tiling, 10, {}))
    add_trials(db, row.target, (row.tiling, 15, {}), (None, 20, {}))
    assert {*FORMATS, "bundle"} == {name.replace("_", "-") for _, name, _ in iter_modules(export.__path__)}
    notes = {"cpp": "// Stored problems: 1 measured", "torch": "# Left to torch_npu: "}
    for name, chosen in FORMATS.items():
        got = site.get(f"/export?format={name}&soc=910b3&kernel=catlass.basic&l2=cold")
        assert got.headers.get("content-disposition") == f'attachment; filename="{chosen.file_name}"', (
            got.text
        )
        if name == "cann-bank":
            assert any(file.endswith(".json") for file in zipfile.ZipFile(io.BytesIO(got.content)).namelist())
        else:
            assert "512" in got.text
        assert got.text.startswith(notes.get(name, ""))


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/report", "/report"),
        ("/?sort=gain", "/?sort=gain"),
        *((to, "/campaigns") for to in ("//a", "/\\a", "a:b", "")),
    ],
)
def test_signing_in_leads_only_to_the_services_own_pages(common, wanted, reached):
    reply = common.post("/signin", data={"token": TOKEN, "to": wanted}, follow_redirects=False)
    assert reply.headers["location"] == reached


def test_programs_keep_their_json_for_a_wrong_address(common):
    assert common.get("/nowhere").json() == {"detail": "Not Found"}
    assert common.get("/v1/nowhere", headers={"Accept": "text/html"}).json() == {"detail": "Not Found"}


def test_sign_in_sets_a_guarded_cookie_that_is_not_the_token(site):
    assert site.post("/signin", data={"token": "wröng"}).status_code == 401
    assert not site.cookies
    cookie = site.post("/signin", data={"token": TOKEN}, follow_redirects=False).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=lax" in cookie
    assert TOKEN not in cookie + site.get("/campaigns").text


@pytest.mark.parametrize("path", ["preview", "preview/key", "demand", "1/cancel", "1/resume"])
def test_a_write_needs_both_the_cookie_and_the_forms_proof(common, path):
    form = sign_in(common)
    assert common.post(f"/campaigns/{path}").status_code == 403
    assert common.post(f"/campaigns/{path}", data={"proof": "guess"}).status_code == 403
    common.post("/signout", data=form)
    assert common.post(f"/campaigns/{path}", data=form).status_code == 401


def test_a_preview_starts_one_campaign_which_can_be_cancelled_and_resumed(site, db):
    form = sign_in(site)
    preview = upload(site, form)
    assert "2 problems of 7 calls" in preview.text
    assert campaigns.list_campaigns(db) == []
    assert site.post(preview.url, data=form | {"budget": "0"}).status_code == 422
    started = site.post(preview.url, data=form | {"name": MARKUP, "budget": "5", "minutes": "2"})
    assert site.post(preview.url, data=form).url == started.url
    (campaign,) = campaigns.list_campaigns(db)
    assert (campaign.name, campaign.total, campaign.budget, campaign.wall_time_s) == (MARKUP, 2, 5, 120)
    assert MARKUP not in started.text + site.get("/campaigns").text
    assert "No live worker" in started.text
    for verb, state in (("cancel", "cancelled"), ("resume", "queued")):
        assert f'id="state">{state}<' in site.post(f"/campaigns/{campaign.id}/{verb}", data=form).text
    assert site.get(f"/campaigns/{10**30}").status_code == 404


def test_a_models_config_takes_the_forms_options(common):
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 2, "vocab_size": 6400}
    config = json.dumps(sizes | {"model_type": "llama", "num_attention_heads": 4}).encode()
    page = upload(common, sign_in(common) | {"tp": "2", "tokens": "7, 9"}, config, "config.json")
    assert {"7x3200x256", "9x256x512"} <= set(text_of(page.text).split())


def test_a_broken_upload_names_its_line(common):
    page = upload(common, sign_in(common), b"m,n,k\n1,2,three\n", MARKUP)
    assert page.status_code == 422
    assert MARKUP not in page.text
    assert "line 2, column k" in page.text


def test_one_click_tunes_the_demand(site, db):
    with db.write() as connection:
        demand.add(connection, [demand.Demand(SOC, "catlass", Problem(7, 64, 64), "cold", 9, 2.0)])
    assert "7x64x64" in site.get("/campaigns").text
    site.post("/campaigns/demand", data=sign_in(site))
    assert [campaign.total for campaign in campaigns.list_campaigns(db)] == [1]
