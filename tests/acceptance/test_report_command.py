"""`tilewright report` in a process of its own, and its page in Chromium."""

import json
import re

from tests.support.dashboard import chromium
from tests.support.profiles import linear, task, write_profile
from tilewright.cli.report_text import print_report_text
from tilewright.reporting import report
from tuner.report import page_body

HOSTILE = "<img src=x onerror=alert(1)>"


def profiles(folder):
    fused = task(f"{HOSTILE}Matmul", "8,8;8,8", "8,8", 7)
    return (
        write_profile(folder / "old.csv", linear(8192, 4096, 1001, 1500), linear(4096, 1024, 151936, 18000)),
        write_profile(
            folder / f"{HOSTILE}.csv", linear(8192, 4096, 1024, 300), linear(4096, 1024, 151936, 18100), fused
        ),
    )


def test_the_command_prints_json_and_writes_one_file_that_loads_nothing(cli, tmp_path):
    old, new = profiles(tmp_path)
    done = cli("report", new, "--soc", "910b3", "--against", old, "-o", "report.html", "--json")
    head, padded = map(json.loads, done.stdout.splitlines())
    assert (head["k"], head["findings"][0]["cause"]) == (151936, "long_stride")
    assert (padded["earlier_us"], padded["against"][0]["verdict"]) == (1500, "faster")
    assert {path.name for path in tmp_path.iterdir()} == {old.name, new.name, "report.html"}

    with chromium() as browser:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.inner_text("body").count(HOSTILE) == 2
        assert len(requests) == 1
        inks = []
        for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
            page.emulate_media(media=media, color_scheme=scheme)
            inks.append(page.evaluate("getComputedStyle(document.querySelector('h1')).color"))
        assert inks[0] == inks[2] != inks[1]
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 380, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_the_terminal_and_the_embeddable_body_hold_the_same_report(tmp_path, capsys):
    old, new = profiles(tmp_path)
    made = report(new, soc="910b3", against=old)
    print_report_text(made, with_problems=True)
    text, body = capsys.readouterr().out, page_body(made)
    for phrase in ("Matmuls take 100%", "Cut the axis of 151,936", "-1,200.0", "padded", "no pipe ratios"):
        assert phrase in text
        assert phrase in body
    assert not re.search(r"<(style|script|img)| style=", body)
