import importlib
import sys

import pytest
import torch
import transformers

from search_spaces import KERNELS, Problem, Target
from tests.support.npu import SOC, target
from tests.support.winners import record
from tilewright_client import disable, enable, stats
from tuner.exports.torch import export

pytestmark = pytest.mark.filterwarnings("error:Tilewright")


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_an_unedited_model_gives_the_same_logits(bundled, backend):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(num_hidden_layers=1, vocab_size=96, use_cache=False, **sizes)
    model, tokens = transformers.Qwen2ForCausalLM(config).eval(), torch.randint(96, (2, 6))
    with torch.no_grad():
        expected = model(tokens).logits
        enable(bundled())
        model(tokens)
        missed = [
            Problem.parse(line) for line in stats()["problems"] if line["trans_b"] and line["batch"] == 1
        ]
        assert stats()["taken"] == 0 and {problem.bias for problem in missed} == {False, True}
        enable(bundled(*(Target(SOC, KERNELS["catlass.basic"], problem) for problem in missed)))
        run = torch.compile(model, backend=backend, fullgraph=True) if backend else model
        assert torch.allclose(run(tokens).logits, expected, atol=1e-5)
        # Seven linear layers, and the head.
        assert stats()["taken"] == 8
        disable()
        assert torch.allclose(run(tokens).logits, expected, atol=1e-5) and stats()["taken"] == 8


def test_the_default_compiler_reaches_the_kernels_through_their_out_forms(bundled):
    layers = torch.nn.Sequential(torch.nn.Linear(64, 40), torch.nn.Linear(40, 64, bias=False))
    x, linear = torch.randn(24, 64), {"dtype": "fp32", "trans_b": True}
    with torch.no_grad():
        expected = layers(x)
        enable(
            bundled(
                target("catlass.basic", bias=True, **linear), target("catlass.basic", "24x64x40", **linear)
            )
        )
        assert torch.allclose(torch.compile(layers, fullgraph=True)(x), expected, atol=1e-5)
    assert stats()["taken"] == 2


def test_the_exported_module_compiles_whole(db, tmp_path, monkeypatch):
    record(db, target("catlass.quant", dtype="int8", quant="per_token", trans_b=True), vendor_us=11)
    record(db, target("catlass.grouped", "24x32x40", dtype="bf16", groups=2))
    export(db, SOC, tmp_path / "tuned.py")
    monkeypatch.syspath_prepend(tmp_path)
    tuned = importlib.import_module("tuned")
    del sys.modules["tuned"]
    x, w = (torch.randint(-9, 9, (rows, 64), dtype=torch.int8) for rows in (24, 40))
    scale, token_scale, experts = torch.rand(40).bfloat16(), torch.rand(24), torch.rand(2, 40, 32).bfloat16()

    def layer(x, rows):
        hidden = tuned.quant_matmul(x, w, scale, token_scale)
        return tuned.matmul(tuned.grouped_matmul(hidden, experts, rows), experts[0], trans_b=True)

    rows = torch.tensor([20, 4])
    assert torch.equal(torch.compile(layer, backend="aot_eager", fullgraph=True)(x, rows), layer(x, rows))
    assert tuned.stats() == {"taken": 4, "no_winner": 2}
