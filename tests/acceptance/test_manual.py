"""The manual's `sh` blocks and its tutorial run as they are written, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from typer.main import get_command

from tests.support.processes import ROOT, environment
from tilewright.cli import build_app

PAGES = {path.name: path for path in sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])}
TUTORIAL_URL = "http://127.0.0.1:8000"


def blocks(name, language):
    text = PAGES[name].read_text("utf-8").replace("\\\n", "")
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)


def commands(name):
    lines = (line for block in blocks(name, "sh") for line in block.splitlines())
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def transcript(name):
    """Give each command of a page's `console` blocks, with the lines of output that it shows."""
    steps = [step for block in blocks(name, "console") for step in re.split(r"^ *\$ ", block, flags=re.M)[1:]]
    return [(shlex.split(line, comments=True), shown) for line, *shown in map(str.splitlines, steps)]


def wording(line):
    """Leave out what differs between hosts and fits: figures, and the widths of columns."""
    return re.sub(r"\d+([,.]\d+)*|--+", "#", " ".join(line.split()))


def assert_shows(shown, output):
    printed = set(map(wording, output.splitlines()))
    assert [line for line in shown if line != "..." and wording(line) not in printed] == [], output


@pytest.fixture
def clone(cli, lab):
    """The command line in a folder that has the examples, and no cached builds."""
    shutil.copytree(ROOT / "examples", cli.folder / "examples")
    return cli


@pytest.mark.parametrize("name", [name for name in PAGES if commands(name) and name != "README.zh-CN.md"])
@pytest.mark.slow
def test_a_pages_commands_run(name, clone):
    for program, *args in commands(name):
        assert program == "tilewright"
        assert clone(*args).stdout


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_the_tutorial_prints_what_it_shows(clone):
    install, activate, *steps, serve, curl = transcript("tutorial.md")
    assert [install, activate] == [(["make", "install"], []), ([".", ".venv/bin/activate"], [])]
    for (program, *args), shown in steps:
        assert program == "tilewright"
        done = clone(*args, code=2 if shown[0].startswith("error:") else 0)
        assert_shows(shown, done.stdout + done.stderr)

    assert serve[0] == ["tilewright", "serve"]
    with clone.serve() as http:
        (_, url), shown = curl
        assert_shows(shown, http.get(url.removeprefix(TUTORIAL_URL)).text)
        [script] = blocks("tutorial.md", "python")
        line = [sys.executable, "-c", script.replace(TUTORIAL_URL, str(http.base_url))]
        printed = subprocess.check_output(line, env=environment(), text=True)
        assert printed.split() == re.findall(r"# (\w+)", script)


def test_the_chinese_readme_has_the_english_commands():
    def every_command(name):
        inline = re.findall(r"`(tilewright [^`]*)`", PAGES[name].read_text("utf-8"))
        return inline, commands(name), [words for words, _ in transcript(name)]

    assert all(every_command("README.md"))
    assert every_command("README.zh-CN.md") == every_command("README.md")


def test_the_reference_names_every_command():
    reference = PAGES["reference.md"].read_text("utf-8")
    for name, command in get_command(build_app()).commands.items():
        assert f"`{name}" in reference
        for part in getattr(command, "commands", ()):
            assert f"`{name} {part}" in reference or f"`{part}`" in reference


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_commands_have_the_options_that_it_gives_them(name):
    program = get_command(build_app())
    for words in commands(name) + [words for words, _ in transcript(name)]:
        if words[0] == "tilewright":
            command, rest = program, words[1:]
            while hasattr(command, "commands"):
                command = command.commands[rest.pop(0)]
            options = {option for parameter in command.params for option in parameter.opts}
            assert {word for word in rest if word.startswith("-")} <= options, words


@pytest.mark.parametrize("name", PAGES)
def test_a_pages_links_lead_somewhere(name):
    page = PAGES[name]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", PAGES["README.md"].read_text("utf-8")))
    assert linked == {path.name for path in ROOT.glob("docs/*.md")}
