import csv
import io
import subprocess
import sys

import pytest

from search_spaces import KERNELS, SOCS
from tests.support.processes import ROOT, environment
from tuner.formats.measurement_csv import read_measurements


def test_a_real_profile_is_tuned_and_then_served(cli, shared):
    tuned = cli.json(
        "tune", shared / "profiles" / "llm_train_bf16_kernel_details.csv", "--soc", "Ascend910B3"
    )
    assert (len(tuned), sum(line["calls"] for line in tuned)) == (14, 152)
    assert {(line["source"], line["trials"]) for line in tuned} == {("model", 0)}
    with cli.serve() as client:
        for line in tuned:
            served = client.get("/v1/tiling", params={"soc": "910b3", **line["problem"]}).json()
            assert served == {name: line[name] for name in served}
            assert served["time_us"] <= served["stock_us"]


def test_the_table_is_ordered_by_time_at_stake_and_names_what_was_left(cli, tmp_path):
    (tmp_path / "w.csv").write_text(
        "m,n,k,calls,dtype\n4096,4096,4096,1,fp16\n16,4096,4096,1000,fp16\n64,64,64,3,int4\n"
    )
    done = cli("tune", "w.csv", "--soc", "910b3", "--kernel", "catlass")
    assert done.stdout.index("16x4096x4096") < done.stdout.index("4096x4096x4096")
    assert "2 problems, 1,001 calls" in done.stdout
    assert "no claim about CANN's own operator" in done.stdout
    assert "measured" not in done.stdout
    assert "Runner: model" in done.stderr
    assert "does not take int4" in done.stderr


def test_a_large_workload_is_shared_between_processes_in_order(cli, tmp_path):
    (tmp_path / "w.csv").write_text("m,n,k\n" + "".join(f"{m},256,256\n" for m in range(1, 71)))
    tuned = cli.json("tune", "w.csv", "--soc", "910b3", "--kernel", "catlass.basic")
    assert [line["problem"]["m"] for line in tuned] == list(range(1, 71))


def test_predict_agrees_with_the_compiler(cli, shared):
    rows = list(
        csv.DictReader(io.StringIO(cli("predict", shared / "vectors" / "catlass_legality.csv").stdout))
    )
    assert len(rows) == 404
    for row in rows:
        assert row["legal"] == row["compiles"]
        assert set(row["failing_asserts"].split("+")) <= set(row["violations"].split("+"))
        assert bool(row["predicted_us"]) == (row["legal"] == "1")


def test_predict_fills_in_stock_values_and_keeps_text_as_text(cli, tmp_path):
    (tmp_path / "t.csv").write_text(
        "soc,kernel,m,n,k,l1_m,l1_n,l1_k,l0_k,note,offset\n"
        "910b3,catlass.basic,512,512,512,128,256,256,64,=1+1,-3\n"
        "910b3,catlass.basic,512,512,512,0,256,256,64,,\n"
        "310p3,catlass.basic,512,512,512,128,256,256,64,,\n"
    )
    stock, zero, refused = csv.DictReader(io.StringIO(cli("predict", "t.csv").stdout))
    (answer,) = cli.json("lookup", "512x512x512", "--soc", "910b3", "--kernel", "catlass.basic")
    assert (float(stock["predicted_us"]), stock["note"], stock["offset"]) == (
        answer["stock_us"],
        "'=1+1",
        "-3",
    )
    assert (zero["legal"], zero["violations"], zero["predicted_us"]) == ("0", "RANGE", "")
    assert (refused["legal"], refused["violations"]) == ("0", "PROBLEM: does not run on Ascend 310P")


def test_what_predict_prints_holds_the_same_measurements(cli, tmp_path):
    (tmp_path / "t.csv").write_text(
        "soc;kernel;m;n;k;time_us;status;detail\n"
        "910b3;catlass.basic;64;64;64;12,5;;=1+1\n"
        "910b3;catlass.basic;64;64;64;;crash;'-11 (SIGSEGV)\n"
    )
    (tmp_path / "out.csv").write_text(cli("predict", "t.csv").stdout)
    found = [(m.time_us, m.detail) for m in read_measurements(tmp_path / "out.csv")]
    assert found == [(12.5, "=1+1"), (None, "-11 (SIGSEGV)")]


def test_explain_takes_knobs_and_names_a_broken_rule(cli):
    shape = ("1024x576x6144", "--soc", "910b3", "--trans-b", "--kernel", "catlass.optimized")
    (found,) = cli.json("explain", *shape, "--tiling", "l1_m=256,l1_n=128")
    assert (found["tiling"]["l0_m"], found["source"]) == (256, "model")
    assert [core["tasks"] for core in found["cores"]] == [1] * 20
    assert "Predicted by the model" in cli("explain", *shape, "--tiling", "stock").stdout
    assert "breaks L0C" in cli("explain", *shape, "--tiling", "l1_m=256,l1_n=256", code=2).stderr


def test_a_core_limit_limits_the_answer(cli):
    (answer,) = cli.json("lookup", "4096x4096x4096", "--soc", "910B3", "--max-cores", 7)
    assert answer["tiling"]["cores"] == 7


def test_kernels_and_socs_are_listed(cli):
    assert [line["name"] for line in cli.json("kernels")] == list(KERNELS)
    assert [line["name"] for line in cli.json("socs")] == [name for name in SOCS if SOCS[name].is_npu]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("lookup", "64x64x64", "--soc", "910b9"), "the nearest are Ascend910B"),
        (("lookup", "64x0x64", "--soc", "910b3"), "n: must be from 1"),
        (("tune", "missing.csv", "--soc", "910b3"), "missing.csv"),
        (("tune", "64x64x64", "--soc", "310p3", "--kernel", "catlass"), "does not run on Ascend 310P"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_database(cli, tmp_path, args, message):
    done = cli(*args, code=2)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("args", [["--help"], ["lookup", "64x64x64", "--soc", "910b3"]])
def test_quick_commands_import_nothing_heavy(cli, tmp_path, args):
    cli("tune", "64x64x64", "--soc", "910b3")
    line = [sys.executable, "-X", "importtime", "-m", "tilewright", *args]
    done = subprocess.run(line, cwd=tmp_path, env=environment(), capture_output=True, text=True, check=True)
    imported = {row.rpartition("|")[2].strip().partition(".")[0] for row in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"optuna", "dbos", "scipy", "numba", "fastapi", "torch"}


def test_the_example_workload_is_tuned_whole(cli):
    done = cli("tune", ROOT / "examples" / "llama3_8b.csv", "--soc", "Ascend910B3")
    assert "18 problems" in done.stdout
    assert "Not tuned" not in done.stderr
