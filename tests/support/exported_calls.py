"""Uses a module from `export torch` as its user would, on the stand-in NPU. Prints what ran each call."""

import importlib.util
import json
import warnings

import torch
import torch_npu

# By its path, as a plug-in loader would, so the module is not in `sys.modules`.
spec = importlib.util.spec_from_file_location("tuned_matmul", "tuned_matmul.py")
tuned = importlib.util.module_from_spec(spec)
spec.loader.exec_module(tuned)

torch.manual_seed(0)
torch.npu.config.allow_internal_format = True
x, w, bias = torch.rand(24, 64).half(), torch.rand(40, 64).half(), torch.rand(40).bfloat16()
qx, qw = (torch.randint(-9, 9, (rows, 64), dtype=torch.int8) for rows in (24, 40))
scale, token_scale = torch.rand(1, 40), torch.rand(1, 24)
product, quantised = x.double() @ w.double().T, qx.double() @ qw.double().T * scale
nz = torch_npu.npu_format_cast(qw, 29)
taller = torch_npu.npu_format_cast(qw.repeat(2, 1), 29)
strided = x.repeat(1, 2)[:, :64]
calls = {
    "first used under autocast": (
        torch.autocast("cpu", torch.bfloat16)(lambda: tuned.matmul(x, w.t())),
        product,
    ),
    "flag": (lambda: tuned.matmul(x, w, trans_b=True), product),
    "view": (lambda: tuned.matmul(x, w.t()), product),
    "folded": (lambda: tuned.matmul(x.view(2, 12, 64), w.t()), product.view(2, 12, 40)),
    "one row": (lambda: tuned.matmul(x[:1], w.t()), product[:1]),
    "bias": (lambda: tuned.matmul(x.bfloat16(), w.bfloat16().t(), bias=bias), product + bias),
    "per token": (
        lambda: tuned.quant_matmul(qx, nz, scale, token_scale, "bfloat16", format_b=True),
        quantised * token_scale.T,
    ),
    "per channel": (lambda: tuned.quant_matmul(qx, qw, scale, None), quantised),
    "bf16 scales": (
        lambda: tuned.quant_matmul(qx, nz, scale.bfloat16(), token_scale, format_b=True),
        quantised * token_scale.T,
    ),
    "slower winner": (lambda: tuned.matmul(x[:16], w.t()), product[:16]),
    "other layout": (lambda: tuned.matmul(x, w.t().contiguous()), product),
    "strided": (lambda: tuned.matmul(strided, w.t()), product),
    "vector": (lambda: tuned.matmul(x, w[0]), product[:, 0]),
    "gradient": (lambda: tuned.matmul(x.clone().requires_grad_(), w.t()), product),
    "NZ slice": (lambda: tuned.quant_matmul(qx, taller[:40], scale, token_scale), quantised * token_scale.T),
    "batch and bias": (lambda: tuned.matmul(x[None], w.t()[None], bias=bias), product[None] + bias),
    "not NZ": (lambda: tuned.quant_matmul(qx, qw, scale, token_scale), quantised * token_scale.T),
    "one scale": (lambda: tuned.quant_matmul(qx, qw, scale[0, :1], None), quantised / scale * scale[0, 0]),
    "fp32 out": (
        lambda: tuned.quant_matmul(qx, qw, scale, token_scale, torch.float32),
        quantised * token_scale.T,
    ),
    "int32 out": (lambda: tuned.matmul(qx, qw, trans_b=True), quantised / scale),
}


def ran(call, expected):
    """The stand-in kernel, with a stock tile, takes 18 us of the stream's clock."""
    call()  # A kernel's first use also runs torch_npu's, to check it.
    torch.npu.STREAM.clock_us, torch.npu.STREAM.warm = 0, 1
    got = call().double()
    assert got.shape == expected.shape and torch.allclose(got, expected, rtol=0.02, atol=0.01)
    return "catlass" if torch.npu.STREAM.clock_us == 18 else "torch_npu"


tuned.prepare()
for served in (scale.bfloat16(), torch_npu.npu_trans_quant_param(scale.bfloat16().float())):
    wide = tuned.quant_matmul(qx, qw, served, None, torch.float32)
    assert torch.equal(wide, (qx.float() @ qw.float().T) * scale.bfloat16().float())
paths = {name: ran(*call) for name, call in calls.items()}
try:
    tuned.matmul(x, w, trans_b=True, format_b=True)
except ValueError as error:
    paths["false NZ flag"] = str(error)
torch.npu.get_device_name = lambda: "Ascend910B1"
tuned._router.cache_clear()
with warnings.catch_warnings(record=True) as caught:
    paths["other chip"] = ran(*calls["flag"])
print(json.dumps(paths | {"warning": str(caught[0].message)}))
