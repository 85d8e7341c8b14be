"""Every matmul is recorded or listed as skipped, and attention never is."""

from collections import Counter
from contextlib import nullcontext

import pytest

from search_spaces import Problem
from tilewright_client.capturing import capture

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional
attention = functional.scaled_dot_product_attention

DEVICES = pytest.mark.parametrize("device", ["cpu", "meta"])


def captured(run, mode=nullcontext):
    with mode(), capture() as workload:
        run()
    return Counter({Problem.parse(row).key: row["calls"] for row in workload.problems}), workload.skipped


def multiplies(run, mode=nullcontext):
    problems, skipped = captured(run, mode)
    assert not skipped
    return sum(Problem.from_key(key).multiplies * calls for key, calls in problems.items())


@DEVICES
@pytest.mark.parametrize("dropout", [0.0, 0.5])
@pytest.mark.parametrize("reentrant", [None, False, True])
def test_training_records_the_projection_and_not_attention(device, dropout, reentrant):
    from torch.utils.checkpoint import checkpoint

    layer = nn.Linear(8, 24, bias=False, device=device)
    x = torch.ones(2, 3, 5, 8, device=device, requires_grad=True)

    def block(x):
        return attention(*layer(x).chunk(3, dim=-1), dropout_p=dropout)

    def step():
        (block(x) if reentrant is None else checkpoint(block, x, use_reentrant=reentrant)).sum().backward()

    forwards = 1 if reentrant is None else 2
    assert captured(step) == (
        {
            "30x24x8,dtype=fp32,trans_b=1": forwards,
            "30x8x24,dtype=fp32": 1,
            "24x8x30,dtype=fp32,trans_a=1": 1,
        },
        {},
    )


@DEVICES
def test_attention_inside_pytorchs_own_layer_is_left_out(device):
    layer = nn.TransformerEncoderLayer(16, 2, 40, batch_first=True, device=device)
    x = torch.ones(3, 6, 16, device=device, requires_grad=True)
    assert multiplies(lambda: layer(x).sum().backward()) == 3 * 18 * 16 * (48 + 16 + 40 + 40)


def test_attentions_derivatives_are_left_out_wherever_they_are_taken():
    q = torch.ones(2, 5, 8, device="meta", requires_grad=True)
    with capture():
        loss = attention(q, q, q).square().sum()
    assert captured(lambda: torch.autograd.grad(loss, q, create_graph=True)[0].sum().backward()) == ({}, {})
    assert captured(lambda: torch.func.grad(lambda q: attention(q, q, q).sum())(q)) == ({}, {})
    assert captured(lambda: torch.vmap(attention)(q, q, q).sum().backward()) == ({}, {})


@DEVICES
@pytest.mark.parametrize(
    "run",
    [
        lambda t: nn.GRUCell(7, 5)(t(3, 7)),
        lambda t: nn.LSTMCell(7, 5)(t(3, 7)),
        lambda t: nn.RNNCell(7, 5)(t(3, 7)),
        lambda t: nn.GRU(7, 5)(t(2, 3, 7)),
        lambda t: nn.LSTM(7, 5)(t(2, 3, 7)),
        lambda t: nn.Bilinear(7, 5, 4)(t(3, 7), t(3, 5)),
        lambda t: torch.linalg.matrix_power(t(4, 4), 3),
        lambda t: torch.linalg.multi_dot([t(3, 7), t(7, 5), t(5, 2)]),
        lambda t: torch.cdist(t(30, 7), t(40, 7)),
        lambda t: functional.affine_grid(t(1, 2, 3), [1, 1, 4, 4], align_corners=False),
    ],
)
def test_inference_mode_hides_no_matmul(device, run):
    with torch.device(device):
        plain, inferred = (
            captured(lambda: run(torch.ones), mode) for mode in (torch.no_grad, torch.inference_mode)
        )
    assert plain == inferred != ({}, {})


@DEVICES
@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode])
@pytest.mark.parametrize("in_dims", [(0, 0), (0, None), (None, 0)])
@pytest.mark.parametrize("multiply", [torch.matmul, torch.mm, lambda a, b: functional.linear(a, b.mT)])
def test_vmap_keeps_its_batch(device, mode, in_dims, multiply):
    a, b = (
        torch.ones(shape if dim is None else (4, *shape), device=device)
        for shape, dim in zip([(3, 7), (7, 5)], in_dims, strict=True)
    )
    assert multiplies(lambda: torch.vmap(multiply, in_dims)(a, b), mode) == 4 * 3 * 5 * 7


def test_forward_differentiation_adds_its_products():
    a, b = torch.ones(3, 7), torch.ones(7, 5)
    assert captured(lambda: torch.func.jvp(torch.matmul, (a, b), (a, b))) == ({"3x5x7,dtype=fp32": 3}, {})


@pytest.mark.parametrize("mode", [nullcontext, torch.inference_mode])
def test_a_librarys_own_operator_shows_its_matmuls_or_is_listed(mode):
    operators = {
        "expert(Tensor x, Tensor w) -> Tensor": lambda x, w: functional.linear(x, w).relu(),
        "plain_gemm(Tensor x, Tensor w) -> Tensor": lambda x, w: x @ w.t(),
        "closed_gemm(Tensor x, Tensor w) -> Tensor": lambda x, w: x.clone(),
        "attend(Tensor x, Tensor w) -> Tensor": lambda x, w: attention(x, w, w),
    }
    x, w = torch.ones(3, 7), torch.ones(5, 7)
    with torch.library._scoped_library("acme", "DEF") as library:
        for schema, kernel in operators.items():
            library.impl(library.define(schema), kernel, "CPU")
        names = [schema.partition("(")[0] for schema in operators]
        found = captured(lambda: [getattr(torch.ops.acme, name)(x, w) for name in names], mode)
    assert found == ({"3x5x7,dtype=fp32,trans_b=1": 2}, {"closed_gemm": 1})


def test_results_in_inference_mode_do_not_change():
    model = nn.Sequential(nn.Linear(7, 8), nn.LayerNorm(8), nn.GRUCell(8, 4), nn.Softmax(-1))
    x = torch.rand(3, 7)
    with torch.inference_mode():
        with capture():
            inside = model(x).to(torch.float64).reshape(-1).multiply(2)
            spectrum = torch.fft.hfftn(x)  # It conjugates lazily.
        torch.testing.assert_close(spectrum, torch.fft.hfftn(x))
        torch.testing.assert_close(inside, 2 * model(x).double().flatten())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_tensor_subclass_still_runs(mode):
    rows = torch.nested.nested_tensor([torch.ones(3, 8), torch.ones(2, 8)], layout=torch.jagged)
    layer = nn.Linear(8, 4)
    assert captured(lambda: layer(rows).relu(), mode) != ({}, {})
