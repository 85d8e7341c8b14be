"""CATLASS's split and quantised kernels against their examples, and what refusals say."""

import csv
import re

import pytest

from search_spaces import Problem, Refused, Table, Target, get_kernel, get_soc, targets_for
from search_spaces.schedule import Split
from search_spaces.target import family_for

A2, A5 = "Ascend910B3", "Ascend950PR_9589"
PER_TOKEN = "dtype=int8,quant=per_token"


def target(kernel, key, soc=A2):
    return Target(get_soc(soc), get_kernel(f"catlass.{kernel}"), Problem.from_key(key))


def native(t):
    return t.kernel.native(t.problem, t.soc, t.stock())["text"]


def refusal(soc, kernel, key):
    with pytest.raises(Refused) as caught:
        targets_for(get_soc(soc), kernel, Problem.from_key(key))
    return caught.value.reason


@pytest.mark.parametrize(
    ("soc", "fields", "plain", "grouped"),
    [
        (A2, "dtype=int8,quant=per_channel,bias=1", "quant_bias", None),
        (A2, f"{PER_TOKEN},bias=1", "quant_bias", "grouped"),
        (A2, "dtype=bf16,weight_dtype=int8,quant=per_channel,bias=1", "w8a16", "w8a16"),
        (A2, f"{PER_TOKEN},weight_dtype=int4", "w4a8_msd", "w4a8_msd"),
        (A5, "dtype=bf16,bias=1", "basic", "grouped"),
        (A5, f"{PER_TOKEN},bias=1", "quant_aswt", "quant_aswt"),
        (A5, "dtype=fp8,quant=mx", "mx", "mx"),
        (A5, "dtype=fp8,weight_dtype=fp4,quant=mx", "mx_a8w4", "mx_a8w4"),
    ],
)
def test_what_serving_runs_has_a_kernel(soc, fields, plain, grouped):
    for groups, name in ((1, plain), (8, grouped)):
        if name:
            problem = Problem.from_key(f"96x2048x1024,format_b=nz,groups={groups},{fields}")
            (taker,) = targets_for(get_soc(soc), "catlass", problem)
            assert (taker.kernel.name, taker.violations(taker.stock())) == (f"catlass.{name}", {})


