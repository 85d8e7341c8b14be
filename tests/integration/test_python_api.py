"""The Python API, and the `candidates` command on top of it."""

import csv
import io
import subprocess
import sys
import tomllib
from dataclasses import fields
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import tilewright
from search_spaces import KERNELS, InputError, Problem
from search_spaces.registry import unregister
from tests.support.processes import ROOT
from tilewright.arguments import ProblemFields
from tilewright.cli import build_app

SHAPE, TRITON = "200x4096x2048", {"soc": "910b3", "kernel": "triton.matmul"}


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TILEWRIGHT_DB", raising=False)


def command(line):
    result = CliRunner().invoke(build_app(), line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def tilings(found):
    return [answer.tiling for answer in found]


def test_the_import_loads_nothing_heavy_and_every_name_exists():
    code = "import sys, tilewright; print({'numpy', 'sqlalchemy', 'typer'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True).stdout == b"set()\n"
    assert all(callable(getattr(tilewright, name)) for name in tilewright.__all__)
    assert {"m", "n", "k", *ProblemFields.__annotations__} == {item.name for item in fields(Problem)}


def test_the_version_is_the_packages():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert command("--version") == f"tilewright {version}\n"


@pytest.mark.parametrize("kernel", ["catlass", "cann", "ascendc", "pypto", "triton"])
def test_candidates_are_legal_and_distinct_and_the_answer_leads(kernel):
    found = tilewright.candidates(SHAPE, soc="910b3", kernel=kernel, top=6, dtype="bf16")
    assert len({(answer.target, str(answer.tiling)) for answer in found}) == 6
    assert not any(answer.target.violations(answer.tiling) for answer in found)
    best = tilewright.lookup((200, 4096, 2048), soc="910b3", kernel=kernel, dtype="bf16")
    assert best.tiling in (found[0].tiling, None)
    times = [answer.time_us for answer in found[1:]]
    assert times == sorted(times)


@pytest.mark.parametrize(
    ("kernel", "fix"),
    [
        ("catlass.basic", {"l1_m": 256, "l1_k": 96}),
        ("catlass", {"split_k": 3}),
        ("pypto", {"kAL1": 96, "mL0": 32}),
        ("triton", {"block_n": 96, "cores": 7}),
    ],
)
def test_a_knob_can_be_fixed_at_a_value_that_no_search_would_try(kernel, fix):
    found = tilewright.candidates(SHAPE, soc="910b3", kernel=kernel, top=4, fix=fix)
    assert [fix.items() <= a.tiling.items() and not a.target.violations(a.tiling) for a in found] == [
        True
    ] * 4


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"fix": {"block_q": 1}}, "the knobs are block_m"),
        ({"fix": {"block_m": 100}}, "AL: "),
        ({"fix": {"block_m": 256, "block_n": 256}}, "L0C: "),
        ({"fix": {"cores": 0}}, "from 1 to 255"),
        ({"fix": {"cores": "many"}}, "cores"),
        ({"top": 0}, "top"),
        ({"transb": True}, "transb: is not a field"),
    ],
)
def test_bad_input_names_its_cause(given, cause):
    with pytest.raises(InputError, match=cause):
        tilewright.candidates(SHAPE, **TRITON, **given)


@pytest.mark.parametrize("kernel", ["catlass", "triton"])
def test_the_filled_in_list_imports_and_its_failure_is_never_listed_again(kernel, tmp_path):
    options = f"{SHAPE} --soc 910b3 --kernel {kernel} --trans-b --max-cores 12 --l2 warm"
    question = {"soc": "910b3", "kernel": kernel, "trans_b": True, "max_cores": 12, "l2": "warm"}
    first, _, third = tilings(tilewright.candidates(SHAPE, top=3, **question))
    header, *rows = command(f"candidates {options} --top 3").splitlines()
    assert header.endswith(",time_us")
    filled = [row + cells for row, cells in zip(rows, (",wrong_result", "90,", "70,"), strict=True)]
    (tmp_path / "timed.csv").write_text("\n".join([f"{header},status", *filled]) + "\n")
    command("import timed.csv")
    again = tilewright.candidates(SHAPE, top=30, **question)
    assert (again[0].tiling, again[0].source, again[0].time_us) == (third, "measured", 70)
    assert first not in tilings(a for a in again if a.target.kernel.name in rows[0])


