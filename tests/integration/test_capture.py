from collections import Counter
from contextlib import nullcontext

import pytest

from search_spaces import Problem
from tests.support.workload_files import LLAMA3_8B, calls_by_key, read_config
from tilewright_client.capturing import capture
from tuner.workloads import WorkloadOptions, read_workload

torch = pytest.importorskip("torch")
nn = torch.nn

MODES = pytest.mark.parametrize("mode", [nullcontext, torch.no_grad, torch.inference_mode])
DEVICES = pytest.mark.parametrize("device", ["cpu", "meta"])
SMALL = LLAMA3_8B | {
    "model_type": "qwen2",
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 3,
    "vocab_size": 256,
}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(64, 128), nn.Linear(64, 64, bias=False)
        self.gate_up, self.down = nn.Linear(64, 320, bias=False), nn.Linear(160, 64, bias=False)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (8, 16)).transpose(1, 2).split((4, 2, 2), dim=1)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(x).chunk(2, dim=-1)
        return x + self.down(nn.functional.silu(gate) * up)


def seen(workload):
    return Counter({Problem.parse(row).key: row["calls"] for row in workload.problems})


@MODES
@DEVICES
def test_a_transformer_gives_the_layers_of_its_configuration(mode, device, tmp_path):
    model = nn.Sequential(Block(), Block(), Block(), nn.Linear(64, 256, bias=False)).to(
        device, torch.bfloat16
    )
    with mode(), capture() as workload:
        model(torch.ones(2, 6, 64, device=device, dtype=torch.bfloat16))
    workload.save(tmp_path / "captured.csv")
    captured = read_workload([str(tmp_path / "captured.csv")], WorkloadOptions())
    assert calls_by_key(captured) == calls_by_key(read_config(SMALL, tokens=(12,)))


@MODES
@DEVICES
@pytest.mark.parametrize(
    ("run", "key"),
    [
        (lambda t: t(3, 7) @ t(5, 7).t(), "3x5x7,dtype=fp32,trans_b=1"),
        (lambda t: torch.mm(t(7, 3).t(), t(7, 5)), "3x5x7,dtype=fp32,trans_a=1"),
        (lambda t: torch.matmul(t(3, 7), other=t(2, 5, 7).mT), "3x5x7,batch=2,dtype=fp32,trans_b=1"),
        (lambda t: t(3, 7).mv(t(7)), "3x1x7,dtype=fp32"),
        (lambda t: torch.einsum("bmk,bkn->bmn", t(2, 3, 7), t(2, 7, 5)), "3x5x7,batch=2,dtype=fp32"),
        (lambda t: torch.baddbmm(t(5), t(2, 3, 7), t(2, 7, 5)), "3x5x7,batch=2,dtype=fp32"),
        (lambda t: t(3, 5).addmm_(t(3, 7), t(7, 5)), "3x5x7,dtype=fp32"),
        (lambda t: nn.functional.linear(t(3, 2, 7).transpose(0, 1), t(5, 7)), "6x5x7,dtype=fp32,trans_b=1"),
        (lambda t: torch._int_mm(t(32, 8).char(), t(8, 16).char()), "32x16x8,dtype=int8"),
    ],
)
def test_each_way_to_multiply_is_one_call(mode, device, run, key):
    with mode(), capture() as workload:
        run(lambda *shape: torch.ones(shape, device=device))
    assert seen(workload) == {key: 1}


@MODES
def test_autocast_and_pytorchs_fused_layer_hide_nothing(mode):
    layer = nn.TransformerEncoderLayer(16, 2, 40, batch_first=True).eval()
    with mode(), capture() as workload:
        layer(torch.ones(1, 6, 16))
        with torch.autocast("cpu", torch.bfloat16):
            torch.ones(3, 7) @ torch.ones(5, 7).t()
            nn.functional.linear(torch.ones(3, 7), torch.ones(5, 7))
    assert {(row["n"], row["k"]) for row in workload.problems} >= {(48, 16), (16, 16), (40, 16), (16, 40)}
    assert seen(workload)["3x5x7,dtype=bf16,trans_b=1"] == 2


