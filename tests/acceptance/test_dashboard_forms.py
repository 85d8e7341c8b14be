"""Campaigns, uploads, the report and refusals in Chromium, at a phone's width and on a private service."""

import json
import re
import time

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from db import Database, changes, demand, workers
from db import campaigns as campaign_rows
from search_spaces import Problem
from tests.support.dashboard import (
    PHONE,
    SOC,
    answer,
    chromium,
    downloaded,
    fits_the_window,
    store,
    watched_page,
)
from tests.support.processes import TOKEN, Cli
from tuner import campaigns
from tuner.workloads import MAX_UPLOAD_BYTES, Entry, Workload

pytestmark = pytest.mark.slow

SIZES = {"hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 2, "vocab_size": 6400}
CONFIG = json.dumps(SIZES | {"model_type": "llama", "num_attention_heads": 4}).encode()
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1"


@pytest.fixture(scope="module")
def cli(tmp_path_factory):
    return Cli(tmp_path_factory.mktemp("forms"))


@pytest.fixture(scope="module")
def db(cli):
    with Database(cli.folder / "tilewright.db") as database:
        yield database


@pytest.fixture(scope="module")
def service(cli, db):
    with chromium() as browser, cli.serve(TILEWRIGHT_PRIVATE=1) as client:
        yield browser, client.base_url


@pytest.fixture
def page(service):
    with watched_page(*service, refused=[401, 404, 413, 422], viewport=PHONE) as opened:
        opened.goto(f"/signin?token={TOKEN}")
        yield opened
        assert fits_the_window(opened)


def start(db, *ms, **options):
    workload = Workload(tuple(Entry(Problem(m, 64, 64)) for m in ms))
    return campaigns.start(db, workload, SOC, "catlass", options=campaigns.CampaignOptions(**options))


def choose(page, name, content):
    page.locator("[name=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})


def test_a_campaign_shows_its_lost_worker_its_failures_and_what_it_did_not_measure(page, db):
    number = start(db, 3, 2, 1, runner="npu")
    ends = [
        {"state": "done", "reason": "the device cannot hold the operands"},
        {"state": "failed", "reason": "the compiler is missing"},
        {"state": "running", "worker": "npu7-41-ab"},
    ]
    with db.write() as connection:
        for position, end in enumerate(ends, 1):
            update = sa.update(campaign_rows.problems).filter_by(campaign=number, position=position)
            connection.execute(update.values(end))
    page.goto("/campaigns")
    expect(page.locator("#campaigns").get_by_text("1 failed")).to_be_in_viewport(ratio=1)
    page.locator(f"#campaign-{number}").click()
    expect(page.locator("#lost")).to_contain_text("npu7-41-ab")
    expect(page.locator("#unmeasured")).to_contain_text("cannot hold the operands")
    reason = page.locator("#failures").get_by_text("the compiler is missing")
    reason.scroll_into_view_if_needed()
    expect(reason).to_be_in_viewport(ratio=0.99)


def test_the_wall_time_does_not_end_the_time_left_of_the_model_runner(page, db):
    number, now = start(db, 1, 2, runner="model", wall_time_s=60), time.time()
    worker = workers.Member("laptop-1", "laptop", "model", None, None, "")
    with db.write() as connection:
        campaign_rows.change(connection, number, runner="model", started_at=now - 3600)
        update = sa.update(campaign_rows.problems).filter_by(campaign=number, position=1)
        connection.execute(update.values(state="done", finished_at=now))
        workers.beat(connection, worker, lost_after_s=600)
    page.goto(f"/campaigns/{number}")
    expect(page.locator("#summary")).to_contain_text(re.compile(r"Time left6\d min"))
    with db.write() as connection:
        workers.beat(connection, worker, lost_after_s=600, stopped=True)


def test_a_campaigns_tilings_are_its_own(page, db):
    store(db, answer("11x64x64", 5), answer("12x64x64", 5), answer("11x64x64", 1, "measured", "cann.matmul"))
    page.goto(f"/campaigns/{start(db, 11)}")
    page.get_by_role("link", name="See the tilings").click()
    expect(page.locator("#tilings tbody tr")).to_have_text([re.compile("11x64x64.*catlass.basic", re.S)])


def test_the_offered_command_serves_a_replay_campaign(page, cli, db):
    recording = cli.folder / "recorded.csv"
    recording.write_text("soc,kernel,m,n,k,time_us\nAscend910B3,catlass.basic,21,64,64,9\n")
    page.goto(f"/campaigns/{start(db, 21, replay=recording)}")
    with cli.background(*page.locator("pre").inner_text().split()[1:]):
        expect(page.locator("#state")).to_have_text("finished")
    expect(page.locator("#summary")).to_contain_text("1 measured")


def test_a_page_past_the_last_campaign_shows_the_last(page, db):
    start(db, 31)
    page.goto("/campaigns?page=5")
    expect(page.locator("#campaign-1")).to_be_visible()


def test_the_demand_has_a_total_and_is_tuned_once(page, db):
    wanted = [demand.Demand(SOC, "catlass", Problem(m, 64, 96), "warm", 2, m) for m in range(1, 24)]
    with db.write() as connection:
        demand.add(connection, wanted)
    page.goto("/campaigns")
    expect(page.locator("#demand header")).to_contain_text("23 problems of 46 calls")
    page.locator("#demand").get_by_role("link", name="Next").click()
    expect(page.locator("#demand tbody tr")).to_contain_text(["warm L2"] * 3)
    for _ in range(2):
        with page.expect_navigation():
            page.get_by_role("button", name="Tune the demand").click()
        expect(page.locator("#tuning")).to_be_in_viewport()
    (started,) = (each for each in campaigns.list_campaigns(db) if each.name == "demand")
    expect(page.locator("#tuning a")).to_have_text(f"campaign #{started.id}")


def test_an_upload_keeps_its_form_after_errors_and_a_double_click_starts_one_campaign(page, db):
    page.goto("/campaigns")
    page.get_by_text("For a config.json").click()
    for name, content, tp, tokens, message in [
        ("photo.png", PNG, "2", "", "photo.png is a binary file"),
        ("config.json", CONFIG, "2", "1,024", "Tokens: '1,024' has a thousands separator"),
        ("config.json", CONFIG, "3", "7 1024", "“Tensor parallel” 3"),
    ]:
        choose(page, name, content)
        page.get_by_label("Tensor parallel").fill(tp)
        page.get_by_label("Tokens").fill(tokens)
        page.get_by_role("button", name="Preview").click()
        expect(page.get_by_role("alert")).to_contain_text(message)
    page.get_by_label("Tensor parallel").fill("2")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#options")).to_contain_text(re.compile("tensor parallel 2 .* 7, 1024 tokens"))
    expect(page.get_by_role("row").filter(has_text="7x3200x256")).to_contain_text("lm_head")
    assert fits_the_window(page)

    name = "夜间\u3000调优"
    page.get_by_label("Name").fill(name)
    page.get_by_label("Trials a problem").fill("1000000")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text("Trials a problem: must be")
    page.get_by_label("Trials a problem").fill("5")
    page.get_by_role("button", name="Start").dblclick()
    expect(page.locator("#state")).to_be_visible()
    assert [each.budget for each in campaigns.list_campaigns(db) if each.name == name] == [5]
    page.goto("/data")
    expect(page.locator("#workloads tbody tr")).to_contain_text(name)


def test_a_configuration_takes_every_entry_of_the_scales_menu(page):
    page.goto("/campaigns")
    form = {"proof": page.locator("[name=proof]").first.input_value(), "soc": "910b3", "tokens": "1"}
    file = {"name": "config.json", "mimeType": "text/plain", "buffer": CONFIG}
    offered = page.locator("[name=quant] option").all_text_contents()[1:]
    assert len(offered) > 1
    for scales in offered:
        expect(
            page.request.post("/campaigns/preview", multipart=form | {"quant": scales, "file": file})
        ).to_be_ok()


def test_a_private_page_asks_for_the_token_and_then_opens(page):
    page.context.clear_cookies()
    page.goto("/data?page=1")
    expect(page.get_by_role("alert")).to_contain_text("This service is private")
    for token in ("wrong", TOKEN):
        page.get_by_label("Token").fill(token)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    assert page.url.endswith("/data?page=1")


def test_an_expired_sign_in_and_a_wrong_address_offer_a_way_on(page):
    page.goto("/campaign")
    expect(page.get_by_role("alert")).to_contain_text("There is no page at this address")
    page.get_by_role("link", name="Open Best tilings").click()
    page.get_by_role("link", name="Report", exact=True).click()
    choose(page, "config.json", CONFIG)
    page.context.clear_cookies()
    page.get_by_role("button", name="Show the report").click()
    page.get_by_role("alert").get_by_role("link", name="Sign in again").click()
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Show the report")).to_be_visible()


def test_an_oversized_upload_is_told_the_limit(page, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_UPLOAD_BYTES + 1)
    page.goto("/campaigns")
    page.locator("[name=file]").set_input_files(tmp_path / "huge.csv")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("an upload may hold 256 MiB")


def test_a_report_is_shown_and_saved_and_nothing_is_stored(page, db, shared):
    with db.read() as connection:
        before = changes.position(connection)
    page.goto("/report")
    for field in ("file", "against"):
        page.locator(f"[name={field}]").set_input_files(shared / "profiles/llm_train_bf16_kernel_details.csv")
    page.get_by_role("button", name="Show the report").click()
    expect(page.get_by_text("Making the report…")).to_be_visible()
    expect(page.locator(".report .problem").first).to_contain_text("4096x1024x151936")
    expect(page.locator(".report")).to_contain_text("Before and after")
    saved = downloaded(page, page.get_by_role("button", name="Download as one file")).read_text()
    assert saved.startswith("<!doctype html>")
    assert "4096x1024x151936" in saved
    with db.read() as connection:
        assert changes.position(connection) == before
