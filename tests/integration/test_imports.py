"""`import` and `export csv`."""

import csv
import json
from dataclasses import replace

import pytest

from db import Database, Measurement, Status, answers, measurements
from search_spaces import KERNELS, InputError, Problem, Target, get_soc
from search_spaces.kernels.cann.bank_key import MATMUL, bank_row
from tuner.exports.csv import export
from tuner.formats.importing import import_files
from tuner.formats.measurement_csv import read_measurements
from tuner.runners.replay import ReplayRunner
from tuner.search.warm_starts import bank_tilings

SOC = get_soc("910b3")
TARGET = Target(SOC, KERNELS["catlass.basic"], Problem(256, 512, 1024))
HEADER = "soc,kernel,m,n,k,l1_m,l1_n,l1_k,l0_k,l2,time_us,status,note\n"
MSTUNER = "case_id,task_duration(us),device_id,operation,description,m,n,k,A,B,C,group_count\n"


def row(tile="64,128,128,64", l2="", time_us="12.5", status="", note=""):
    return f"910b3,catlass.basic,256,512,1024,{tile},{l2},{time_us},{status},{note}\n"


def mstuner_row(kernel, time_us="12.740", k=1024, b="RowMajor"):
    name = f"catlass_gemm_{kernel}_fp16xRowMajor_fp16x{b}_fp16xRowMajor_64x128x128_64x128x64_swizzle3x1"
    return f"1,{time_us},7,Gemm,{name},256,512,{k},fp16:row,fp16:row,fp16:row,8\n"


@pytest.fixture
def file(tmp_path):
    def write(text, name="in.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def stored(db):
    with db.read() as connection:
        return list(measurements.of_soc(connection, SOC))


def answer(db, target=TARGET):
    with db.read() as connection:
        return answers.get(connection, target)


def test_equal_rows_both_count_and_nothing_is_stored_twice(any_db, file, tmp_path):
    path = file(HEADER + row() + row() + row(time_us="13"))
    assert [(r.rows, r.added) for r in import_files(any_db, [path, path])] == [(3, 3), (3, 0)]
    resaved = file(
        (HEADER + row(time_us="13.00", note="hm") + row() + row()).replace(",", ";").upper(), "resaved.csv"
    )
    export(any_db, SOC, tmp_path / "out.csv")
    assert [r.added for r in import_files(any_db, [resaved, tmp_path / "out.csv"])] == [0, 0]
    assert len(stored(any_db)) == 3


def test_replaying_what_was_imported_stores_nothing(db, file):
    path = file(HEADER + row() + row())
    import_files(db, [path])
    revealed = list(ReplayRunner(path).measure(TARGET, [stored(db)[0].tiling]))
    with db.write() as connection:
        assert revealed
        assert measurements.add(connection, revealed) == 0


def test_an_unknown_policy_answers_both_and_an_exact_one_only_its_own(db, file):
    import_files(db, [file(HEADER + row() + row("32,128,128,64", "warm", "20"))])
    cold, warm = answer(db), answer(db, replace(TARGET, l2="warm"))
    assert (cold.source, cold.time_us, cold.tiling["l0_m"], cold.tiling["cores"]) == (
        "measured",
        12.5,
        64,
        20,
    )
    assert warm.time_us == 20


def test_illegal_and_failed_tilings_are_kept_but_never_win(db, file):
    wrong = row("32,128,128,64", time_us="2") + row("32,128,128,64", time_us="1", status="Wrong Result")
    [report] = import_files(db, [file(HEADER + row() + row("512,512,128,64", time_us="1") + wrong)])
    assert "L0C" in report.notes[0]
    assert [m.time_us for m in stored(db)] == [12.5, 1, 2, None]
    assert answer(db).time_us == 12.5


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("bad.csv", HEADER + row() + row(time_us="fast"), "line 3, column time_us"),
        ("bad.csv", HEADER + row(time_us=""), "line 2, column time_us"),
        ("bad.csv", HEADER + row(status="fine"), "line 2, column status"),
        ("bad.csv", HEADER + row().replace("basic", "quant"), "line 2: catlass.quant cannot have run"),
        ("bad.csv", "a,b\n1,2\n", "found no header"),
        ("bad.csv", MSTUNER + mstuner_row("00_basic_matmul"), "give --soc"),
        ("bad.json", "", "give --soc"),
        ("bad.json", '\n{"id": 1,\n', "line 2, column"),
        ("bad.json", "[1]", "line 1: this is no bank row"),
        ("bad.json", json.dumps(bank_row(MATMUL, TARGET.problem, {}) | {"op": "Conv2D"}), "Conv2D"),
        ("bad.json", json.dumps(bank_row(MATMUL, TARGET.problem, {}) | {"info_dict": {}}), "lacks m"),
        ("bad.json", json.dumps(bank_row(MATMUL, TARGET.problem, {"baseM": "x"})), "baseM"),
    ],
)
def test_a_broken_file_stores_nothing_of_any_file(db, file, name, text, message):
    with pytest.raises(InputError, match=message):
        import_files(db, [file(HEADER + row()), file(text, name)])
    assert stored(db) == []


