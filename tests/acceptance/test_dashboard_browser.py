"""The dashboard in Chromium, against a real service and a real worker."""

import csv
import re

import pytest
from playwright.sync_api import expect

from db import Database
from tests.support.dashboard import (
    PHONE,
    answer,
    chromium,
    downloaded,
    fits_the_window,
    held_replies,
    store,
    watched_page,
)
from tests.support.processes import TOKEN, Cli

pytestmark = pytest.mark.slow

PROBLEM = "soc=Ascend910B3&shape=1024x4096x4096&kernel=catlass.basic"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def filled(browser, tmp_path_factory):
    """The address of a service with 60 answers, of which the slowest has an M of 60."""
    folder = tmp_path_factory.mktemp("dashboard")
    with Database(folder / "tilewright.db") as db:
        store(db, *(answer(f"{m}x4096x4096", 40 + m, "measured" if m % 2 else "model") for m in range(1, 61)))
    with Cli(folder).serve() as client:
        yield client.base_url


def test_from_a_profile_to_an_export(browser, cli, shared):
    with cli.serve() as client, watched_page(browser, client.base_url) as page:
        page.goto("/")
        expect(page.locator("main")).to_contain_text("tilewright tune")
        page.get_by_role("link", name="Sign in").click()
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")

        page.locator("[type=file]").set_input_files(shared / "profiles/llm_train_bf16_kernel_details.csv")
        assert page.evaluate("document.cookie") == ""
        page.get_by_label("SoC").select_option("Ascend910B3")
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("#read")).to_contain_text("14 problems of 152 calls")
        page.get_by_role("button", name="Start the campaign").click()
        expect(page.locator("#state")).to_have_text("queued")
        with cli.background("worker", "--runner", "model"):
            expect(page.locator("#state")).to_have_text("finished")
            expect(page.locator("#summary")).to_contain_text("14 / 14")
            page.get_by_role("link", name="Campaigns").click()
            expect(page.locator("#workers tbody tr")).to_contain_text("s ago")

        page.get_by_role("link", name="Best tilings").click()
        rows = page.locator("#tilings tbody tr")
        expect(rows).to_have_count(14)
        page.get_by_label("Shape").fill("151936")
        page.keyboard.press("Enter")
        expect(rows.filter(has_not_text="151936")).to_have_count(0)
        assert page.url.endswith("/?shape=151936")

        with page.expect_download() as view:
            page.get_by_role("link", name="Download CSV").click()
        assert 0 < len(list(csv.DictReader(view.value.path().read_text().splitlines()))) == rows.count()
        page.get_by_text("Export", exact=True).click()
        assert "151936" in downloaded(page, page.get_by_role("button", name="C++ header")).read_text()

        page.keyboard.press("Escape")
        expect(page.get_by_text("Export", exact=True)).to_be_focused()
        rows.first.get_by_role("link").click()
        expect(page.locator("h1")).to_contain_text("151936")
        expect(page.locator("#summary")).to_contain_text("predicted")
        expect(page.locator(".tile-map rect").first).to_be_visible()


def test_the_table_from_the_keyboard(browser, filled):
    with watched_page(browser, filled) as page:
        page.goto("/")
        with page.expect_navigation():
            page.keyboard.press("]")
        expect(page.locator(".pager")).to_contain_text("51–60 of 60")
        page.keyboard.type("/20-30x*\n")
        expect(page.locator(".pager")).to_contain_text("1–11 of 11")
        for key in ("Escape", "j", "j", "j", "k", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("h1")).to_contain_text("29x4096x4096")
        page.go_back()
        expect(page.get_by_label("Shape")).to_have_value("20-30x*")
        expect(page.locator(".pager")).to_contain_text("1–11 of 11")


def test_what_if_answers_as_knobs_change_and_its_native_form_copies(browser, filled):
    with watched_page(browser, filled, permissions=["clipboard-read"]) as page:
        page.goto(f"/what-if?{PROBLEM}&l1_m=128&l1_n=256")
        page.get_by_label("l1_k").fill("4096")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("This tiling is illegal")
        expect(page.get_by_label("l1_k")).to_be_focused()
        page.get_by_label("l1_k").fill("128")
        page.keyboard.press("Tab")
        expect(page.locator("#native pre")).to_contain_text("GemmShape<128, 256, 128>")
        page.get_by_role("button", name="Copy").click()
        assert page.evaluate("navigator.clipboard.readText()") == page.locator("#native pre").inner_text()


def test_what_if_answers_the_newest_question_and_names_it(browser, filled):
    with watched_page(browser, filled) as page:
        page.goto("/what-if?shape=8192x8192x8192&kernel=catlass.basic")
        expected = page.locator("#summary").inner_text()
        page.goto("/what-if?shape=64x64x64&kernel=catlass.basic")
        with held_replies(page, "**/what-if?*"):
            for shape in ("512x512x512", "8192x8192x8192"):
                page.get_by_label("Shape").fill(shape)
                page.get_by_role("button", name="Predict").click()
            expect(page.get_by_text("Predicting…")).to_be_visible()
            expect(page.locator("#asked")).to_contain_text("64x64x64")
        expect(page.locator("#asked")).to_contain_text("8192x8192x8192")
        expect(page.get_by_text("Predicting…")).to_be_hidden()
        assert page.locator("#summary").inner_text() == expected
        assert "80% interval" in expected
        page.get_by_label("cores").fill("3")
        page.keyboard.press("Enter")
        expect(page.locator(".cores > div")).to_have_count(3)
        expect(page.locator("#asked")).to_contain_text("8192x8192x8192")


