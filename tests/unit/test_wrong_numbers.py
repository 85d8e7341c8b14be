"""Kernels that compile and give wrong numbers are never handed out."""

import re

import pytest

from search_spaces import KERNELS, Problem, Table, Target, get_soc, targets_for
from tuner.answers import Resolver

SOC = get_soc("910b3")
OPTIMIZED, DYNAMIC, QUANT = (KERNELS[f"catlass.{name}"] for name in ("optimized", "dynamic", "quant"))


@pytest.mark.parametrize("key", ["4096x2112x7168,dtype=int8", "4096x4096x72,dtype=bf16,trans_b=1"])
def test_the_family_answers_with_a_kernel_that_does_not_pad(key):
    problem = Problem.from_key(key)
    assert "wrong numbers" in OPTIMIZED.refusal(problem, SOC)
    answer = Resolver().resolve(targets_for(SOC, "catlass", problem))
    assert answer.target.kernel != OPTIMIZED
    assert not answer.tiling.get("pad_a") and not answer.tiling.get("pad_b")


@pytest.mark.parametrize(
    ("m", "k", "wrong"),
    [
        (1025, 95, 1),
        (1024, 95, 0),
        (1025, 97, 0),
        (1025, 190, 1),
        (1025, 194, 0),
        (1025, 380, 1),
        (1025, 388, 0),
        (1025, 80, 0),
    ],
)
def test_bf16_padding_fails_only_for_many_short_unaligned_rows(m, k, wrong):
    problem = Problem(m, 256, k, dtype="bf16")
    dynamic = Target(SOC, DYNAMIC, problem)
    padded = dynamic.stock() | {"serial": 2, "pad_a": 3}
    assert bool(OPTIMIZED.refusal(problem, SOC)) == ("PAD_BF16" in dynamic.violations(padded)) == wrong
    assert not OPTIMIZED.refusal(Problem(m, 256, k), SOC)


def test_neither_stock_nor_a_candidate_of_the_dynamic_kernel_pads_such_rows():
    target = Target(SOC, DYNAMIC, Problem(4096, 256, 20, dtype="bf16"))
    assert Target(SOC, DYNAMIC, Problem(4096, 256, 20)).stock()["pad_a"], "the example does pad this shape"
    assert not target.stock()["pad_a"]
    assert not Table.join(DYNAMIC.candidates(target.problem, SOC)).pad_a.any()


def test_long_quantised_rows_are_padded_in_chunks_that_fit_sixteen_bits():
    problem = Problem(16, 151_936, 1024, dtype="int8", quant="per_token")
    tiling = QUANT.stock(problem, SOC) | {"l1_n": 224, "l0_n": 224}
    source = QUANT.device_program(problem, SOC, tiling).source
    [chunk] = map(int, re.findall(r"LayoutB>\(0, 0\)\)>, (\d+)>;", source))
    assert chunk <= 65535 and chunk % 224 == chunk % tiling["l1_k"] == 0
    native = QUANT.native(problem, SOC, tiling)["text"]
    assert "Warning" in native and f"computeLengthB = {chunk};" in native
    assert "Warning" not in QUANT.native(problem.with_shape(16, 1000, 1024), SOC, tiling)["text"]


@pytest.mark.parametrize("kernel", [OPTIMIZED, QUANT])
def test_a_pasted_form_sets_the_schedulers_that_the_example_uses(kernel):
    problem = Problem(512, 512, 512, dtype="int8", quant="per_token" if kernel is QUANT else "none")
    tiling = kernel.stock(problem, SOC) | {"swizzle_offset": 7, "swizzle_direction": 1}
    text = kernel.native(problem, SOC, tiling)["text"]
    for name in ("BlockScheduler30", "BlockScheduler31"):
        assert f"using {name} = Gemm::Block::GemmIdentityBlockSwizzle<7, 1>;" in text
