"""Bank rows that MatMulV3 would accept, and then fail on or compute wrongly."""

import json

import pytest

from search_spaces import Problem, Target, get_kernel, get_soc
from search_spaces.kernels.cann.bank_key import MATMUL, sharing_key

KERNEL, SOC = get_kernel("cann.matmul"), get_soc("910B3")


def seeds(key, template):
    table = KERNEL.seeds(Problem.from_key(key), SOC)
    return table.take(table.tilingEnable == template)


def legal_seeds(key, template):
    return Target(SOC, KERNEL, Problem.from_key(key)).keep_legal(seeds(key, template))


@pytest.mark.parametrize(
    ("key", "template", "changes", "rule"),
    [
        ("128x128x32768,format_a=nz,format_b=nz", 2, {}, "TEMPLATE"),
        ("128x128x32768,format_a=nz,format_b=nz", 3, {}, "TEMPLATE"),
        ("65536x128x128,bias=1", 20, {}, "TEMPLATE"),
        ("65536x100x128", 20, {}, "ND2NZ"),
        ("65536x200x64,dtype=fp32", 20, {}, "ND2NZ"),
        ("65536x128x128", 20, {"l2IterateOrder": 0}, "WALK"),
        ("65536x128x128", 20, {"singleCoreN": 64}, "RESIDENT"),
        ("512x512x1024", 3, {"usedCoreNum": 4}, "SUM"),
        ("512x512x1024", 3, {"baseM": 64}, "SUM"),
        ("512x512x1024,bias=1", 2, {"l2IterateOrder": 1, "singleCoreN": 256}, "SPLIT_BIAS"),
        ("512x512x1024,format_b=nz", 2, {"singleCoreN": 100}, "NZ"),
        ("512x512x1024,dtype=fp32", 0, {"baseK": 8}, "AL"),
    ],
)
def test_a_row_that_the_kernel_would_get_wrong_is_refused(key, template, changes, rule):
    tiling = seeds(key, template).row(0) | changes
    assert list(KERNEL.violations(Problem.from_key(key), SOC, tiling)) == [rule]


@pytest.mark.parametrize(
    ("key", "template"),
    [("7x100x4096,bias=1", 0), ("7x100x4096", 2), ("7x100x4096", 3), ("9999x100x80,trans_b=1", 20)],
)
def test_a_candidate_serves_every_shape_with_its_key(key, template):
    table = legal_seeds(key, template)
    assert len(table)
    for problem in sharing_key(MATMUL, Problem.from_key(key)):
        assert KERNEL.legal(problem, SOC, table).all(), problem.key


def test_two_accumulators_leave_room_for_two_copies_of_the_bias():
    table = legal_seeds("64x512x512,bias=1", 0)
    assert (table.dbL0C * table.baseN).max() == 256


def test_no_candidate_asks_for_gigabytes_of_partial_sums():
    assert seeds("4096x4096x8192", 3).usedCoreNum.max() == 20
    assert not len(seeds("151936x151936x8192", 3))


@pytest.mark.parametrize(("k", "warns"), [(752, False), (749, True)])
def test_the_native_row_of_an_unaligned_k_carries_a_warning(k, warns):
    problem = Problem(512, 512, k)
    text = KERNEL.native(problem, SOC, legal_seeds(problem.key, 0).row(0))["text"]
    assert ("warning" in json.loads(text)) == warns
