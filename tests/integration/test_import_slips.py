"""Files that would spoil answers are refused, and nothing is passed over in silence."""

import signal
import subprocess
import sys

import pytest

from db import Database, Measurement, answers, imports, measurements
from search_spaces import InputError, Problem, get_soc
from tests.support.processes import environment
from tuner.formats.importing import import_files
from tuner.formats.sheets import open_sheet
from tuner.formats.slips import check_time

SOC = get_soc("910b3")
BASIC = "910b3,catlass.basic,4096,4096,4096"


@pytest.fixture
def file(tmp_path):
    def write(columns, *rows):
        (tmp_path / "in.csv").write_text("\n".join([f"soc,kernel,m,n,k,{columns}", *rows, ""]))
        return tmp_path / "in.csv"

    return write


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "wrong_unit",
            "line 2, column time_us: 0.52 us is faster than Ascend910B3 .* milliseconds, write 520",
        ),
        ("unknown_columns", "line 2: .* 'tile_m', 'tile_n', 'tile_k'.* expected columns are l1_m, l1_n"),
        ("semicolon_thousands", "line 2, column time_us: '1.748' is ambiguous"),
    ],
)
def test_the_reference_slips_are_refused(db, shared, name, message):
    folder = shared / "cases" / "imports"
    with pytest.raises(InputError, match=message):
        import_files(db, [folder / "wrong_unit_corrected.csv", folder / f"{name}.csv"])
    assert import_files(db, [folder / "wrong_unit_corrected.csv"])[0].added == 1


def test_no_real_timing_is_refused(shared):
    """Some are of kernels that Tilewright lacks, so the check gets each row's chip, problem and time."""
    checked = 0
    for path in (shared / "measurements").glob("*.csv"):
        for row in open_sheet(path, lambda keys: "timeus" in keys, "times"):
            if row["time_us"] and row.get("dtype"):
                problem = Problem.parse({name: row.get(name) for name in ("m", "n", "k", "batch", "dtype")})
                check_time(Measurement(get_soc(row["soc"]), None, problem, None, None, float(row["time_us"])))
                checked += 1
    assert checked > 1000


@pytest.mark.parametrize(
    ("columns", "row", "message"),
    [
        ("time_us", f"{BASIC},0.00052", "if this is seconds, write 520"),
        ("max_cores,time_us", f"{BASIC},4,520", "faster than Ascend910B3 can be"),
        (
            "time_us,vendor_us",
            "910b3,cann.matmul,4096,4096,4096,520,0.6",
            "column vendor_us: 0.6 us is faster",
        ),
        ("BLOCK_SIZE_M,time_us", f"{BASIC},64,520", "'BLOCK_SIZE_M'"),
        ("baseM,swizzle_offset,time_us", f"{BASIC},64,3,520", "'baseM'"),
        ("m1,n1,time_us", f"{BASIC},64,64,520", "'m1', 'n1'"),
        ("TileM (L1),time_us", f"{BASIC},64,520", "'TileM .L1.'"),
        ("time_us,samples_us", f"{BASIC},520,0.52 0.53", "column samples_us: 0.53 us is faster"),
        ("time_ms", f"{BASIC},0.52", "column time_us: is missing"),
        ("BM,time_us", f"{BASIC},64,520", "'BM'"),
        ("L1 tile,time_us", f"{BASIC},128x256x256,520", "'L1 tile'"),
        ("m_tile,time_us", "910b3,cann.matmul,4096,4096,4096,128,520", "'m_tile'"),
        ("l1_m,time_us", f"{BASIC},64,", "line 2, column time_us: is empty in every row"),
    ],
)
def test_each_kind_of_slip_is_refused(db, file, columns, row, message):
    with pytest.raises(InputError, match=message):
        import_files(db, [file(columns, row)])


def test_notes_name_every_ignored_column_and_every_row_left_out(db, file):
    path = file("time_us,Precision,blocks_done,empty", f"{BASIC},520,int8,3", f"{BASIC},", "Total,,,,,520")
    [report] = import_files(db, [path])
    assert (report.rows, report.notes) == (
        1,
        (
            "left out line 4, as a total",
            "ignored 3 columns, kept only as text for `export csv`: 'Precision', 'blocks_done', 'empty'",
            "left out 1 row (line 3): they have no time_us",
        ),
    )


def test_a_column_with_no_name_is_noted(db, file):
    [report] = import_files(db, [file(",time_us", f"{BASIC},64,520")])
    assert report.notes == ("ignored 1 column with no name: 6",)


def test_an_import_that_is_killed_half_way_stores_nothing(db_url, file):
    path = file("time_us", f"{BASIC},520", "910b3,catlass.basic,64,64,64,5")
    script = f"""
import os, pathlib, db.answers as answers, tuner.formats.importing as importing
save = answers.save
answers.save = lambda *args, **options: (save(*args, **options), os.kill(os.getpid(), 9))
importing.import_files(importing.Database({db_url!r}), [pathlib.Path({str(path)!r})])
"""
    assert subprocess.run([sys.executable, "-c", script], env=environment()).returncode == -signal.SIGKILL
    with Database(db_url) as db, db.read() as connection:
        stored = *measurements.of_soc(connection, SOC), *answers.of_soc(connection, SOC)
        assert (stored, imports.listed(connection)) == ((), [])
