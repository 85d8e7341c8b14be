"""Which rows `export cann-bank` writes, and how it treats the file."""

import json
from dataclasses import replace

import pytest

from db import Measurement, Status, answers
from search_spaces import KERNELS, InputError, Problem, Target, get_soc
from search_spaces.kernels.cann.bank_key import MATMUL, bank_path, bank_row, info_dict, key_ids, packed
from tuner.answers import recording
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel
from tuner.exports.cann_bank import export
from tuner.formats.importing import import_files
from tuner.search.warm_starts import bank_tilings

SOC, KERNEL = get_soc("910b3"), KERNELS["cann.matmul"]
P = Problem(16, 4096, 4096)
COLLISIONS = [(0, ((416, 6656, 2816), (608, 2560, 512))), (1, ((128, 7936, 7168), (176, 5632, 5632)))]
"""Shapes whose keys collide under one hash and not the other."""


def tiling(base_n=256, p=P):
    return dict.fromkeys(KERNEL.knob_names, 1) | {
        **{"usedCoreNum": 20, "singleCoreM": 16, "singleCoreN": base_n, "singleCoreK": p.k},
        **{"baseM": 16, "baseN": base_n, "baseK": 64, "depthA1": 2, "depthB1": 2, "dbL0A": 2, "dbL0B": 2},
        **dict.fromkeys(("iterateOrder", "l2IterateOrder", "tilingEnable"), 0),
    }


def measure(db, p, stock_us, *timed, l2="cold"):
    """`timed` holds pairs of a tiling and its time, or None for a wrong result."""
    pairs = [*timed, *([(None, stock_us)] if stock_us else [])]
    rows = [
        Measurement(SOC, KERNEL, p, t, l2, us, Status.OK if us else Status.WRONG_RESULT) for t, us in pairs
    ]
    with db.write() as connection:
        recording.record(connection, rows)


class Bank:
    def __init__(self, db, folder):
        self.db, self.folder, self.file = db, folder, folder / bank_path(SOC, MATMUL)

    def export(self, **options):
        """The tilings in the file afterwards."""
        self.notes = "\n".join(export(self.db, SOC, self.folder, **options).notes)
        lines = self.file.read_text().splitlines() if self.file.exists() else []
        return [json.loads(line)["knowledge"] for line in lines]

    def prepare(self, text):
        self.file.parent.mkdir(parents=True)
        self.file.write_text(text)


@pytest.fixture
def bank(db, tmp_path):
    return Bank(db, tmp_path / "bank")


def test_a_winner_is_written_as_cann_reads_it_and_imports_again(db, bank):
    measure(db, P, 50, (tiling(), 40), (tiling(128), 45))
    assert bank.export() == [tiling()]
    assert json.loads(bank.file.read_text()) == bank_row(MATMUL, P, tiling())
    import_files(db, [bank.file])
    assert bank_tilings(db, Target(SOC, KERNEL, P)) == [tiling()]


@pytest.mark.parametrize(
    ("p", "stock_us", "reason", "overridden"),
    [
        (P, 39, "nothing was measured faster", False),
        (P, 40, "nothing was measured faster", False),
        (P, None, "own tiling was not measured", True),
        (Problem(16, 4096, 4090), 50, "K is not aligned", False),
    ],
)
def test_what_is_left_out_and_why(db, bank, p, stock_us, reason, overridden):
    measure(db, p, stock_us, (tiling(p=p), 40))
    assert bank.export() == []
    assert reason in bank.notes
    assert p.shape in bank.notes
    assert bank.folder.is_dir()
    assert bank.export(include_predicted=True) == [tiling(p=p)] * overridden


def test_predictions_need_the_flag_and_get_a_warning(db, bank):
    int8 = Problem(16, 1024, 1024, dtype="int8", quant="per_token")
    targets = [Target(SOC, KERNEL, replace(P, m=m)) for m in (1, 8)] + [
        Target(SOC, KERNELS["cann.quant"], int8)
    ]
    with db.write() as connection:
        answers.save(connection, [predicted_answer(CostModel(), target) for target in targets])
    assert bank.export() == []
    assert "Left out 3: predicted" in bank.notes
    [row] = bank.export(include_predicted=True)
    assert not any(KERNEL.violations(replace(P, m=m), SOC, row) for m in range(1, 16))
    assert "Warning: 2 rows were not measured faster" in bank.notes
    quant = json.loads((bank.folder / bank_path(SOC, "QuantBatchMatmulV3")).read_text())
    assert (quant["op"], len(quant["knowledge"])) == ("QuantBatchMatmulV3", 28)


