import json
import multiprocessing
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch_npu
from torch.nn.functional import linear

from tests.support import npu as faults
from tests.support.npu import target
from tests.support.processes import wait_for
from tests.support.service import serving
from tests.support.winners import record
from tilewright_client import disable, enable, stats
from tilewright_client._npu.operands import lasting_ones
from tilewright_client.enabling import enable_from_environment

pytestmark = pytest.mark.filterwarnings("error:Tilewright")
LINEAR = target("catlass.basic", trans_b=True)
INT8 = {"dtype": "int8", "format_b": "nz"}
EXPERTS = {"shape": "24x32x64", "groups": 4}
X, W, BIAS = torch.randn(24, 64).half(), torch.randn(40, 64).half(), torch.randn(40).half()


def int8(*shape):
    return torch.randint(-9, 9, shape, dtype=torch.int8)


def nz(tensor):
    return torch_npu.npu_format_cast(tensor, 29)


def outcomes():
    return {"taken": stats()["taken"], **stats()["reasons"]}


def same_as_before(call, folder, **options):
    """Makes the call without Tilewright, and then twice with it."""
    disable()
    expected = call()
    assert enable(folder, **options)
    for _ in range(2):
        got = call()
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        assert torch.allclose(got.double(), expected.double(), rtol=0.01, atol=0.01)
    return outcomes()


def test_float_calls_are_taken_only_where_all_matches(bundled):
    batched = target("catlass.basic", "12x40x64", batch=2)
    folder = bundled(LINEAR, target("catlass.basic", trans_b=True, bias=True), batched)
    stack, shared = W.t().repeat(2, 1, 1), X.clone()
    taken = [
        lambda: linear(X, W),
        lambda: linear(X.view(2, 12, 64), W),
        lambda: linear(X, W, BIAS),
        lambda: torch.addmm(BIAS, X, W.t()),
        lambda: X.mm(W.t()),
        lambda: torch.mm(X, W.t(), out=X.new_empty(24, 40)),
        lambda: torch.bmm(X.view(2, 12, 64), stack),
        lambda: X.view(2, 12, 64) @ stack,
    ]
    for call in taken:
        assert same_as_before(call, folder) == {"taken": 2}
    unsupported = [
        lambda: torch.addmm(BIAS, X, W.t(), alpha=2),
        lambda: torch.addmm(BIAS, X, W.t(), beta=0),
        lambda: torch.addmm(BIAS.repeat(24, 1), X, W.t()),
        lambda: X.repeat(1, 2)[:, :64] @ W.t(),
        lambda: X.view(12, 2, 64).transpose(0, 1) @ W.t(),
        lambda: X.view(2, 12, 64) @ stack[:1].expand(2, -1, -1),
        lambda: X @ W[0],
        lambda: X[:0] @ W.t(),
        lambda: X.double() @ W.t().double(),
        lambda: torch.mm(X, W.t(), out=X.new_empty(0)),
        lambda: torch.mm(shared.copy_(X), W.t(), out=shared.view(-1)[:960].view(24, 40)),
    ]
    for call in unsupported:
        assert same_as_before(call, folder) == {"taken": 0, "unsupported_call": 2}
    for call in (lambda: X[:23] @ W.t(), lambda: X @ W.t().contiguous(), lambda: X.float() @ W.t().float()):
        assert same_as_before(call, folder) == {"taken": 0, "no_winner": 2}
    with pytest.raises(RuntimeError, match="does not take"):
        X @ W.t().float()


def test_a_miss_in_one_format_does_not_hide_a_winner_in_the_other(bundled):
    enable(bundled(target("catlass.optimized", "24x48x64", format_b="nz")))
    weight = torch.randn(64, 48).half()
    assert torch.allclose(X @ weight, X @ nz(weight), atol=0.02)
    assert outcomes() == {"taken": 1, "no_winner": 1}


def test_a_miss_beside_a_winner_in_the_other_format_is_examined_once(bundled, monkeypatch):
    enable(bundled(target("catlass.optimized", "24x48x64", format_b="nz")))
    weight = torch.randn(64, 48).half()
    X @ weight
    monkeypatch.delattr("tilewright_client._npu.router.problem_of_call")
    X @ weight
    assert outcomes() == {"taken": 0, "no_winner": 2}


def test_a_sliced_a_does_not_hide_the_winner_of_a_transposed_one(bundled):
    enable(bundled(target("catlass.basic", "40x64x24", trans_a=True)))
    W[:, :24] @ X
    W[:, :24].t().contiguous().t() @ X
    assert outcomes() == {"taken": 1, "unsupported_call": 1}


