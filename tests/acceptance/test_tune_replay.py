import csv

from db import Database
from tests.support.scripted_device import stored_rows

SWEEP = "256x512x1024 --soc 910b3 --dtype int8 --out-dtype fp16 --trans-a --trans-b --quant per_token"


def test_the_real_sweep_replays_the_same_for_the_same_seed(cli, shared):
    recording = shared / "measurements" / "catlass.csv"
    options = [*SWEEP.split(), "--replay", recording, "--budget", 16, "--seed", 1]
    first, second = (cli.json("tune", *options, "--db", name) for name in ("first.db", "second.db"))
    assert first == second
    studies = [replayed(cli.folder / name) for name in ("first.db", "second.db")]
    assert studies[0] == studies[1]

    (answer,) = first
    with recording.open() as file:
        times = [
            float(row["time_us"]) for row in csv.DictReader(file) if row["origin"] == "mstuner-quant-run1"
        ]
    assert (answer["kernel"], answer["source"]) == ("catlass.quant", "measured")
    assert 8 <= answer["trials"] == len(studies[0]) <= 16
    assert answer["time_us"] in times
    assert min(times) / answer["time_us"] > 0.95


def test_an_answer_from_the_model_imports_none_of_the_search(cli):
    imports = cli("tune", "64x64x64", "--soc", "910b3", "--runner", "model", PYTHONPROFILEIMPORTTIME=1).stderr
    assert "tuner.search.loop" in imports
    assert "optuna" not in imports
    assert "scipy.optimize" not in imports  # numba imports the bare package.


def replayed(path):
    with Database(path) as db:
        return [row.fingerprint for row in stored_rows(db)]


def test_a_rows_vendor_time_is_revealed_with_it_and_costs_no_trial(cli, db, shared):
    problem = ("192x128x24576", "--soc", "910b3", "--kernel", "cann.matmul", "--l2", "warm")
    (tuned,) = cli.json(
        "tune", *problem, "--replay", shared / "measurements" / "cann_matmul.csv", "--budget", 4
    )
    assert (tuned["trials"], tuned["stock_us"]) == (4, 34.813)
    tilings = [row.tiling for row in stored_rows(db)]
    assert (tilings.count(None), len({str(tiling) for tiling in tilings if tiling})) == (1, 4)