@pytest.mark.parametrize(
    "other", [replace(P, m=8), replace(P, m=1, dtype="bf16", weight_dtype="bf16", out_dtype="bf16")]
)
def test_a_shared_key_gets_the_row_that_is_no_slower_on_each(db, bank, other):
    measure(db, replace(P, m=1), 50, (tiling(256), 30), (tiling(128), 45))
    measure(db, other, 50, (tiling(256), 55), (tiling(64), 30))
    assert bank.export() == []
    assert "share a key" in bank.notes
    measure(db, other, None, (tiling(128), 49))
    assert bank.export() == [tiling(128)]


def test_a_wrong_result_on_any_shape_of_the_key_bars_the_tiling(db, bank):
    measure(db, replace(P, m=1), 50, (tiling(256), 30), (tiling(128), 45))
    measure(db, replace(P, m=9), None, (tiling(256), None))
    assert bank.export(include_predicted=True) == [tiling(128)]


def test_a_row_must_be_legal_for_shapes_of_its_key_that_nobody_tuned(db, bank):
    one_row_each = tiling() | {"singleCoreM": 1, "l2MTileCnt": 8}
    measure(db, replace(P, m=8), 50, (one_row_each, 30))
    assert bank.export() == []
    assert "illegal for another shape" in bank.notes


def test_cold_timings_decide_where_there_are_both(db, bank):
    measure(db, P, 50, (tiling(), 40), l2="warm")
    measure(db, P, 50, (tiling(), 60))
    assert bank.export() == []
    assert bank.export(l2="warm") == [tiling()]


def test_the_users_rows_stay_and_the_file_ends_writable(db, bank):
    theirs = json.dumps(bank_row(MATMUL, replace(P, m=64), tiling(32)) | {"id": 7})
    bank.prepare(f"\n{theirs}")
    bank.file.chmod(0o440)
    measure(db, P, 50, (tiling(), 40))
    assert bank.export() == bank.export() == [tiling(32), tiling()]
    assert bank.file.read_text().startswith(theirs + "\n")
    assert bank.file.stat().st_mode & 0o777 == 0o640
    assert list(bank.file.parent.iterdir()) == [bank.file]


def test_a_row_under_our_key_goes_only_once_it_has_lost(db, bank):
    bank.prepare(json.dumps(bank_row(MATMUL, P, tiling(32))))
    measure(db, P, 50, (tiling(), 40))
    assert bank.export() == [tiling(32)]
    assert "delete that line" in bank.notes
    measure(db, P, None, (tiling(32), 45))
    assert bank.export() == [tiling()]


def test_a_broken_file_is_left_as_it_is(db, bank):
    bank.prepare("# mine\n")
    measure(db, P, 50, (tiling(), 40))
    with pytest.raises(InputError, match="line 1"):
        bank.export()
    assert bank.file.read_text() == "# mine\n"


@pytest.mark.parametrize(("variant", "shapes"), COLLISIONS)
def test_of_two_keys_with_one_hash_only_the_greater_gain_is_written(db, bank, variant, shapes):
    first, second = (Problem(*shape) for shape in shapes)
    ids = [key_ids(packed(info_dict(MATMUL, p))) for p in (first, second)]
    assert [a == b for a, b in zip(*ids, strict=True)] == [variant == 0, variant == 1]
    measure(db, first, 50, (tiling(64, first), 45))
    measure(db, second, 50, (tiling(128, second), 40))
    assert bank.export() == [tiling(128, second)]
    assert "same hash" in bank.notes


def test_a_chip_without_banks_is_refused(db, tmp_path):
    with pytest.raises(InputError, match="A2 and A3"):
        export(db, get_soc("950pr_9599"), tmp_path)


def test_the_command(db, bank, cli):
    measure(db, P, 50, (tiling(), 40))
    [report] = cli.json("export", "cann-bank", "--soc", "910b3", "-o", bank.folder)
    assert (report["rows"], report["paths"]) == (1, [str(bank.file)])