def test_a_device_result_round_trips_whole_and_no_cell_is_a_formula(db, tmp_path):
    timed = Measurement(
        *(SOC, TARGET.kernel, TARGET.problem, TARGET.stock(), "cold", 20.25),
        samples_us=(20.5, 20.25, 20.0),
        origin="=cmd|' /C calc'!A0",
        host="'@quoted",
        toolchain="CANN 8.5",
        extra={"+note": "-1+A1", "serial": "7"},
    )
    failed = replace(timed, status=Status.CRASH, time_us=None, detail='a, "b"\nc', fingerprint="run/2")
    grouped = Problem(64, 512, 256, groups=8, active_groups=2)
    hinted = Measurement(SOC, KERNELS["catlass.grouped"], grouped, TARGET.stock(), None, 9.0)
    vendors = Measurement(SOC, KERNELS["cann.matmul"], TARGET.problem, None, "warm", 11.0)
    with db.write() as connection:
        measurements.add(connection, [timed, failed, hinted, vendors])
    path = tmp_path / "out.csv"
    assert export(db, SOC, path).rows == 4
    with path.open(newline="") as text:
        assert not any(cell.startswith(tuple("=+-@")) for line in csv.reader(text) for cell in line)
    back = [replace(m, created_at=0) for m in read_measurements(path)]
    assert back == [replace(m, created_at=0) for m in stored(db)]
    assert back[2].problem.active_groups == 2
    assert import_files(db, [path])[0].added == 0

    path.write_text(path.read_text().replace("cold,20.25", "cold,19.5"))
    assert import_files(db, [path])[0].added == 1


def test_mstuner_rows_that_are_not_ours_are_counted_out(db, file):
    text = MSTUNER + "".join(
        [
            mstuner_row("00_basic_matmul"),
            mstuner_row("00_basic_matmul", "0.000"),
            mstuner_row("06_optimized_matmul_without_padding", b="zN"),
            mstuner_row("06_optimized_matmul_without_padding", k=1000),
            mstuner_row("02_grouped_matmul_slice_m", b="ColumnMajor"),
            mstuner_row("27_matmul_gelu"),
        ]
    )
    [report] = import_files(db, [file(text)], SOC)
    assert [(m.kernel.name, m.problem.key, m.l2) for m in stored(db)] == [
        ("catlass.basic", "256x512x1024", "cold"),
        ("catlass.optimized", "256x512x1024,format_b=nz", "cold"),
        ("catlass.grouped", "256x512x1024,groups=8,trans_b=1", "cold"),
    ]
    assert len(report.notes) == 3
    assert answer(db).time_us == 12.74
    with pytest.raises(InputError, match="line 2: basic_matmul does not run on Ascend950"):
        import_files(db, [file(text)], get_soc("950pr_9599"))


def test_mstuner_results_are_the_sweep_of_the_measurement_csv(db, shared):
    import_files(db, [shared / "mstuner" / "results.csv"], SOC)
    sweep = [m for m in read_measurements(shared / "measurements" / "catlass.csv") if "run1" in m.origin]
    found, expected = (
        [(m.kernel, m.problem, m.tiling, m.l2, m.time_us) for m in ms] for ms in (stored(db), sweep)
    )
    assert len(found) == 481
    assert found == expected


def test_bank_rows_become_bank_tilings_and_never_measurements(any_db, shared):
    banks = sorted((shared / "banks").glob("*.json"))
    assert [r.added for r in import_files(any_db, banks * 2)] == [140, 85, 13, 0, 0, 0]
    assert stored(any_db) == []

    target = Target(get_soc("910b2"), KERNELS["cann.matmul"], Problem(8192, 6272, 5120, dtype="bf16"))
    assert bank_tilings(any_db, target) == [json.loads(banks[0].read_text().splitlines()[0])["knowledge"]]
    assert answer(any_db, target) is None
    assert bank_tilings(any_db, replace(target, soc=SOC)) == []  # The row launches 24 cores.
    assert bank_tilings(any_db, replace(target, problem=Problem(8191, 6272, 5120))) == []
    assert bank_tilings(any_db, replace(target, kernel=TARGET.kernel)) == []
    quant = Problem(
        32, 1664, 11264, dtype="int8", out_dtype="int8", quant="per_channel", bias=True, trans_b=True
    )
    assert bank_tilings(any_db, Target(target.soc, KERNELS["cann.quant"], quant))[0]["n_dim"] == 21


@pytest.mark.slow
def test_the_public_timings_go_in_and_come_back(cli, shared, tmp_path):
    files = [shared / "measurements" / name for name in ("catlass.csv", "cann_matmul.csv")]
    assert [(r["kind"], r["added"]) for r in cli.json("import", *files)] == [
        ("measurements", 522),
        ("measurements", 975 + 61),  # One stock time for each problem that has a vendor_us.
    ]
    cli("export", "csv", "--soc", "910b3", "-o", "out.csv")
    expected = {m.fingerprint for path in files for m in read_measurements(path) if m.soc == SOC}
    assert {m.fingerprint for m in read_measurements(tmp_path / "out.csv")} == expected
    with Database(tmp_path / "tilewright.db") as db:
        won, lost = (
            answer(db, Target(SOC, KERNELS["cann.matmul"], Problem(*shape), "warm"))
            for shape in ((192, 128, 16384), (128, 128, 32768))
        )
    assert (won.time_us, won.stock_us, won.tiling["tilingEnable"]) == (27.424, 30.067, 3)
    assert (lost.time_us, lost.tiling) == (34.426, None)
