"""Answers for the dashboard to show, and a browser that fails on anything a page should not do."""

import re
import shutil
from contextlib import contextmanager
from html import unescape

import pytest
from playwright.sync_api import expect, sync_playwright

from db import Answer, answers, usage
from search_spaces import Problem, Target, get_kernel, get_soc
from tests.support.scripted_device import store_usage
from tuner.cost_model import CostModel

SOC = get_soc("Ascend910B3")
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
def watched_page(browser, base_url, **options):
    """Fails at the end if the console showed an error, or a request was made for another host."""
    faults, origin = [], str(base_url).rstrip("/") + "/"
    with browser.new_context(base_url=origin, **options) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        yield page
    assert faults == []
