import json
import re
import subprocess
import sys
import tomllib

import pytest

from search_spaces import FieldError
from search_spaces.registry import register, unregister
from tests.support import npu
from tests.support.npu import SOC, target
from tests.support.processes import ROOT, environment
from tests.support.winners import record
from tilewright_client import enable
from tilewright_client.enabling import enable_from_environment
from tuner.exports import bundle
from tuner.exports.winners import choose

LINEAR = target("catlass.basic", trans_b=True)
EXPERTS = target("catlass.grouped", groups=4)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return npu.npu_environment(tmp_path_factory.mktemp("npu"))


@pytest.fixture
def folder(db, tmp_path, monkeypatch):
    monkeypatch.delenv("CATLASS_HOME", raising=False)
    record(db, LINEAR)
    assert "no libraries" in bundle.export(db, SOC, tmp_path / "bundle").notes[0]
    return tmp_path / "bundle"


@npu.needs_stand_ins
@pytest.mark.parametrize(
    "cases", ["calls", *(pytest.param(name, marks=pytest.mark.slow) for name in ("models", "service"))]
)
def test_on_the_stand_in_npu(host, cases):
    if cases == "models":
        pytest.importorskip("transformers")
    line = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"tests/on_stand_in_npu/{cases}.py",
    ]
    done = subprocess.run(
        line, cwd=ROOT, env=environment(**host, STAND_IN_TRACING=1), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_plug_in_needs_no_torch_and_does_nothing_unless_it_is_asked(folder):
    project = tomllib.loads((ROOT / "clients/python/pyproject.toml").read_text())["project"]
    [entry] = project["entry-points"]["vllm.general_plugins"].values()
    script = (
        "import pkgutil, sys; sys.modules['torch'] = None; import tilewright_client as client\n"
        f"pkgutil.resolve_name({entry!r})(); client.disable(); print(client.stats()['enabled'])"
    )
    for source, warnings in (("", 0), (folder, 1)):
        done = subprocess.run(
            [sys.executable, "-c", script],
            env=environment(TILEWRIGHT_ENABLE=source),
            capture_output=True,
            text=True,
        )
        assert (done.stdout, done.stderr.count("no NPU"), bool(done.stderr)) == (
            "False\n",
            warnings,
            bool(warnings),
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-50], "not all of one"),
        (lambda text: "[]", "not a list"),
        (lambda text: "[" * 100_000, "not a list"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade"),
        (lambda text: text.replace('"program": "', '"program": "../'), "not a list"),
        (lambda text: re.sub('"program": "[^"]+"', '"program": ""', text), "not a list"),
        (lambda text: text.replace('"cores": 20', '"cores": "20"'), "not a list"),
    ],
)
def test_a_damaged_bundle_is_named(folder, change, message):
    manifest = folder / "winners.json"
    manifest.write_text(change(manifest.read_text()))
    with pytest.raises(ValueError, match=f"winners.json: .*{message}"):
        enable(folder)


def test_a_mistake_is_an_error_in_a_program_and_a_warning_in_a_server(folder, monkeypatch):
    for source, options, message in [
        (folder / "nothing", {}, "export bundle"),
        (None, {}, "source: give a folder"),
        ("~no-such-user/bundle", {}, "no-such-user"),
        ("ftp://127.0.0.1", {}, "http://"),
        (folder, {"bundle": folder}, "only with a service"),
        ("http://127.0.0.1", {"token": "secret\n"}, "token: has a line break"),
        (folder, {"host_cost_us": float("nan")}, "host_cost_us"),
    ]:
        with pytest.raises(ValueError, match=message):
            enable(source, **options)
    monkeypatch.setenv("TILEWRIGHT_ENABLE", str(folder))
    monkeypatch.setenv("TILEWRIGHT_ENABLE_BETWEEN", "perhaps")
    with pytest.warns(RuntimeWarning, match="TILEWRIGHT_ENABLE_BETWEEN cannot be 'perhaps'"):
        enable_from_environment()


def test_a_bundle_replaces_only_a_bundle(db, folder):
    assert bundle.export(db, SOC, folder).rows == 1
    for other in (folder.parent, folder / "winners.json"):
        with pytest.raises(FieldError, match="neither a bundle nor an empty folder"):
            bundle.export(db, SOC, other)
    assert json.loads((folder / "winners.json").read_text())["libraries"] == {}


@pytest.mark.parametrize(
    ("case", "extra", "outcome"),
    [
        (LINEAR, {"conversion_us": 4}, 6),
        (LINEAR, {"conversion_us": 10}, "no winner was faster"),
        (EXPERTS, {"skewed_us": 27, "torch_npu_skewed_us": 30}, 3),
        (EXPERTS, {"skewed_us": 31, "torch_npu_skewed_us": 30}, "only when the groups are evenly loaded"),
        (target("cann.grouped", groups=4), {}, "no winner was faster"),
        (target("catlass.optimized", dtype="fp32", format_b="nz"), {}, "fp32 NZ"),
    ],
)
def test_a_gain_is_what_is_left_after_conversions_under_the_worse_load(db, case, extra, outcome):
    record(db, case, 10, 20, extra=extra)
    choice = choose(db, SOC, "cold")
    if isinstance(outcome, str):
        assert not choice.winners and outcome in choice.notes()[0]
    else:
        assert [winner.gain_us for winner in choice.winners] == [outcome]


def test_torch_npus_time_by_another_method_is_no_baseline(db):
    record(db, LINEAR, 30, 40, method="events")
    record(db, LINEAR, 10, None, method="task_duration")
    assert "was not timed beside" in choose(db, SOC, "cold").notes()[0]


def test_every_winner_that_is_left_out_is_listed(db, folder):
    for m in range(101, 109):
        record(db, target("catlass.basic", f"{m}x40x64"), 30, 20)
    record(db, target("catlass.basic", out_dtype="fp32"))
    notes = " ".join(bundle.export(db, SOC, folder).notes)
    assert all(f"{m}x40x64" in notes for m in range(101, 109)) and "do not widen to fp32" in notes


def test_a_users_kernel_stays_out_and_is_listed(db, folder):
    register(type("Gemm", (type(LINEAR.kernel),), {"name": "acme.basic"})())
    try:
        record(db, target("acme.basic", trans_b=True), 1)
        report = bundle.export(db, SOC, folder)
    finally:
        unregister("acme.basic")
    assert "acme.basic for 24x40x64" in report.notes[0] and "a user's kernel" in report.notes[0]
    assert report.rows == 1 and "acme" not in (folder / "winners.json").read_text()