def test_tritons_native_list_is_python_with_a_config_for_each_tile():
    text = command(f"candidates {SHAPE} --soc 910b3 --kernel triton --top 5 --fix cores=20 --native")
    configs = eval(text, {"triton": SimpleNamespace(Config=dict)})
    assert len({(c["BLOCK_M"], c["BLOCK_N"], c["BLOCK_K"]) for c in configs if c["CORES"] == 20}) == 5


def test_a_familys_native_forms_say_which_kernel_they_are_for():
    [best] = tilewright.candidates(SHAPE, soc="910b3", top=1)
    assert tilewright.native([best]).startswith(f"// {best.target.kernel.name}\n")


def test_predict_takes_mappings_and_blames_the_row():
    row = TRITON | {"m": 16, "n": 4096, "k": 4096, "trans_b": True}
    legal, illegal = tilewright.predict([row, row | {"block_m": 256}])
    assert legal.legal
    assert legal.low_us < legal.predicted_us < legal.high_us
    assert (illegal.legal, illegal.violations, illegal.high_us) == (False, "L0C", None)
    with pytest.raises(InputError, match="line 2, column k"):
        tilewright.predict([row, row | {"k": None}])


def test_a_predicted_lookup_shows_its_interval():
    answer = tilewright.lookup(SHAPE, **TRITON)
    assert f"{answer.low_us:,.1f} to {answer.high_us:,.1f} us" in command(
        f"lookup {SHAPE} --soc 910b3 --kernel triton"
    )


def test_every_public_triton_timing_is_legal_and_predicted(shared, tmp_path):
    (tmp_path / "t.csv").write_bytes((shared / "measurements" / "triton.csv").read_bytes())
    rows = list(csv.DictReader(io.StringIO(command("predict t.csv"))))
    assert {row["legal"] for row in rows} == {"1"}
    assert all(float(row["low_us"]) < float(row["predicted_us"]) < float(row["high_us"]) for row in rows)
    command("import t.csv")
    best = tilewright.lookup("16x6144x4096", soc="910b2", kernel="triton", l2="warm")
    assert KERNELS["triton.matmul"].describe(best.tiling).startswith("16x256x128 ")


BLIND = """
name = "hand.timed"
rules = ["m % rows == 0"]

[knobs]
rows = [8, 16, 40, 100]
depth = [1, 2, 4]
"""


def test_a_kernel_file_with_no_model_goes_from_candidates_to_an_answer(tmp_path, request):
    (tmp_path / "hand.toml").write_text(BLIND)
    request.addfinalizer(lambda: unregister("hand.timed"))
    assert len(tilewright.candidates(SHAPE, soc="cpu", kernel=tmp_path / "hand.toml", top=100)) == 9
    header, *rows = command(f"candidates {SHAPE} --soc cpu --kernel hand.toml --fix depth=2").splitlines()
    assert "No time" in command(f"lookup {SHAPE} --soc cpu --kernel hand.timed")
    timed = [row + ("5" if ",40,2," in row else "9") for row in rows]
    (tmp_path / "timed.csv").write_text("\n".join([header, *timed]) + "\n")
    checked = tilewright.predict("timed.csv", kernel="hand.toml")
    assert [(row.legal, row.predicted_us) for row in checked] == [(True, None)] * 3
    command("import timed.csv")
    assert tilewright.lookup(SHAPE, soc="cpu", kernel="hand.timed").tiling == {"rows": 40, "depth": 2}
    with pytest.raises(InputError, match="fix"):
        tilewright.candidates(SHAPE, soc="cpu", kernel="hand.timed", fix={"rows": 16})


def test_the_triton_example_gives_configs_to_paste(request):
    request.addfinalizer(lambda: unregister("example.triton"))
    found = tilewright.candidates(SHAPE, soc="910b3", kernel=ROOT / "examples/triton/kernel.toml", top=3)
    assert tilings(found) == tilings(tilewright.candidates(SHAPE, **TRITON, top=3))
    assert len(eval(tilewright.native(found), {"triton": SimpleNamespace(Config=dict)})) == 3


def test_the_manuals_example_runs(capsys, tmp_path):
    page = (ROOT / "docs" / "python-api.md").read_text(encoding="utf-8")
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples" / "llama3_8b.csv").write_text("m,n,k\n16,256,512\n")
    exec(page.partition("```python")[2].partition("```")[0], {})
    printed = capsys.readouterr().out
    assert printed.startswith("16x256x512 catlass.")
    assert printed.count('triton.Config({"BLOCK_M": 64,') == 8