def test_the_backward_pass_is_recorded_and_results_do_not_change():
    layer, x = nn.Linear(7, 5), torch.rand(3, 7, requires_grad=True)
    with capture() as workload:
        inside = layer(x)
        inside.sum().backward()
    assert torch.equal(inside, layer(x))
    assert seen(workload) == {
        "3x5x7,bias=1,dtype=fp32,trans_b=1": 1,
        "3x7x5,dtype=fp32": 1,
        "5x7x3,dtype=fp32": 1,
    }


def test_what_cannot_be_tuned_is_counted_and_warned_of(tmp_path):
    with capture() as workload:
        torch.ones(2, 2).double() @ torch.ones(2, 2).double()
        torch.ones(0, 2) @ torch.ones(2, 2)
        torch.mm(torch.eye(2).to_sparse(), torch.ones(2, 2))
    assert workload.problems == []
    assert workload.skipped == {"matmul of float64 by float64": 1, "mm of sparse or nested tensors": 1}
    with pytest.warns(UserWarning, match="float64"):
        workload.save(tmp_path / "captured.csv")


@pytest.fixture
def npu_ops():
    """Operators with the names and arguments of torch_npu's, which give empty results of the right kind."""

    def result(a, b, dtype):
        return a.new_empty((len(a), b.shape[-1]), dtype=dtype)

    operators = {
        "npu_quant_matmul(Tensor x1, Tensor x2, Tensor scale, *, Tensor? pertoken_scale=None, "
        "Tensor? bias=None, ScalarType? output_dtype=None) -> Tensor": (
            lambda a, b, scale, output_dtype=torch.int8, **_: result(a, b, output_dtype)
        ),
        "npu_grouped_matmul(Tensor[] x, Tensor[] weight, *, Tensor[]? scale=None, "
        "Tensor[]? per_token_scale=None) -> Tensor[]": lambda x, w, **_: [result(x[0], w[0], torch.bfloat16)],
        "npu_weight_quant_batchmatmul(Tensor x, Tensor weight) -> Tensor": lambda a, b: result(a, b, a.dtype),
        "matmul_backward(Tensor grad, Tensor self, Tensor other, bool[2] mask) -> (Tensor, Tensor)": (
            lambda grad, a, b, mask: (a.clone(), b.clone())
        ),
    }
    with torch.library._scoped_library("npu_stand_in", "DEF") as library:
        for schema, run in operators.items():
            library.impl(library.define(schema), run, "CPU")
        yield torch.ops.npu_stand_in


@MODES
def test_torch_npus_operators_are_known_by_name(npu_ops, mode):
    x, w, scale, rows = torch.ones(4, 64).char(), torch.ones(32, 64).char().t(), torch.ones(32), torch.ones(4)
    with mode(), capture() as workload:
        npu_ops.npu_quant_matmul(x, w, scale, pertoken_scale=rows, output_dtype=torch.bfloat16)
        npu_ops.npu_quant_matmul(x, w, scale, bias=scale.int(), output_dtype=torch.int32)
        npu_ops.npu_grouped_matmul([x], [torch.ones(3, 64, 32).char()], scale=[torch.ones(3, 32)])
        npu_ops.matmul_backward(torch.ones(2, 3, 5), torch.ones(2, 3, 7), torch.ones(5, 7).t(), [True, True])
        npu_ops.npu_weight_quant_batchmatmul(x.half(), w)
    assert seen(workload) == {
        "4x32x64,dtype=int8,quant=per_token,trans_b=1": 1,
        "4x32x64,bias=1,dtype=int8,trans_b=1": 1,
        "4x32x64,dtype=int8,groups=3,quant=per_channel": 1,
        "6x7x5,dtype=fp32": 1,
        "7x5x6,dtype=fp32,trans_a=1": 1,
    }
    assert workload.skipped == {"npu_weight_quant_batchmatmul": 1}