def test_what_if_keeps_the_users_knobs_and_their_kernel(browser, filled):
    with watched_page(browser, filled, refused=[422]) as page:
        page.goto("/what-if?shape=1024x4096x4096&kernel=catlass")
        heading = page.locator("#knobs h2").inner_text()
        page.get_by_label("l1_m").fill("48")
        page.get_by_label("Transposed B").check()
        expect(page.locator("#asked")).to_contain_text("fp16 NT")
        expect(page.get_by_label("l0_m")).to_have_value("48")
        for shape, shown in (("12x", "is not a shape"), ("16x16x65536", "16x16x65536")):
            page.get_by_label("Shape").fill(shape)
            page.keyboard.press("Enter")
            expect(page.locator("#outcome")).to_contain_text(shown)
            expect(page.get_by_label("l1_m")).to_have_value("48")
            expect(page.locator("#knobs h2")).to_have_text(heading)
        page.get_by_role("link", name="Best known").click()
        expect(page.locator("#knobs h2")).not_to_have_text(heading)


def test_a_knob_typed_during_a_request_survives_its_reply(browser, filled):
    with watched_page(browser, filled) as page:
        page.goto(f"/what-if?{PROBLEM}&l1_m=128&l1_n=128&l0_n=64")
        with held_replies(page, "**/what-if?*"):
            page.get_by_label("l1_m").fill("64")
            page.get_by_label("l1_n").fill("9")
        expect(page.get_by_label("l0_m")).to_have_value("64")
        page.keyboard.type("6\n")
        expect(page.get_by_role("alert")).to_contain_text("l1_n=96")
        expect(page.get_by_label("l0_n")).to_have_value("64")  # It was set apart, so it does not follow.


def test_a_click_right_after_typing_a_filter_acts_on_the_filtered_rows(browser, filled):
    with watched_page(browser, filled) as page:
        page.goto("/")
        with page.expect_download() as download, held_replies(page, "**/?shape=*"):
            page.get_by_label("Shape").fill("16x*x*")
            page.get_by_role("link", name="Download CSV").click()
        assert [row["m"] for row in csv.DictReader(download.value.path().read_text().splitlines())] == ["16"]

        page.get_by_label("Shape").fill("20-30x*")
        page.get_by_role("link", name="Time µs").click(delay=300)
        expect(page).to_have_url(re.compile(r"shape=20-30x\*&sort=-time"))

        page.get_by_label("Shape").fill("1x*")
        page.locator("a[data-row]").first.click(delay=300)
        expect(page.locator("h1")).to_contain_text("30x4096x4096")


def test_a_long_export_shows_its_wait(browser, filled):
    with watched_page(browser, filled, refused=[422]) as page:
        page.goto("/")
        page.get_by_text("Export", exact=True).click()
        with held_replies(page, "**/export?*"):
            page.get_by_role("button", name="Measurements as CSV").click()
            expect(page.get_by_text(re.compile(r"Writing measurements.csv… [1-9]\d* s"))).to_be_visible()
        expect(page.get_by_role("alert")).to_contain_text("There is nothing to export")
        expect(page.get_by_role("progressbar")).to_be_hidden()


def test_the_empty_page_goes_on_filling(browser, cli, db):
    with cli.serve() as client, watched_page(browser, client.base_url) as page:
        page.goto("/")
        rows = page.locator("#tilings tbody tr")
        store(db, answer("1x64x64", 10), answer("2x64x64", 20))
        expect(rows).to_have_count(2)
        page.get_by_label("Shape").fill("6")
        store(db, answer("3x64x64", 5), calls=100)
        expect(rows).to_have_count(3)
        expect(rows.first).to_contain_text("3x64x64")
        expect(page.get_by_label("Shape")).to_have_value("6")
        expect(page.get_by_label("Workload")).not_to_have_text("all")


def test_a_phone_shows_the_tiling_and_no_page_overflows_it(browser, filled):
    with watched_page(browser, filled, viewport=PHONE, color_scheme="dark") as page:
        of_a_problem = [f"{path}?{PROBLEM}" for path in ("/problem", "/ranges", "/what-if")]
        for path in (f"/signin?token={TOKEN}", *of_a_problem, "/report", "/campaigns", "/model", "/data"):
            page.goto(path)
            assert fits_the_window(page), path
        page.goto("/")
        tiling = page.locator("#tilings .tiling").first
        tiling.scroll_into_view_if_needed()
        expect(tiling).to_be_in_viewport(ratio=1)
