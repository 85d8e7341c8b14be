import json

import pytest

from search_spaces import Problem, get_soc
from search_spaces.kernels.cann.bank_key import (
    MATMUL,
    QUANT_MATMUL,
    bank_path,
    bank_row,
    info_dict,
    key_ids,
    native_row,
    packed,
    sharing_key,
)

W8A8 = Problem(1, 2560, 5120, dtype="int8", out_dtype="fp16", quant="per_channel", bias=True)


@pytest.mark.parametrize(
    ("op", "problem", "shipped_id"),
    [
        (MATMUL, Problem(8192, 6272, 5120), 1836242645),
        (MATMUL, Problem(512, 5120, 13696, trans_b=True), 2023814363),
        (MATMUL, Problem(3200, 6400, 20490, trans_a=True), 1254529286),
        (QUANT_MATMUL, W8A8, 2526342029),
    ],
)
def test_ids_are_those_of_shipped_rows(op, problem, shipped_id):
    assert bank_row(op, problem, {})["id"] == shipped_id


def test_the_newer_hash():
    key = packed(info_dict(MATMUL, Problem(8192, 6272, 5120)))
    assert (len(key), key_ids(key)[1]) == (183, 1836250837)


def test_a_row_has_the_members_of_a_shipped_one(shared):
    path = shared / "banks" / "Ascend910B2_24_AiCore_MatMulV3_runtime_kb.json"
    shipped = json.loads(path.read_text().splitlines()[0])
    native = native_row(MATMUL, Problem(8192, 6272, 5120), get_soc("910b2"), shipped["knowledge"])
    assert json.dumps(json.loads(native["text"])) == json.dumps(shipped)
    assert native["file"] == f"Ascend910B2/unified_bank/{path.name}"


@pytest.mark.parametrize(
    ("op", "problem", "count"),
    [
        (MATMUL, Problem(16, 64, 64, dtype="fp32"), 1),
        (MATMUL, Problem(16, 64, 64), 2),
        (MATMUL, Problem(3, 70, 64, dtype="bf16"), 15 * 15 * 2),
        (QUANT_MATMUL, W8A8, 15 * 2 * 2),
    ],
)
def test_the_problems_that_share_a_key(op, problem, count):
    sharing = set(sharing_key(op, problem))
    assert problem in sharing
    assert len(sharing) == count
    assert all(info_dict(op, other) == info_dict(op, problem) for other in sharing)


def test_a_core_limit_has_a_file_of_its_own():
    assert bank_path(get_soc("910b3", 16), MATMUL).name == "Ascend910B3_16_AiCore_MatMulV3_runtime_kb.json"
