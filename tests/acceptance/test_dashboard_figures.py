"""What the dashboard says of answers, trials and the model, as Chromium shows it."""

import csv
import re
import zipfile
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from api.dashboard.links import problem_url, what_if_url
from db import Database, Status
from search_spaces import KERNELS, Problem, Target, get_soc
from tests.support.dashboard import SOC, add_trials, answer, chromium, downloaded, store, watched_page
from tests.support.processes import TOKEN, Cli
from tests.support.user_kernels import KNOBS, forget_kernels
from tuner.answers.prediction import predicted_answer
from tuner.answers.user_kernels import use_kernel_file
from tuner.cost_model import CostModel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    return Cli(tmp_path_factory.mktemp("figures"))


@pytest.fixture(scope="module")
def db(cli):
    """Each test stores problems with a K of its own."""
    with Database(cli.folder / "tilewright.db") as database:
        yield database


@pytest.fixture(scope="module")
def service(cli, db):
    with chromium() as browser, cli.serve() as client:
        yield browser, client.base_url


@pytest.fixture
def page(service):
    with watched_page(*service) as opened:
        yield opened


def test_a_faster_trial_that_lost_says_why_and_is_not_the_best_so_far(page, db):
    target = answer("1024x1024x1025", 1).target
    stock = target.stock()
    lucky, flaky, unknown = (stock | {"swizzle_offset": offset} for offset in (5, 6, 7))
    add_trials(
        db,
        target,
        (stock | {"l1_k": 4096}, 30, {}),
        (stock, 95, {}),
        *((lucky, time_us, {}) for time_us in (60, 120, 121)),
        (flaky, 40, {}),
        (flaky, None, {"status": Status.WRONG_RESULT}),
        (unknown, 50, {"l2": None}),
    )
    page.goto(problem_url(target))
    expect(page.locator("#summary")).to_contain_text("95.0 µs")
    rows = page.locator("#trials tbody tr")
    expect(rows.nth(0)).to_contain_text(re.compile(r"it is illegal: .* needs [\d,]+ bytes and has only"))
    expect(rows.nth(2)).to_contain_text("median: 120.0 µs over this one's 3 timings")
    expect(rows.nth(5)).to_contain_text("failed in another trial")
    expect(rows.nth(7)).to_contain_text("L2 policy is unknown")
    line, grey = (page.locator(f"#trials .{name}").first.bounding_box() for name in ("record", "ignored"))
    assert line["y"] + line["height"] < grey["y"]


def test_a_faster_kernel_that_lost_says_why(page, db):
    measured = answer("64x64x1026", 20, "measured")
    store(db, measured, answer("64x64x1026", 5, kernel="catlass.optimized"))
    page.goto(problem_url(measured.target))
    expect(page.locator("#kernels tbody tr").last).to_contain_text("ranks behind any measurement")


def test_a_deep_problem_is_not_called_too_small_and_its_map_has_the_outputs_shape(page):
    target = answer("192x128x24576", 1).target
    page.goto(what_if_url(target, target.stock()))
    expect(page.locator(".verdict")).not_to_contain_text(re.compile("too small|launch"))
    box = page.locator(".tile-map").bounding_box()
    assert box["height"] / box["width"] == pytest.approx(192 / 128, rel=0.02)


def test_a_timing_of_unknown_l2_policy_counts_once(page, db):
    target = answer("64x64x1027", 1).target
    add_trials(db, target, (target.stock(), 12, {"l2": None}))
    page.goto("/?shape=1027")
    expect(page.locator("#totals .bars a")).to_have_count(1)
    expect(page.locator("#totals")).to_contain_text(re.compile(r"cold or warm L2.*1 problem.*12.0 µs", re.S))
    page.get_by_label("L2").first.select_option("warm")
    expect(page.locator("#totals header")).to_contain_text("3, warm L2")
    add_trials(db, target, (target.stock(), 15, {}))
    page.goto("/?shape=1027")
    expect(page.locator("#totals .bars a")).to_contain_text(["cold", "warm"])


def test_efficiency_does_not_depend_on_the_order_of_tied_rows(page, db):
    for soc, times in (("910b1", (10, 10, 10, 10, 320)), ("910b2", (320, 10, 10, 10, 10))):
        target = answer("16x16x1024", 1, soc=get_soc(soc)).target  # Block order is nothing to one tile.
        tilings = [target.stock() | {"swizzle_offset": offset} for offset in range(1, 6)]
        add_trials(db, target, *((tiling, us, {}) for tiling, us in zip(tilings, times, strict=True)))
    page.goto("/model")
    for soc in ("910B1", "910B2"):
        expect(page.get_by_role("row").filter(has_text=soc).get_by_role("cell").last).to_have_text("0.500")