def test_a_check_that_runs_out_of_memory_does_not_fail_the_call(bundled, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    enable(bundled(LINEAR))
    with monkeypatch.context() as patch:
        patch.setattr("tilewright_client._npu.router.trial_operands", exhausted)
        first = linear(X, W)
    assert torch.allclose(linear(X, W), first, atol=0.02)
    assert outcomes() == {"taken": 1, "not_checked_yet": 1}


def test_threads_that_start_together_get_right_numbers(bundled):
    expected = linear(X, W)
    enable(bundled(LINEAR))
    with ThreadPoolExecutor(4) as pool:
        products = list(pool.map(lambda _: linear(X, W), range(8)))
    assert all(torch.allclose(each, expected, atol=0.02) for each in products)
    assert outcomes() == {"taken": 8}


def test_a_program_that_ends_at_once_still_leaves_its_demand(db, monkeypatch):
    monkeypatch.setattr("tilewright_client._following.LAST_REPORT_S", 120)

    def run(url):
        enable(url, refresh_s=600)
        for _ in range(5):
            linear(X, W)

    def wanted():
        return [(each["kernel"], each["calls"]) for each in http.get("/v1/demand").json()["items"]]

    with serving(db) as http:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            worker = multiprocessing.get_context("fork").Process(target=run, args=(str(http.base_url),))
            worker.start()
        worker.join()
        wait_for(lambda: wanted() == [("catlass.dynamic", 5)])
        run(str(http.base_url))
        disable()
        wait_for(lambda: wanted() == [("catlass.dynamic", 10)])
        with pytest.warns(RuntimeWarning, match="do not become demand.*catlas "):
            enable(str(http.base_url), kernel="catlas")
            linear(X, W)
            disable()


def test_quantised_calls_are_taken_as_vllm_ascend_makes_them(bundled):
    static = {"quant": "per_channel", "bias": True, **INT8}
    folder = bundled(
        target("catlass.quant", quant="per_token", **INT8),
        *(target("catlass.quant_bias", out_dtype=dtype, **static) for dtype in ("bf16", "fp16")),
        target("catlass.quant_bias", quant="per_token", bias=True, **INT8),
    )
    x, w, scale, token = int8(24, 64), nz(int8(64, 40)), torch.rand(40), torch.rand(24)
    bias, packed = torch.randint(-99, 99, (40,), dtype=torch.int32), torch_npu.npu_trans_quant_param(scale)

    def outcome(scale, dtype=torch.bfloat16, **options):
        return same_as_before(
            lambda: torch_npu.npu_quant_matmul(x, w, scale, output_dtype=dtype, **options), folder
        )

    assert outcome(scale.bfloat16(), pertoken_scale=token, bias=None) == {"taken": 2}
    assert outcome(scale, bias=bias) == outcome(packed, torch.float16, bias=bias) == {"taken": 2}
    # A float bias is added after the scales, which no kernel of ours does.
    assert outcome(scale, pertoken_scale=token, bias=bias.float())["unsupported_call"] == 2
    assert outcome(scale, pertoken_scale=token, offset=scale)["unsupported_call"] == 2
    assert outcome(scale[:1], pertoken_scale=token)["unsupported_call"] == 2


def test_new_scales_in_the_same_tensor_are_used(bundled):
    enable(bundled(target("catlass.quant", quant="per_channel", **INT8)))
    x, w, scale = int8(24, 64), nz(int8(64, 40)), torch.ones(40).bfloat16()
    first = torch_npu.npu_quant_matmul(x, w, scale, output_dtype=torch.bfloat16)
    scale.data.mul_(2)
    assert torch.equal(torch_npu.npu_quant_matmul(x, w, scale, output_dtype=torch.bfloat16), 2 * first)
    assert outcomes() == {"taken": 2}


@pytest.mark.parametrize("list_type", [0, 1])
def test_experts_are_taken_under_any_load(bundled, list_type):
    folder = bundled(
        target("catlass.grouped", dtype="bf16", trans_b=True, **EXPERTS),
        target("catlass.grouped", quant="per_token", **INT8, **EXPERTS),
    )
    rows = torch.tensor([19, 0, 1, 4])
    usual = {"group_list": rows if list_type else rows.cumsum(0), "group_list_type": list_type}

    def outcome(x, weight, **options):
        options = {"split_item": 2, "group_type": 0, **usual, **options}
        return same_as_before(lambda: torch_npu.npu_grouped_matmul([x], [weight], **options)[0], folder)

    floats = X.bfloat16(), torch.randn(4, 32, 64).bfloat16().mT
    scales = {"scale": [torch.rand(4, 32).bfloat16()], "per_token_scale": [torch.rand(24)]}
    assert outcome(*floats, bias=None) == {"taken": 2}
    assert outcome(int8(24, 64), nz(int8(4, 64, 32)), output_dtype=torch.bfloat16, **scales) == {"taken": 2}
    for odd in ({"act_type": 1}, {"group_type": 2}, {"tuning_config": [6]}):
        assert outcome(*floats, **odd) == {"taken": 0, "unsupported_call": 2}


def test_a_winning_hint_is_passed_to_torch_npus_own_operator(bundled, npu):
    folder = bundled(target("cann.grouped", dtype="int8", **EXPERTS), tuning_config=6)
    arguments = [int8(24, 64)], [int8(4, 64, 32)]
    options = {"group_list": torch.tensor([6, 12, 18, 24]), "split_item": 3, "group_type": 0}

    def call():
        npu.STREAM.clock_us, npu.STREAM.warm = 0, 1
        return torch_npu.npu_grouped_matmul(*arguments, output_dtype=torch.int32, **options)[0]

    assert same_as_before(call, folder) == {"taken": 2}
    assert npu.STREAM.clock_us == 22
    disable()
    call()
    assert npu.STREAM.clock_us == 26


def test_gradients_and_inference_mode(bundled):
    folder = bundled(
        LINEAR, target("catlass.basic", "24x64x40"), target("catlass.basic", "40x64x24", trans_a=True)
    )

    def gradients():
        x, w = X.clone().requires_grad_(), W.clone().requires_grad_()
        linear(x, w).square().mean().backward()
        return torch.cat([x.grad, w.grad])

    assert same_as_before(gradients, folder) == {"taken": 6}
    assert same_as_before(torch.inference_mode()(lambda: linear(X.view(2, 12, 64), W)), folder) == {
        "taken": 2
    }


def test_disable_puts_the_former_kernels_back_and_random_numbers_are_left_alone(bundled, npu):
    folder, state = bundled(LINEAR), torch.get_rng_state()
    enable(folder)
    enable(folder)
    linear(X, W)
    disable()
    disable()
    npu.STREAM.clock_us, npu.STREAM.warm = 0, 1
    linear(X, W)
    assert (npu.STREAM.clock_us, stats()["enabled"], stats()["taken"]) == (20, False, 1)
    assert torch.equal(state, torch.get_rng_state())


def test_between_takes_only_the_ms_that_one_tiling_won_on_both_sides(db, bundled):
    for m, knobs in {
        4: {},
        8: {},
        12: {"cores": 19},
        16: {"cores": 19, "vendor_us": 1},
        20: {"cores": 19},
    }.items():
        record(db, target("catlass.basic", f"{m}x40x64", trans_b=True), **knobs)
    folder = bundled()

    def taken(**options):
        return [
            m
            for m in range(2, 23, 2)
            if same_as_before(lambda m=m: linear(X[:m], W), folder, **options)["taken"]
        ]

    assert taken() == [4, 8, 12, 20]
    assert taken(between=True) == [4, 6, 8, 12, 20]


def test_a_small_gain_is_taken_only_into_a_graph_and_only_once_checked(bundled, npu):
    folder = bundled(LINEAR, vendor_us=11)
    enable(folder)
    for capturing, outcome in [
        (True, "not_checked_yet"),
        (False, "gain_below_host_cost"),
        (True, "taken"),
        (False, "gain_below_host_cost"),
    ]:
        npu.chip.capturing, before = capturing, outcomes().get(outcome, 0)
        linear(X, W)
        assert outcomes()[outcome] == before + 1
    assert same_as_before(lambda: linear(X, W), folder, host_cost_us=0.5) == {"taken": 2}


def test_a_captured_call_never_reads_from_the_device_or_copies_to_it(bundled, npu):
    enable(bundled(target("catlass.quant", quant="per_channel", **INT8)))
    arguments = int8(24, 64), nz(int8(64, 40)), torch.rand(40).bfloat16()
    torch_npu.npu_quant_matmul(*arguments, output_dtype=torch.bfloat16)
    npu.chip.capturing = True
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        torch_npu.npu_quant_matmul(*arguments, output_dtype=torch.bfloat16)
    seen = {event.name.removeprefix("aten::") for event in profile.events()}
    assert "new_empty" in seen and not seen & {"item", "_local_scalar_dense", "lift_fresh", "ones", "equal"}
    assert outcomes() == {"taken": 2}


@pytest.mark.parametrize(
    ("cores", "reason"),
    [
        (faults.WRONG, "wrong_result"),
        (faults.SKIPS_LAST, "wrong_result"),
        (faults.NOT_LAUNCHED, "failed_launch"),
    ],
)
def test_a_faulty_kernel_is_found_even_on_zeros_and_never_used(bundled, cores, reason):
    enable(bundled(LINEAR, cores=cores))
    with pytest.warns(RuntimeWarning, match="catlass.basic") as caught:
        assert not linear(torch.zeros_like(X), W).any()
        assert torch.equal(linear(X, W), (X.double() @ W.double().t()).half())
    assert (len(caught), outcomes()["taken"], outcomes()[reason]) == (1, 0, 2)


def test_constants_that_a_graph_makes_are_not_shared(npu):
    device = X.device
    npu.chip.capturing = True
    assert lasting_ones(5000, device) is not lasting_ones(5000, device)
    npu.chip.capturing = False
    assert lasting_ones(5000, device) is lasting_ones(8192, device)


def test_weights_of_zero_prove_nothing(bundled):
    enable(bundled(LINEAR))
    linear(X, torch.zeros_like(W))
    linear(X, W)
    assert outcomes() == {"taken": 1, "not_checked_yet": 1}


def test_a_launch_that_fails_later_falls_back(bundled, monkeypatch):
    enable(bundled(LINEAR))
    expected = linear(X, W)
    monkeypatch.setenv("STAND_IN_NO_LAUNCH", "1")
    with pytest.warns(RuntimeWarning, match="107000"):
        assert torch.allclose(linear(X, W), expected, atol=0.02)
    assert outcomes() == {"taken": 1, "failed_launch": 1}


def damage(folder):
    [library] = (folder / "libraries").iterdir()
    library.write_bytes(library.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("variables", "change", "reason", "text"),
    [
        ({"STAND_IN_SOC": "Ascend910B1"}, None, "other_chip", "tuned on Ascend910B3"),
        ({"STAND_IN_CORES": "16"}, None, "other_chip", "offers 16"),
        ({"STAND_IN_CANN": "9.0.0"}, None, "stale_toolchain", "CANN 8.5.0"),
        ({"CATLASS_HOME": ""}, damage, "missing_library", "damaged"),
        (
            {"CATLASS_HOME": ""},
            lambda folder: shutil.rmtree(folder / "libraries"),
            "missing_library",
            "CATLASS_HOME",
        ),
    ],
)
def test_another_host_falls_back_with_one_warning(bundled, monkeypatch, variables, change, reason, text):
    folder = bundled(LINEAR)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    if change:
        change(folder)
    with pytest.warns(RuntimeWarning, match=text) as caught:
        assert same_as_before(lambda: linear(X, W), folder) == {"taken": 0, reason: 2}
    assert len(caught) == 1


def test_a_bundle_needs_its_libraries_or_a_compiler_but_not_both(bundled, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CATLASS_HOME", "")
        folder = bundled(LINEAR)
    assert not (folder / "libraries").exists()
    assert same_as_before(lambda: linear(X, W), folder) == {"taken": 2}
    folder = bundled()
    monkeypatch.setenv("CATLASS_HOME", "")
    assert same_as_before(lambda: linear(X, W), folder) == {"taken": 2}


def test_a_list_of_winners_cannot_change_a_calls_sizes(bundled):
    manifest = bundled(LINEAR) / "winners.json"
    content = json.loads(manifest.read_text())
    content["chips"]["Ascend910B3"]["winners"][0]["numbers"] |= {"m": 10**6, "n": 10**6}
    manifest.write_text(json.dumps(content))
    assert same_as_before(lambda: linear(X, W), manifest.parent) == {"taken": 2}


def test_free_ms_take_bounded_memory_and_keep_their_total(bundled, monkeypatch):
    monkeypatch.setattr("tilewright_client._npu.router.MOST_COUNTS", 8)
    enable(bundled())
    for m in [*range(1, 25)] * 2:
        linear(X[:m], W)
    assert stats()["passed"] == 48 and len(stats()["problems"]) <= 8


def test_with_no_npu_nothing_changes(bundled, monkeypatch):
    monkeypatch.setenv("STAND_IN_DEVICES", "0")
    with pytest.warns(RuntimeWarning, match="no NPU"):
        assert enable(bundled()) is stats()["enabled"] is False


def test_the_plug_in_opens_no_device_and_each_worker_prints_its_own_line(bundled, monkeypatch, npu, capfd):
    monkeypatch.setenv("TILEWRIGHT_ENABLE", str(bundled(LINEAR, vendor_us=11)))
    monkeypatch.setenv("TILEWRIGHT_ENABLE_HOST_COST_US", "0")
    with monkeypatch.context() as patch:
        for name in ("current_device", "get_device_name", "get_device_properties", "current_stream"):
            patch.delattr(npu, name)
        enable_from_environment()
    linear(X[:1], W)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        worker = multiprocessing.get_context("fork").Process(target=lambda: (linear(X, W), linear(X[:2], W)))
        worker.start()
    worker.join()
    assert capfd.readouterr().err == "Tilewright: 1 calls taken, 1 passed on (1 no_winner)\n"
    assert outcomes() == {"taken": 0, "no_winner": 1}
