import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from db import Measurement, toolchains
from search_spaces import FieldError
from tests.support import npu
from tests.support.npu import SOC, target
from tuner.answers import recording
from tuner.exports.torch import export
from tuner.runners.npu.runner import VENDOR_TIME

LINEAR = target("catlass.basic", trans_b=True)


def record(db, case, time_us, vendor_us=None, toolchain="A"):
    extra = {VENDOR_TIME: str(vendor_us)} if vendor_us else {}
    row = Measurement(
        SOC, case.kernel, case.problem, case.stock(), "cold", time_us, toolchain=toolchain, extra=extra
    )
    with db.write() as connection:
        recording.record(connection, [row])


@pytest.mark.parametrize(
    ("vendor", "rows", "note"),
    [
        ((20, "A"), 1, None),
        ((10, "A"), 0, "no winner was faster"),
        ((20, "B"), 0, "`tilewright tune WORKLOAD --soc Ascend910B3 --l2 cold --runner npu` times both"),
    ],
)
def test_a_winner_must_beat_torch_npu_on_the_same_toolchain(db, tmp_path, vendor, rows, note):
    record(db, LINEAR, 10, vendor_us="not a time")
    record(db, target("cann.matmul", trans_b=True), vendor[0], toolchain=vendor[1])
    report = export(db, SOC, tmp_path / "tuned.py")
    assert report.rows == rows
    assert note in report.notes[0] if note else not report.notes


def test_stale_winners_and_those_of_another_l2_policy_are_left_out(db, tmp_path):
    record(db, LINEAR, 10, vendor_us=20)
    report = export(db, SOC, tmp_path / "tuned.py", l2="warm")
    assert report.rows == 0 and "No CATLASS kernel has been measured" in report.notes[0]
    assert "catlass.basic for 24x40x64" in report.notes[1] and "`--l2 cold`" in report.notes[1]
    with db.write() as connection:
        toolchains.pin(connection, SOC, "B")
    recording.catch_up(db)
    report = export(db, SOC, tmp_path / "tuned.py")
    assert report.rows == 0 and "another toolchain" in report.notes[0]


@pytest.mark.parametrize("name", ["tuned", "my-winners.py", "torch.py", "class.py", "json.py"])
def test_the_file_must_be_importable(db, tmp_path, name):
    with pytest.raises(FieldError, match="import"):
        export(db, SOC, tmp_path / name)


def test_the_joined_files_share_no_name_and_a_toolchain_stays_text(db, tmp_path):
    toolchain = "lab '''+exit()+r''' \\"
    record(db, LINEAR, 10, vendor_us=20, toolchain=toolchain)
    export(db, SOC, tmp_path / "tuned.py")
    body = ast.parse((tmp_path / "tuned.py").read_text(), feature_version=(3, 9)).body
    names = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    assert len(names) == len(set(names))
    [winner] = json.loads(body[-2].value.value)["chips"][SOC.name]["winners"]
    assert winner["toolchain"] == {"lab": toolchain.removeprefix("lab ")}


@npu.needs_stand_ins
def test_the_module_stands_alone_and_launches_only_what_won(db, tmp_path):
    winners = [
        LINEAR,
        target("catlass.basic", "1x40x64", trans_b=True),
        target("catlass.basic", trans_b=True, dtype="bf16", bias=True),
        target("catlass.quant", dtype="int8", quant="per_token", trans_b=True, format_b="nz"),
        target("catlass.quant", dtype="int8", quant="per_channel", trans_b=True),
    ]
    for case in winners:
        record(db, case, 10, vendor_us=20)
    record(db, target("catlass.splitk", trans_b=True), 15, vendor_us=20)
    record(db, target("catlass.basic", "16x40x64", trans_b=True), 30, vendor_us=20)
    path = tmp_path / "tuned_matmul.py"
    assert export(db, SOC, path).rows == len(winners)
    assert "splitk" not in path.read_text().lower().replace("split_k", "")

    paths = os.pathsep.join(map(str, (npu.STAND_INS / "python", tmp_path)))
    script = Path(npu.__file__).with_name("exported_calls.py").read_text()
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | npu.npu_environment(tmp_path) | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    ran = json.loads(done.stdout)
    assert "is said to be NZ" in ran.pop("false NZ flag")
    assert "tuned on Ascend910B3" in ran.pop("warning")
    launched = {name for name, path in ran.items() if path == "catlass"}
    assert launched == {
        "first used under autocast",
        "flag",
        "view",
        "folded",
        "one row",
        "bias",
        "per token",
        "per channel",
        "bf16 scales",
    }
