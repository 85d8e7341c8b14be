"""What is particular to each kernel: its native form, its limits and the passes that it pays for."""

import json
import struct
from types import SimpleNamespace

import pytest

from search_spaces import Problem, Table, Target, get_kernel, get_soc, targets_for
from search_spaces.schedule import Finish, Split
from tuner.cost_model import CostModel
from tuner.cost_model.optimum import best_tiling


def target(kernel, shape, soc="910B2", **fields):
    return Target(get_soc(soc), get_kernel(kernel), Problem.from_shape(shape, fields))


def native(t, tiling=None):
    return t.kernel.native(t.problem, t.soc, tiling or t.stock() or best_tiling(CostModel(), t)[0])


def test_dynamic_params_put_each_field_at_its_offset():
    form = native(target("catlass.dynamic", "777x333x555", "910B3", trans_a=True))
    packed = bytes.fromhex(form["hex"])
    assert len(packed) == 72
    assert struct.unpack_from("<3Q3I3H", packed) == (777, 333, 333, 777, 333, 555, 256, 128, 256)
    assert list(packed[56:63]) == [1, 0, 0, 3, 3, 0, 18]
    assert int.from_bytes(packed[64:], "little") == form["tiling_key"] == 0x0200000000330100
    assert form["workspace_bytes"] == 2 * (560 * 784 + 560 * 336)
    assert "params.tilingKey.value = 0x0200000000330100ULL;" in form["text"]


def test_per_token_params_have_an_l0_tile_and_no_padding_tags():
    form = native(target("catlass.dynamic", "4096x4096x4096", dtype="int8", quant="per_token"))
    packed = bytes.fromhex(form["hex"])
    assert (len(packed), packed[59], form["tiling_key"]) == (72, 24, 0x0B20000000000000)
    assert struct.unpack_from("<3H", packed, 46) == (128, 256, 128)


def test_a_single_transposed_row_launches_the_row_major_variant():
    form = native(target("catlass.dynamic", "1x4096x512", trans_a=True))
    assert (form["fields"]["layoutTagA"], form["tiling_key"] >> 8 & 15) == (1, 0)


def test_the_dynamic_l0_tile_follows_from_the_l1_tile():
    t = target("catlass.dynamic", "4096x4096x4096")
    tiling = t.kernel.parse_tiling(t.problem, t.soc, {"l1_m": 96, "l1_n": 64, "l1_k": 512})
    assert (tiling["l0_m"], tiling["l0_n"], tiling["l0_k"], t.violations(tiling)) == (96, 64, 160, {})
    assert list(t.violations(tiling | {"l0_k": 64})) == ["L0"]


def test_stream_k_shares_its_last_wave_and_sums_it():
    t = target("catlass.streamk", "640x1280x4096")
    s = t.schedule(Table(t.stock()))
    assert (s.split[0], s.finish[0], s.mixed[0]) == (Split.STREAM, Finish.REDUCE, 1)


@pytest.mark.parametrize(("shape", "quant"), [("384x2048x3072", "none"), ("384x3072x1024", "per_token")])
def test_moe_layers_go_to_the_grouped_kernel_and_cost_less_with_fewer_active_groups(shape, quant):
    fields = {"dtype": "int8", "format_b": "nz", "groups": 32, "quant": quant}
    (full,) = targets_for(get_soc("910B2"), "catlass", Problem.from_shape(shape, fields))
    few = target("catlass.grouped", shape, **fields, active_groups=4)
    assert full.kernel is few.kernel
    assert CostModel().predict_one(few, few.stock()) < CostModel().predict_one(full, full.stock())


def test_the_grouped_native_form_names_l0_stages_that_fit():
    t = target("catlass.grouped", "4096x1024x2048", groups=8)
    assert "l0AStages = 2;\nconstexpr uint32_t l0BStages = 4;" in native(t)["text"]
    square = t.stock() | {"l1_m": 128, "l0_m": 128, "l0_k": 128}
    assert "l0AStages = 2;\nconstexpr uint32_t l0BStages = 2;" in native(t, square)["text"]


def test_mx_scales_take_room_in_l1():
    t = target("catlass.mx", "4096x4096x4096", "950PR_9599", dtype="fp4", quant="mx")
    assert "tla::Shape<tla::Int<256>, tla::Int<256>, tla::Int<512>>" in native(t)["text"]
    assert list(t.violations(t.stock() | {"l1_k": 576})) == ["L1"]


def test_a_quantised_bank_row_holds_all_28_fields():
    row = json.loads(native(target("cann.quant", "32x1664x11264", dtype="int8", quant="per_token"))["text"])
    assert (row["op"], row["info_dict"]["k"], len(row["knowledge"])) == ("QuantBatchMatmulV3", 11264, 28)


