"""The kernels against what the vendor's compiler, heuristic, banks and devices have said."""

import csv
import json

from search_spaces import Problem, Table, Target, get_kernel, get_soc
from tuner.cost_model import CostModel


def read_rows(path):
    rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
    assert rows
    return rows


def target_and_tiling(row):
    target = Target(get_soc(row["soc"]), get_kernel(row["kernel"]), Problem.parse(row))
    assert target.kernel.refusal(target.problem, target.soc) is None
    return target, target.kernel.parse_tiling(target.problem, target.soc, row)


def test_catlass_rules_give_the_compilers_verdicts(shared):
    for row in read_rows(shared / "vectors" / "catlass_legality.csv"):
        target, tiling = target_and_tiling(row)
        assert (not target.violations(tiling)) == (row["compiles"] == "1"), row


def test_the_dynamic_stock_tiling_is_the_examples_heuristic(shared):
    kernel, socs = get_kernel("catlass.dynamic"), {"20": get_soc("910B3"), "24": get_soc("910B2")}
    for row in read_rows(shared / "vectors" / "catlass_dynamic_heuristic.csv"):
        target = Target(socs[row["cores"]], kernel, Problem.parse(row))
        row["cores"] = row.pop("block_dim")
        stock = target.stock()
        knobs = [name for name in stock if not name.startswith("l0_")]
        assert [stock[name] for name in knobs] == [int(row[name]) for name in knobs], row
        assert target.violations(stock) == {}


def test_every_tiling_that_ran_on_a_device_is_legal_and_gets_a_prediction(shared):
    by_target = {}
    for name in ("cann_matmul.csv", "catlass.csv"):
        for target, tiling in map(target_and_tiling, read_rows(shared / "measurements" / name)):
            by_target.setdefault(target, []).append(tiling)
    for target, tilings in by_target.items():
        table = Table.of(tilings)
        assert target.kernel.legal(target.problem, target.soc, table).all(), target.problem.key
        assert (CostModel().predict(target, table) > target.soc.peak_us(target.problem)).all()


def test_canns_matmul_rows_break_no_rule_about_templates(shared):
    kernel, broken = get_kernel("cann.matmul"), set()
    for chip, cores in (("910B2", 24), ("910B3", 20)):
        path = shared / "banks" / f"Ascend{chip}_{cores}_AiCore_MatMulV3_runtime_kb.json"
        for row in map(json.loads, path.read_text().splitlines()):
            key, tiling = row["info_dict"], row["knowledge"]
            if all(key[f"{axis}_align_flag"] for axis in "mnk"):
                flags = {name: key[f"{name}_flag"] for name in ("trans_a", "trans_b", "bias")}
                problem = Problem(
                    key["m"], key["n"], key["k"], dtype=("fp32", "fp16")[key["a_dtype"]], **flags
                )
                broken.add(tuple(kernel.violations(problem, get_soc(chip), tiling)))
    assert {()} <= broken <= {(), ("AL",), ("L0C",)}


def test_every_row_of_canns_quantised_bank_is_legal(shared):
    kernel, soc = get_kernel("cann.quant"), get_soc("910B2")
    lines = (
        (shared / "banks" / "Ascend910B2_24_AiCore_QuantBatchMatmulV3_runtime_kb.json")
        .read_text()
        .splitlines()
    )
    assert lines
    for row in map(json.loads, lines):
        key = row["info_dict"]
        out_dtype, quant = {1: ("bf16", "per_channel"), 2: ("int8", "per_channel"), 3: ("int32", "none")}[
            key["out_dtype"]
        ]
        fields = {
            "out_dtype": out_dtype,
            "quant": quant,
            "trans_b": key["trans_b_flag"],
            "bias": key["bias_flag"],
        }
        target = Target(soc, kernel, Problem.parse(key | fields | {"dtype": "int8"}))
        assert set(row["knowledge"]) == set(kernel.knob_names)
        assert target.violations(row["knowledge"]) == {}
        assert CostModel().predict_one(target, row["knowledge"]) > soc.peak_us(target.problem)