def test_the_vendors_timed_tilings_are_legal(shared):
    with (shared / "measurements" / "catlass_examples.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["kernel"].endswith(("splitk", "aswt"))]
    assert len({row["kernel"] for row in rows}) == 3
    for row in rows:
        (t,) = targets_for(get_soc(row["soc"]), row["kernel"], Problem.parse(row))
        assert t.violations(t.kernel.parse_tiling(t.problem, t.soc, row)) == {}


@pytest.mark.parametrize(
    ("shape", "tile", "policy", "direction"),
    [("4096x2048x4000", "128, 256, 512", "2, 1", 0), ("2048x4096x4000", "256, 128, 512", "1, 2", 1)],
)
def test_single_core_split_k_is_example_34(shape, tile, policy, direction):
    t = target("single_core_splitk", shape)
    for part in (f"<{tile}>", "<128, 128, 128>", f"Splitk<{policy}, 2, false>", f"Swizzle<20, {direction}>"):
        assert part in native(t)
    assert t.kernel.workspace_bytes(t.problem, t.soc, t.stock()) == 2 * 6144 * 4000 + 4 * 4096 * 2048
    assert list(t.violations(t.stock() | {"swizzle_direction": 1 - direction})) == ["L1"]
    turned = t.kernel.parse_tiling(t.problem, t.soc, {"l1_m": t.stock()["l1_n"], "l1_n": t.stock()["l1_m"]})
    assert t.violations(turned) == {}


def test_single_core_split_k_refuses_what_its_padding_gets_wrong():
    assert "wrong numbers" in refusal(A2, "catlass.single_core_splitk", "2000x256x40,dtype=bf16")


@pytest.mark.parametrize(
    ("shape", "slices"),
    [("128x256x1024", 2), ("128x256x16384", 20), ("256x512x16384", 5), ("4096x4096x600", 2)],
)
def test_quant_split_k_has_example_52s_factor(shape, slices):
    assert f"splitkFactor = {slices};" in native(target("quant_splitk", f"{shape},{PER_TOKEN}"))


def test_the_last_wave_is_cut_only_for_nd_operands():
    nd, nz = (target("quant_aswt", f"1024x2368x512,{PER_TOKEN},format_b={b}", A5) for b in ("nd", "nz"))
    assert [t.schedule(Table(t.stock())).split[0] == Split.TAIL for t in (nd, nz)] == [True, False]
    assert ["UpdateTailTile" in native(t) for t in (nd, nz)] == [False, True]


def test_tiles_that_overflow_a_cast_buffer_are_illegal():
    int4 = target("w4a8", "32x4096x4096,dtype=int8,weight_dtype=int4,trans_b=1")
    narrow = int4.stock() | {"l1_m": 32, "l0_m": 32, "l1_n": 64, "l0_n": 64}
    assert [list(int4.violations(narrow | {"l1_k": k})) for k in (768, 800)] == [[], ["UB"]]
    fp4 = target("mx_a8w4", "32x4096x4096,dtype=fp8,weight_dtype=fp4,quant=mx,trans_b=1", A5)
    assert [list(fp4.violations(fp4.stock() | {"l1_k": k})) for k in (512, 576)] == [[], ["UB"]]


def test_the_int4_cube_sees_two_rows_for_each_token():
    t = target("w4a8_msd", f"3x512x256,{PER_TOKEN},weight_dtype=int4,groups=8")
    seen = t.schedule(Table(t.stock())).problem
    assert (seen.m, seen.batch, seen.dtype) == (2, 3, "int4")


def test_the_native_form_says_what_the_example_lacks():
    assert "Beyond" not in native(target("w8a16", "16x512x512,weight_dtype=int8"))
    served = target("w8a16", "16x512x512,dtype=bf16,weight_dtype=int8,quant=per_channel,format_b=nz")
    assert native(served).count("// Beyond the example") == 3


@pytest.mark.parametrize(
    ("kernel", "soc", "fields", "words"),
    [
        ("w4a8_msd", A2, f"{PER_TOKEN},weight_dtype=int4", "only as NZ"),
        ("w4a8_msd", A2, f"{PER_TOKEN},weight_dtype=int4,format_b=nz,out_dtype=fp16", "bf16 output"),
        ("quant_aswt", A5, f"{PER_TOKEN},trans_b=1", "as row-major"),
        ("quant_aswt", A5, f"{PER_TOKEN},format_b=nz", "as row-major"),
        ("quant_aswt", A5, f"{PER_TOKEN},bias=1", "int32 bias"),
        ("quant_aswt", A5, f"{PER_TOKEN},groups=4,trans_b=1", "a tensor of its own"),
        ("mx_a8w4", A5, "dtype=fp8,weight_dtype=fp4,quant=mx,trans_b=1,groups=4,bias=1", "each group's"),
    ],
)
def test_the_native_form_names_what_would_not_compile_or_be_wrong(kernel, soc, fields, words):
    assert words in native(target(kernel, f"64x512x512,{fields}", soc))


def test_a_broken_rule_gives_its_figures():
    t = target("basic", "4096x4096x4096")
    broken = t.violations(t.stock() | {"l1_k": 512, "l0_m": 64, "cores": 24})
    assert broken["L1"].endswith("but this tiling needs 786,432 bytes and has only 524,288")
    assert broken["CORES"].endswith("needs 24 cores and has only 20")
    assert broken["EQ"].endswith("but this tiling has l1_m=128, l1_n=256, l0_m=64, l0_n=256")
    int4 = target("w4a8_msd", f"64x512x512,{PER_TOKEN},weight_dtype=int4")
    assert "needs 131,072 bytes" in int4.violations(int4.stock() | {"l0_k": 512})["L0B"]


@pytest.mark.parametrize(
    ("soc", "kernel", "key", "reason", "taker"),
    [
        (A2, "catlass", "64x64x64,batch=2,bias=1", "batched kernel has no bias", "pypto.matmul"),
        (A2, "catlass", "64x64x64,dtype=int8,quant=per_channel,out_dtype=int8", "give int8", "cann.quant"),
        (A2, "catlass.quant", f"64x64x64,{PER_TOKEN},bias=1", "not take a bias", "catlass.quant_bias"),
        ("Ascend310P3", "catlass", "64x64x64", "does not run on", "ascendc.matmul"),
    ],
)
def test_a_refusal_is_one_line_that_names_who_would_take_it(soc, kernel, key, reason, taker):
    text = refusal(soc, kernel, key)
    why, _, takers = text.rpartition("; ")
    assert reason in why and len(why) < 120 and "\n" not in text
    names = re.findall(r"\w+\.\w+", takers)
    assert taker in names
    assert all(targets_for(get_soc(soc), name, Problem.from_key(key)) for name in names)
    assert family_for(get_soc(soc), Problem.from_key(key)) == taker.partition(".")[0]


def test_a_problem_that_nothing_takes_says_so():
    key = "64x64x64,weight_dtype=int8"
    assert (
        refusal(A5, "catlass", key)
        == f"catlass.w8a16: does not run on Ascend 950; no kernel takes it on {A5}"
    )
    assert family_for(get_soc(A5), Problem.from_key(key)) is None
