"""Answers for the dashboard to show, and a browser that fails on anything a page should not do."""

import re
import shutil
from contextlib import contextmanager
from html import unescape

import pytest
from playwright.sync_api import expect, sync_playwright

from db import Answer, Measurement, answers, usage
from search_spaces import Problem, Target, get_kernel, get_soc
from tests.support.scripted_device import store_usage
from tuner.answers import recording
from tuner.cost_model import CostModel

SOC = get_soc("Ascend910B3")
PHONE = {"width": 375, "height": 700}
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def answer(shape, time_us, source="model", kernel="catlass.basic", stock_us=None, soc=SOC, **fields):
    target = Target(soc, get_kernel(kernel), Problem.from_shape(shape, fields))
    return Answer(target, target.stock(), source, time_us, stock_us, model=CostModel().version)


def store(db, *batch, **use):
    with db.write() as connection:
        answers.save(connection, batch)
        for each in batch if use else ():
            store_usage(connection, each.target.soc, each.target.problem, usage.Usage(**use))


def add_trials(db, target, *results):
    """Each result is a tiling, a time and further fields."""
    place = target.soc, target.kernel, target.problem
    rows = [Measurement(*place, tiling, time_us=us, **{"l2": "cold"} | more) for tiling, us, more in results]
    with db.write() as connection:
        recording.record(connection, rows)


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


@contextmanager
def chromium():
    path = shutil.which("chromium")
    if path is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@contextmanager
def watched_page(browser, base_url, refused=(), **options):
    """Fails at the end if the console showed an error, or a request was made for another host.

    `refused` lists the HTTP statuses that the test expects, which the console also calls errors.
    """
    faults, origin = [], str(base_url).rstrip("/") + "/"
    with browser.new_context(base_url=origin, **options) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request",
            lambda request: (
                request.url.removeprefix("blob:").startswith(origin) or faults.append(request.url)
            ),
        )
        yield page
    assert [fault for fault in faults if not any(f"status of {each}" in str(fault) for each in refused)] == []


@contextmanager
def held_replies(page, pattern):
    """Keeps the script's requests for these addresses from the service until the block ends."""
    held, holding = [], True

    def hold(route):
        if holding and route.request.resource_type == "fetch":
            held.append(route)
        else:
            route.continue_()

    page.route(pattern, hold)
    yield
    holding = False
    for route in reversed(held):  # The oldest question is answered last.
        route.continue_()


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path()


def fits_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
