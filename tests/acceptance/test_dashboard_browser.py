"""The dashboard in Chromium, against a real service and a real worker."""

import csv

import pytest
from playwright.sync_api import expect

from db import Database
from tests.support.dashboard import answer, chromium, store, watched_page
from tests.support.processes import TOKEN, Cli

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
        with page.expect_download() as snapshot:
            page.get_by_role("button", name="Snapshot").click()
        assert "151936" in snapshot.value.path().read_text()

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


def test_a_phone_shows_the_tiling_and_no_page_overflows_it(browser, filled):
    with watched_page(browser, filled, viewport={"width": 375, "height": 700}, color_scheme="dark") as page:
        for path in (f"/signin?token={TOKEN}", f"/problem?{PROBLEM}", "/what-if", "/campaigns", "/model"):
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
        page.goto("/")
        tiling = page.locator("#tilings .tiling").first
        tiling.scroll_into_view_if_needed()
        expect(tiling).to_be_in_viewport(ratio=1)
