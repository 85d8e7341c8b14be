"""`pypto.matmul` against PyPTO's real compiler, and on the `npu` runner."""

import os
import random
from importlib.util import find_spec
from pathlib import Path

import pytest

import tilewright
from db import Status
from search_spaces import Problem, Target
from tests.support import npu
from tests.support.pypto_compiler import KERNEL, SOC, compile_errors
from tuner.runners.npu import open_npu_runner

needs_pypto = pytest.mark.skipif(
    not find_spec("pypto") or not find_spec("torch"), reason="needs PyPTO and torch"
)
STAND_IN = Path(npu.__file__).with_name("stand_in_pypto")
KINDS = (
    "dtype=bf16",
    "dtype=fp32",
    "out_dtype=fp32",
    "bias=1",
    "bias=1,dtype=bf16",
    "dtype=int8",
    "bias=1,dtype=int8",
    "dtype=int8,out_dtype=fp16,quant=per_channel",
    "batch=2,out_dtype=fp32",
)


def case(key, *knobs):
    return Problem.from_key(key), dict(zip(KERNEL.knob_names, knobs, strict=True))


def drawn_case(draw, kind):
    """The problem covers the tiles, as the compiler clips them to it."""
    m, n, k = (
        draw.choice(sides) for sides in ((16, 48, 64, 128, 256), (32, 48, 128, 512), (16, 32, 64, 128))
    )
    depth_a = k * draw.choice((1, 2, 4))
    depth_b = draw.choice((depth_a, depth_a, 2 * k, 3 * k))
    key = f"{2 * m}x{n}x{8 * k},{kind},{draw.choice(('trans_a=0', 'trans_a=1', 'trans_b=1'))}"
    return case(key, m, m * draw.choice((1, 2)), k, depth_a, depth_b, n, n, int(draw.random() < 0.3))


def assert_agreement(cases, folder):
    broken = [set(KERNEL.violations(problem, SOC, tiling)) for problem, tiling in cases]
    # The manual limits L1. The compiler takes more, and spills.
    verdicts = zip(cases, broken, compile_errors(cases, folder), strict=True)
    assert [each for each in verdicts if bool(each[1]) != bool(each[2]) and each[1] != {"L1"}] == []
    return broken


@needs_pypto
def test_the_compiler_takes_our_launch_code_and_refuses_what_we_do(tmp_path):
    cases = [
        case("32x128x512,dtype=int8,trans_b=1", 16, 16, 64, 128, 256, 128, 128, 1),
        case("64x128x256,bias=1", 64, 64, 64, 128, 128, 128, 128, 0),
        case("64x128x512,bias=1,out_dtype=fp32", 64, 64, 64, 128, 128, 128, 128, 1),
        case("64x128x1024", 64, 64, 64, 512, 192, 128, 128, 0),
    ]
    assert assert_agreement(cases, tmp_path) == [set(), set(), {"SPLIT"}, {"DEPTHS"}]


@needs_pypto
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_compiler_agrees_on_a_seeded_sample_and_takes_our_best(tmp_path):
    draw = random.Random(0)
    sample = [drawn_case(draw, kind) for kind in KINDS * 4]
    sample += [
        case("64x512x128,bias=1", 32, 32, 64, 64, 64, 512, 512, 0),
        case("32x256x512", 32, 32, 256, 256, 256, 256, 256, 0),
        case("256x32x512", 256, 256, 256, 256, 256, 32, 32, 0),
        case("96x48x512,dtype=fp32", 48, 48, 64, 128, 192, 48, 48, 1),
        case("256x256x64", 256, 256, 64, 64, 64, 256, 256, 0),
    ]
    problems = [Problem.from_key(f"40x200x3000,{kind}") for kind in KINDS]
    best = [
        (p, tilewright.lookup(p, soc=SOC.name, kernel=KERNEL.name, db=tmp_path / "t.db").tiling)
        for p in problems
    ]
    broken = assert_agreement(sample + best, tmp_path)
    assert set().union(*broken) >= {"AL", "L0A", "L0B", "L0C", "BIAS", "SPLIT"}
    assert any(
        tiling["enable_split_k"] and not rules for (_, tiling), rules in zip(sample, broken, strict=False)
    )


@npu.needs_stand_ins
def test_the_runner_checks_and_times_it_with_no_cpp_compiler(tmp_path, monkeypatch):
    npu.use_npu(monkeypatch, tmp_path)
    monkeypatch.setenv("PYTHONPATH", f"{STAND_IN}{os.pathsep}{os.environ['PYTHONPATH']}")
    with open_npu_runner(SOC, 0, None) as runner:
        for kind in ("bias=1,trans_a=1", "batch=2,trans_b=1", "dtype=int8,out_dtype=fp16,quant=per_channel"):
            target = Target(SOC, KERNEL, Problem.from_key(f"24x40x64,{kind}"))
            assert runner.refusal(target) is None
            [result] = runner.measure(target, [target.stock()])
            assert (result.status, result.detail) == (Status.OK, "")
            assert result.time_us > 0
            assert "PyPTO 0.0.1" in result.toolchain
        [refused] = runner.measure(target, [target.stock() | {"mL0": 48, "mL1": 48}])
        assert (refused.status, "Run pass failed" in refused.detail) == (Status.COMPILE_ERROR, True)
        assert "batches" in runner.refusal(Target(SOC, KERNEL, Problem(8, 8, 8, batch=2, bias=True)))
    assert not (tmp_path / "compiles").exists()


@needs_pypto
@pytest.mark.slow
def test_with_no_device_the_launch_fails_and_is_not_simulated(tmp_path):
    legal = case("32x64x64", 32, 32, 64, 64, 64, 64, 64, 0)
    assert compile_errors([legal], tmp_path, simulator=False) != [""]
