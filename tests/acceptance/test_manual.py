"""The manual's `sh` blocks run as they are written, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest

from tests.support.processes import ROOT

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}


def commands(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    lines = (
        shlex.split(line, comments=True)
        for block in blocks
        for line in block.replace("\\\n", "").splitlines()
    )
    return [line for line in lines if line]


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if commands(page)])
def test_a_pages_commands_run(name, cli, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for program, *args in commands(PAGES[name]):
        assert program == "tilewright"
        assert cli(*args).stdout


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_links_lead_somewhere(name):
    page = PAGES[name]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