def test_a_cube_tiling_says_what_its_matmul_object_needs():
    long_rows = native(target("ascendc.matmul", "16x151936x512", bias=True))
    assert "intrinsicsCheck" in long_rows["text"]
    assert [long_rows["fields"][name] for name in ("M", "N", "Ka", "Kb", "isBias")] == [
        16,
        151936,
        512,
        512,
        1,
    ]
    assert "CFG_IBSHARE_NORM" in native(target("ascendc.matmul", "128x512x256", ib_share="a"))["text"]
    assert native(target("ascendc.matmul", "512x512x512", "310P3"))["fields"]["transLength"] > 0
    gemv = target("ascendc.matmul", "1x4096x4096", "950PR_9599", dtype="fp8", quant="mx", format_a="vector")
    fields = native(gemv)["fields"]
    assert (fields["baseK"] % 1024, fields["mxTypePara"]) == (0, 0x01010101)


@pytest.mark.parametrize(
    ("deeper_a", "k"), [({}, [64, 256]), ({"kAL1": 512}, [64, 512, 256])], ids=["equal", "apart"]
)
def test_the_pypto_call_runs_as_python(deeper_a, k):
    t, calls = target("pypto.matmul", "512x512x4096", "950PR_9599", dtype="fp32", tf32=True), []
    pypto = SimpleNamespace(
        set_cube_tile_shapes=lambda *lists, enable_split_k: calls.append((*lists, enable_split_k)),
        TransMode=SimpleNamespace(CAST_RINT="rint"),
    )
    scope = {"pypto": pypto}
    exec(native(t, t.stock() | deeper_a | {"enable_split_k": 1})["text"], scope)
    assert calls == [([128, 128], k, [256, 256], True)]
    assert scope["extend_params"] == {"trans_mode": "rint"}


def test_pypto_keeps_fp32_k_aligned_and_splits_only_without_a_bias():
    plain, biased = (target("pypto.matmul", "64x64x4096", dtype="fp32", bias=bias) for bias in (False, True))
    assert list(plain.violations(plain.stock() | {"kL0": 8})) == ["AL"]
    split = plain.stock() | {"enable_split_k": 1}
    assert (list(plain.violations(split)), list(biased.violations(split))) == ([], ["SPLIT"])


@pytest.mark.parametrize(
    ("kernel", "soc", "key", "reason"),
    [
        ("catlass.dynamic", "910B3", "64x64x64,dtype=int8,out_dtype=fp16", "per_token"),
        ("catlass.grouped", "910B3", "64x64x64", "more than one group"),
        ("catlass.grouped", "910B3", "64x40x64,groups=2,format_b=nz", "whole fractals"),
        ("catlass.mx", "910B3", "64x64x64,dtype=fp8,quant=mx", "does not run on"),
        ("catlass.mx", "950PR_9599", "64x64x63,dtype=fp4,quant=mx", "even"),
        ("cann.quant", "910B3", "64x64x64,dtype=int8,quant=per_token,out_dtype=int8", "does not give"),
        ("ascendc.matmul", "910B3", "64x64x64,intra_block=1", "vendor marks"),
        ("ascendc.matmul", "910B3", "2x64x64,format_a=vector", "M = 1"),
        ("ascendc.matmul", "910B3", "1x64x64,format_a=vector,trans_a=1", "cannot be transposed"),
        ("ascendc.matmul", "910B3", "64x64x64,dtype=int4,trans_a=1", "int4 A"),
        ("ascendc.matmul", "310P3", "64x64x64,dtype=int8,trans_a=1", "int8 A"),
        ("ascendc.matmul", "310P3", "64x63x64,dtype=int8", "32 bytes"),
        ("ascendc.matmul", "310P3", "64x64x64,ib_share=b", "IBShare"),
        ("ascendc.matmul", "910B3", "64x64x65536,ib_share=a", "whole in L1"),
        ("ascendc.matmul", "950PR_9599", "64x64x64,dtype=fp8,quant=mx,ib_share=a", "MX"),
        ("ascendc.matmul", "950PR_9599", "64x64x64,dtype=int8,sparse=1,trans_b=1", "A2 or A3"),
        ("ascendc.matmul", "910B3", "64x64x64,dtype=int8,sparse=1", "must be transposed"),
        ("ascendc.matmul", "910B3", "1x64x64,dtype=int8,sparse=1,trans_b=1,format_a=vector", "GEMV"),
        ("pypto.matmul", "910B3", "64x64x64,dtype=fp32,tf32=1", "Ascend 950"),
        ("pypto.matmul", "910B3", "64x151936x64", "65,535"),
    ],
)
def test_a_refusal_names_its_cause(kernel, soc, key, reason):
    assert reason in get_kernel(kernel).refusal(Problem.from_key(key), get_soc(soc))
