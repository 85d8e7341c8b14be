"""The table of SoCs."""

import csv

import pytest

from search_spaces import SOCS, FieldError, Problem, get_soc
from search_spaces.soc import soc_from_key


def test_the_table_agrees_with_the_platform_files(shared):
    rows = list(csv.DictReader((shared / "hardware" / "socs.csv").read_text().splitlines()))
    assert {row["soc"] for row in rows} == {name for name, soc in SOCS.items() if soc.is_npu}
    for row in rows:
        soc, row["mhz"] = SOCS[row["soc"]], row["cube_mhz"]
        names = [
            "arch",
            "cube_cores",
            "vector_cores",
            "mhz",
            *(name for name in row if name.endswith("_bytes")),
        ]
        assert {name: getattr(soc, name) for name in names} == {name: int(row[name] or 0) for name in names}


@pytest.mark.parametrize("name", ["Ascend910B3", "910b3", "910B3", " ascend 910B3 "])
def test_a_soc_has_several_spellings(name):
    assert get_soc(name) is SOCS["Ascend910B3"]


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(FieldError, match=r"nearest are .*Ascend910B3"):
        get_soc("910B33")


def test_a_core_limit_has_a_key_of_its_own():
    soc = get_soc("910B3", max_cores=8)
    assert (soc.cube_cores, soc.vector_cores, soc.key) == (8, 16, "Ascend910B3/8")
    assert soc_from_key(soc.key) == soc
    assert get_soc("910B3", max_cores=99).key == "Ascend910B3"
    with pytest.raises(FieldError, match="at least 1"):
        get_soc("910B3", max_cores=0)


def test_the_peak_follows_the_type():
    soc = get_soc("910B3")
    fp16, fp32, int8 = (
        soc.peak_us(Problem(4096, 4096, 4096, dtype=name)) for name in ("fp16", "fp32", "int8")
    )
    assert fp16 == pytest.approx(4096**2 / (20 * 1800))
    assert (fp32, int8) == pytest.approx((4 * fp16, fp16 / 2))