def test_a_row_has_its_interval_its_note_its_share_of_the_bandwidth_and_its_gain(page, db):
    target = answer("1x8192x1028", 1).target
    predicted = replace(predicted_answer(CostModel(), target), note="The gain is uncertain.")
    store(db, predicted)
    share = SOC.memory_us(target.problem) / predicted.time_us
    interval = f"{predicted.low_us:.1f}–{predicted.high_us:.1f}"
    page.goto("/?shape=1028")
    expect(page.locator("#tilings tbody tr")).to_contain_text(
        re.compile(rf"{interval}\s+{share:.0%} bandwidth")
    )
    path = downloaded(page, page.get_by_role("link", name="Download CSV"))
    (row,) = csv.DictReader(path.read_text().splitlines())
    assert float(row["gain"]) == pytest.approx(predicted.stock_us / predicted.time_us, abs=1e-3)
    assert float(row["share_of_bandwidth"]) == pytest.approx(share, abs=1e-3)
    expect(page.get_by_title(predicted.note)).to_have_text("*")
    page.locator("a[data-row]").click()
    expect(page.locator("#answer-note")).to_have_text(predicted.note)
    expect(page.locator("#summary")).to_contain_text(re.compile(rf"{interval}\s+Share of bandwidth"))


def test_the_ranges_of_m_are_those_that_clients_get(page):
    served = page.request.get("/v1/ranges?soc=910b3&kernel=catlass.basic&m=100&n=512&k=1024").json()
    page.goto(problem_url(answer("100x512x1024", 1).target))
    page.get_by_role("link", name="Ranges of M").click()
    page.wait_for_url("**/ranges?*")
    cells = page.locator("#ranges tbody td:first-child").all_inner_texts()
    assert [int(cell.split()[-1]) for cell in cells] == [each["last_m"] for each in served["ranges"]]
    expect(page.locator("#ranges tr[aria-current]")).to_have_count(1)


def test_what_if_takes_a_type_for_the_weights(page):
    page.goto("/what-if?shape=16x512x512&kernel=catlass.w8a16&weight_dtype=int8&quant=per_channel")
    expect(page.get_by_label("Weights")).to_have_value("int8")
    page.get_by_label("Transposed B").check()
    expect(page.locator("#asked")).to_contain_text(re.compile("NT .*weight_dtype=int8"))


def test_a_kernel_with_no_model_shows_no_figure_that_nobody_knows(page, cli, db, request):
    request.addfinalizer(forget_kernels)
    (cli.folder / "gemm.toml").write_text(KNOBS)
    kernel = use_kernel_file(cli.folder / "gemm.toml", db.name).kernel
    target = Target(get_soc("cpu"), kernel, Problem(64, 64, 1029))
    add_trials(db, target, ({"rows": 8, "depth": 4}, 100, {}), (target.stock(), 250, {}))
    page.goto("/data")
    expect(page.locator("#users-kernels")).to_contain_text("m % rows == 0")
    page.get_by_role("link", name="acme.gemm").click()
    expect(page.locator("#tilings tbody tr")).to_contain_text("2.50x")
    expect(page.locator("#tilings tbody tr")).not_to_contain_text("%")
    expect(page.locator("#roofline")).to_have_count(0)
    page.goto(problem_url(replace(target, problem=Problem(32, 64, 64))))
    expect(page.locator("#summary")).to_contain_text("no time")
    expect(page.locator("#native")).to_contain_text('"rows": 8')
    page.get_by_role("link", name="Change the tiling").click()
    expect(page.locator("#summary")).to_contain_text("can only be measured")


def test_imports_are_listed_and_their_folders_only_after_signing_in(page, cli):
    path = cli.folder / "night.csv"
    path.write_text("soc,kernel,m,n,k,time_us\nAscend910B3,catlass.basic,64,64,1030,9\n")
    page.goto("/data")
    cli("import", path)
    expect(page.locator("#imports tbody tr")).to_contain_text(re.compile(r"\snight.csv.*in use", re.S))
    cli("db", "forget", "--import", 1, "--yes")
    page.goto(f"/signin?token={TOKEN}")
    page.goto("/data")
    expect(page.locator("#imports tbody tr")).to_contain_text(re.compile(rf"{path}.*forgotten", re.S))


def test_the_menus_bank_takes_warm_timings_as_the_command_does(page, db):
    target = Target(get_soc("910b4"), KERNELS["cann.matmul"], Problem(512, 512, 512), "warm")
    tiling = predicted_answer(CostModel(), target).tiling
    add_trials(db, target, (tiling, 15, {"l2": "warm"}), (None, 20, {"l2": "warm"}))
    store(db, answer("1x64x64", 99, soc=target.soc))
    page.goto("/?soc=910b4")
    page.get_by_text("Export", exact=True).click()
    with zipfile.ZipFile(downloaded(page, page.get_by_role("button", name="CANN bank"))) as bank:
        assert any(name.endswith(".json") for name in bank.namelist())
