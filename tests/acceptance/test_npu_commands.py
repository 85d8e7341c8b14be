import json
import socket
from pathlib import Path

import pytest

from db import Answer, Status, answers, measurements
from search_spaces.kernels.cann.bank_key import MATMUL, bank_path, bank_row, row_line
from tests.support import npu
from tests.support.npu import SOC, bank_tiling, npu_environment, target
from tuner.runners.npu import survey
from tuner.runners.npu.doctor import catlass_steps, examine

pytestmark = npu.needs_stand_ins


def test_tune_measures_on_the_device_and_its_winner_is_exported(cli, db, tmp_path):
    host = npu_environment(tmp_path, faults=False)
    [answer] = cli.json("tune", "48x64x256", "--soc", "910b3", "--runner", "npu", "--budget", 8, **host)
    with db.read() as connection:
        rows = list(measurements.of_soc(connection, SOC))
    assert answer["source"] == "measured"
    assert 1 < answer["trials"] == len(rows) <= 8
    assert {row.status for row in rows} == {Status.OK}
    assert answer["time_us"] == pytest.approx(15 + answer["tiling"]["l1_m"] // 16)
    [report] = cli.json("export", "torch", "--soc", "910b3", "-o", "tuned.py")
    assert (report["rows"], report["notes"]) == (1, [])


def test_asking_for_an_npu_where_there_is_none_is_an_error(cli, db):
    done = cli("tune", "48x64x256", "--soc", "910b3", "--runner", "npu", code=2)
    assert "torch_npu" in done.stderr and "tilewright doctor" in done.stderr
    with db.read() as connection:
        assert not list(answers.of_soc(connection, SOC))


def test_doctor_passes_a_whole_host(cli, tmp_path):
    steps = cli.json("doctor", **npu_environment(tmp_path))
    names = ["driver", "CANN", "torch_npu", "SoC", "operator", "CATLASS", "kernel"]
    assert [(step["name"], step["ok"]) for step in steps] == [(name, True) for name in names]


@pytest.mark.parametrize(
    ("variable", "value", "step", "fix"),
    [
        ("PATH", "", "driver", "Ascend driver"),
        ("ASCEND_HOME_PATH", "", "CANN", "set_env.sh"),
        ("STAND_IN_SOC", "Ascend999", "SoC", "tilewright socs"),
        ("CATLASS_HOME", ".", "CATLASS", "CATLASS_HOME"),
    ],
)
def test_doctor_stops_at_the_first_fault_and_names_its_fix(monkeypatch, tmp_path, variable, value, step, fix):
    npu.use_npu(monkeypatch, tmp_path)
    monkeypatch.setenv(variable, value)
    *passed, failed = examine(0, None, None, catlass_steps)
    assert all(earlier.ok for earlier in passed)
    assert (failed.name, failed.ok) == (step, False)
    assert fix in failed.fix


def test_doctor_names_the_catlass_that_is_needed(monkeypatch, tmp_path):
    npu.use_npu(monkeypatch, tmp_path)
    for name in ("catlass.hpp", "gemm/kernel/quant_optimized_matmul_tla.hpp"):
        header = tmp_path / "include/catlass" / name
        header.parent.mkdir(parents=True, exist_ok=True)
        header.touch()
    monkeypatch.setenv("CATLASS_HOME", str(tmp_path))
    *_, failed = examine(0, None, None, catlass_steps)
    assert (failed.name, failed.ok) == ("CATLASS", False)
    assert "1.5.0+" in failed.detail and "1.6.0 or later" in failed.fix


@pytest.mark.slow
def test_doctor_all_tries_every_template_and_goes_on_after_a_fault(monkeypatch, tmp_path):
    npu.use_npu(monkeypatch, tmp_path)
    monkeypatch.setattr(survey, "SHAPES", ["16x32x64"])
    monkeypatch.setattr(survey, "BUILT_IN_FAMILIES", {"catlass", "cann"})
    steps = [step for step in examine(0, None, None, survey.survey_steps) if step.name == "template"]
    assert [step.kernel for step in steps] == [each.kernel.name for each in survey.survey_targets(SOC)]
    # On the stand-in, a launch on one core gives wrong numbers. Only the dynamic kernel's stock has so few.
    assert {step.kernel for step in steps if not step.ok} == {"catlass.dynamic"}
    assert all(step.time_us and step.torch_npu_us and step.method for step in steps if step.ok)


def test_the_report_is_written_whatever_fails_and_names_no_host(cli, tmp_path):
    place = Path.home() / f"{socket.gethostname()}.lab.example_17" / "192.0.2.7" / "python"
    cli("doctor", "--all", "--python", place, "-o", "report.json", code=1, **npu_environment(tmp_path))
    last = json.loads((tmp_path / "report.json").read_text())["steps"][-1]
    assert (last["name"], last["detail"]) == (
        "torch_npu",
        "python: ~/HOST_17/ADDRESS/python is not a program",
    )


def test_doctor_checks_every_row_of_a_bank(cli, db, tmp_path):
    tuned = target("cann.matmul", "20x64x64", dtype="bf16")
    cores = {
        tuned: 20,
        target("cann.matmul", "48x64x64"): npu.DEVICE_ERROR,
        target("cann.matmul", "64x64x64"): npu.WRONG,
        target("cann.matmul", "80x64x64"): npu.SLOW,
        target("cann.matmul", "8x64x64"): 20,
        target("cann.matmul", "100x64x64", trans_b=True, bias=True): 20,
    }
    rows = [bank_row(MATMUL, case.problem, bank_tiling(case, usedCoreNum=n)) for case, n in cores.items()]
    file = tmp_path / "bank" / bank_path(SOC, MATMUL)
    file.parent.mkdir(parents=True)
    file.write_text("".join(f"{row_line(row)}\n" for row in rows))
    with db.write() as connection:
        answers.save(connection, [Answer(tuned, bank_tiling(tuned), "model", 1, None)])

    done = cli("doctor", "--bank", "bank", "--json", code=1, **npu_environment(tmp_path))
    checked = [step for step in map(json.loads, done.stdout.splitlines()) if step["name"] == "row"]
    assert [(step["problem"]["m"], step["status"], step["ok"]) for step in checked] == [
        (20, "ok", True),
        (48, "crash", False),
        (64, "wrong_result", False),
        (80, "ok", False),
        (15, "not_applied", False),
        (111, "ok", True),
    ]
    assert (checked[0]["time_us"], checked[0]["stock_us"]) == pytest.approx((17, 25))
    assert checked[2]["fix"] == f"Delete row 3 of {file.name}."
