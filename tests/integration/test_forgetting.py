"""`db forget` and `db restore`, and all that has to follow from them."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from db import Database, bank_rows, calibrations, imports, measurements, toolchains
from search_spaces import KERNELS, InputError, Problem, Target, get_soc
from tests.support.processes import ROOT, wait_for
from tilewright.cli import build_app
from tuner.answers import Resolver, lookup, open_database
from tuner.care.forgetting import Selection, forget, restore
from tuner.cost_model.model import FORM
from tuner.exports.csv import export
from tuner.formats.bank_files import read_bank
from tuner.formats.importing import import_files

SOC = get_soc("910b3")
TARGET = Target(SOC, KERNELS["catlass.basic"], Problem(256, 512, 1024))
HEADER = "soc,kernel,m,n,k,l1_m,l1_n,l1_k,l0_k,time_us,status,host,toolchain\n"


def row(l1_m, time_us, host="", toolchain="", status=""):
    return f'910b3,catlass.basic,256,512,1024,{l1_m},128,128,64,{time_us},{status},{host},"{toolchain}"\n'


@pytest.fixture
def load(tmp_path):
    def import_rows(db, *rows):
        (tmp_path / "in.csv").write_text(HEADER + "".join(rows))
        return import_files(db, [tmp_path / "in.csv"])[0]

    return import_rows


def served(db):
    answer = lookup(db, [TARGET])
    return answer.time_us if answer.tier == "measured" else answer.tier


def test_forgetting_withdraws_and_restoring_brings_back(any_db, load, tmp_path):
    load(any_db, row(64, 12))
    bad = load(any_db, row(32, 9), row(64, "", status="wrong_result"))
    selection = Selection([bad.id])
    expected = forget(any_db, selection, dry_run=True)
    assert served(any_db) == 9 and expected.rows.withdrawn == 2
    assert {(change.before.time_us, change.after.time_us) for change in expected.answers} == {(9, 12)}

    assert forget(any_db, selection) == expected
    assert served(any_db) == 12 and not Resolver.load(any_db, SOC, TARGET.problem).failed.of(TARGET)
    assert export(any_db, SOC, tmp_path / "out.csv").rows == 1
    assert forget(any_db, selection).notes == ["Import 2 is forgotten already."]

    assert restore(any_db, selection).rows.restored == 2
    assert served(any_db) == 9 and Resolver.load(any_db, SOC, TARGET.problem).failed.of(TARGET)
    forget(any_db, Selection([1, 2]))
    assert served(any_db) == "model"


@pytest.mark.parametrize("corrected_first", [False, True])
def test_a_corrected_file_keeps_its_good_rows(any_db, load, corrected_first):
    wrong = Selection([load(any_db, row(64, 12), row(32, 9)).id])
    assert load(any_db, row(64, 12), row(32, 9)).id is None
    if not corrected_first:
        forget(any_db, wrong)
    load(any_db, row(64, 12), row(32, 19))
    if corrected_first:
        assert "Import 2 also holds 1 measurement" in forget(any_db, wrong).notes[0]
    assert served(any_db) == 12


def test_a_corrected_file_that_only_lacks_the_bad_row_keeps_the_others(db, load):
    wrong = load(db, row(64, 12), row(32, 9))
    assert [load(db, row(64, 12)).id for _ in range(2)] == [2, None]
    forget(db, Selection([wrong.id]))
    assert served(db) == 12


def test_a_forgotten_toolchain_is_current_no_longer_and_no_file_brings_it_back(any_db, load):
    rows = row(64, 12, toolchain="CANN 8.5.0"), row(32, 15, toolchain="CANN 85.0, CATLASS 1.6.0")
    load(any_db, *rows)
    assert served(any_db) == 15
    forget(any_db, Selection(toolchains=["cann 85.0"]))
    assert "left 1 measurement withdrawn" in load(any_db, *rows).notes[0]
    with any_db.read() as connection:
        assert (served(any_db), toolchains.seen(connection, SOC)) == (12, ["CANN 8.5.0"])
    restore(any_db, Selection())
    assert served(any_db) == 15


def test_a_mended_host_counts_again_and_withdrawals_may_overlap(db, load):
    load(db, row(64, 12, "good:0"), row(32, 9, "sick:0"), row(16, 8, "sick:1"))
    assert forget(db, Selection(hosts=["sick"])).subjects == ["host sick:0", "host sick:1"]
    load(db, row(48, 11, "sick:0"))
    forget(db, Selection([1]))
    assert restore(db, Selection([1])).notes == ["Still forgotten: host sick:0; host sick:1."]
    assert served(db) == 11
    restore(db, Selection(hosts=["sick:0"]))
    assert served(db) == 9


def test_a_fit_goes_and_comes_back_with_its_own_rows_only(any_db, load):
    def fitted_rows():
        with any_db.read() as connection:
            return calibrations.fitted_rows(connection, SOC.name, FORM - 1)

    for time_us in (12, 13, 14):
        load(any_db, row(64, time_us))
    with any_db.write() as connection:
        calibrations.save(connection, SOC.name, FORM - 1, {}, 2)
    for action, number, left in (
        (forget, 3, 2),
        (forget, 1, 0),
        (forget, 2, 0),
        (restore, 1, 0),
        (restore, 2, 2),
    ):
        action(any_db, Selection([number]))
        assert fitted_rows() == left


def test_a_bank_can_be_forgotten(any_db, shared, tmp_path):
    bank = next((shared / "banks").glob("Ascend910B*MatMulV3*.json"))
    [(line, first), *_] = read_bank(bank)

    def known():
        with any_db.read() as connection:
            return first.knowledge in bank_rows.knowledge_for(connection, SOC, first.op, first.key)

    [report] = import_files(any_db, [bank], SOC)
    forget(any_db, Selection([report.id]))
    assert not known()
    assert import_files(any_db, [bank], SOC)[0].added == report.added and known()
    (tmp_path / "part.json").write_text(line)
    assert import_files(any_db, [tmp_path / "part.json"], SOC)[0].id == 3
    forget(any_db, Selection([2]))
    assert known()
    forget(any_db, Selection([3]))
    assert not known()
    restore(any_db, Selection([1]))
    assert known()


def test_what_a_release_imported_can_be_forgotten(tmp_path):
    with open_database(shutil.copy(ROOT / "tests/fixtures/database_0005.db", tmp_path)) as db:
        with db.read() as connection:
            assert [(each.id, each.path, each.rows) for each in imports.listed(connection)] == [(1, "", 2)]
        forget(db, Selection([1]))
        with db.read() as connection:
            assert [each.status for each in measurements.of_soc(connection, SOC)] == ["wrong_result"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forget", "say what to forget"),
        ("forget --import 7", "there is no import 7"),
        ("forget --host other", "no measurement in use is from 'other'; there are 'lab:0'"),
        ("forget --toolchain ,", "no measurement in use is from"),
        ("forget --import 1", "nothing was changed"),
        ("restore --import 1", "is not forgotten"),
        ("restore --host lab", "nothing is forgotten of 'lab'"),
    ],
)
def test_a_doubtful_request_changes_nothing(db, load, line, message):
    load(db, row(64, 12, "lab:0"))
    error = CliRunner().invoke(build_app(), ["db", *line.split(), "--db", db.name], input="\n").exception
    assert isinstance(error, InputError) and message in str(error)
    assert served(db) == 12


def test_the_command_asks_first_and_a_running_service_follows(cli, postgres, load):
    url = postgres.new_database()
    with Database(url) as db:
        load(db, row(64, 12))
        load(db, row(32, 9))

    def run(*line, typed=None):
        return CliRunner().invoke(
            build_app(), ["db", *line, "--db", url], input=typed, catch_exceptions=False
        )

    with cli.serve("--db", url) as client:
        question = {"soc": "910b3", "kernel": "catlass.basic", "m": 256, "n": 512, "k": 1024}
        assert client.get("/v1/tiling", params=question).json()["time_us"] == 9
        assert "9.0 us measured -> 12.0 us measured" in run("forget", "--import", "2", typed="y\n").stderr
        wait_for(lambda: client.get("/v1/tiling", params=question).json()["time_us"] == 12)
        listed = list(map(json.loads, run("imports", "--json").stdout.splitlines()))
        assert [(each["id"], each["rows"], each["forgotten"]) for each in listed] == [(1, 1, 0), (2, 1, 1)]
        assert json.loads(run("restore", "--yes", "--json").stdout)["restored"] == 1
        wait_for(lambda: client.get("/v1/tiling", params=question).json()["time_us"] == 9)
