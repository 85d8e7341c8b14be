import json
import subprocess
import sys

import pytest

from search_spaces import InputError
from tests.support.processes import ROOT
from tests.support.workload_files import LLAMA3_8B, calls_by_key, read_config, read_text
from tuner.workloads import WorkloadOptions, read_workload
from tuner.workloads.models.traced import process

DEEPSEEK_V3 = {
    "model_type": "deepseek_v3",
    "torch_dtype": "bfloat16",
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "num_hidden_layers": 61,
    "first_k_dense_replace": 3,
    "num_attention_heads": 128,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "vocab_size": 129280,
}


@pytest.fixture(autouse=True)
def without_the_extra(monkeypatch):
    monkeypatch.setattr(process, "can_trace", lambda: False)


def layers(config, tokens=16, tp=1, ep=1, **fields):
    workload = read_config(config, tokens=(tokens,), tp=tp, ep=ep, fields=fields)
    return {name: entry for entry in workload.entries for name in entry.layers}


def test_llama_is_fused_and_sharded():
    assert calls_by_key(read_config(LLAMA3_8B, tp=4, tokens=(16,))) == {
        "16x1536x4096,dtype=bf16,trans_b=1": 32,
        "16x4096x1024,dtype=bf16,trans_b=1": 32,
        "16x7168x4096,dtype=bf16,trans_b=1": 32,
        "16x4096x3584,dtype=bf16,trans_b=1": 32,
        "16x32064x4096,dtype=bf16,trans_b=1": 1,
    }


def test_the_example_holds_llamas_layers():
    example = read_workload([str(ROOT / "examples" / "llama3_8b.csv")], WorkloadOptions())
    assert (
        calls_by_key(example).keys() < calls_by_key(read_config(LLAMA3_8B, tokens=(1, 16, 512, 4096))).keys()
    )


def test_key_value_heads_are_copied_and_the_vocabulary_is_padded():
    found = layers(LLAMA3_8B | {"vocab_size": 32001}, tp=16)
    assert found["qkv_proj"].problem.n == (2 + 2) * 128
    assert found["lm_head"].problem.n == 32064 // 16


@pytest.mark.parametrize(
    ("names", "key"),
    [
        (("w8a8", "per_channel", "W8A8"), "16x6144x4096,bias=1,dtype=int8,format_b=nz,quant=per_channel"),
        (("w8a8_dynamic", "per_token"), "16x6144x4096,dtype=int8,format_b=nz,quant=per_token"),
    ],
)
def test_quantised_weights_are_nz_and_the_head_stays_as_it_was(names, key):
    for name in names:
        found = layers(LLAMA3_8B, quant=name)
        assert found["qkv_proj"].problem.key == key
        assert found["lm_head"].problem.key == "16x128256x4096,dtype=bf16,trans_b=1"


def test_qwen2_has_a_bias_on_qkv_alone():
    found = layers(LLAMA3_8B | {"model_type": "qwen2"})
    assert [name for name, entry in found.items() if entry.problem.bias] == ["qkv_proj"]


def test_deepseek_has_its_published_count_of_weights():
    entries = read_config(DEEPSEEK_V3, tokens=(4096,)).entries
    weights = sum(e.usage.calls * e.problem.groups * e.problem.n * e.problem.k for e in entries)
    assert round((weights + 129280 * 7168) / 1e9) == 671


def test_latent_attention_differs_between_decode_and_prefill():
    decode, prefill = layers(DEEPSEEK_V3, 4, tp=16, quant="w8a8"), layers(DEEPSEEK_V3, 4096, tp=16)
    assert decode["fused_qkv_a_proj"].problem.shape == "4x2112x7168"
    assert decode["W_UK"].problem.key == "4x512x128,batch=8,dtype=bf16"
    assert decode["W_UV"].problem.key == "4x128x512,batch=8,dtype=bf16"
    assert prefill["kv_b_proj"].problem.shape == "4096x2048x512"
    assert "kv_b_proj" not in decode
    assert "W_UK" not in prefill
    assert layers(DEEPSEEK_V3 | {"q_lora_rank": None})["q_proj"].problem.shape == "16x24576x7168"


def test_experts_are_grouped_with_a_stated_load():
    found = layers(DEEPSEEK_V3, 1, tp=8, quant="w8a8")
    experts = found["experts.gate_up_proj"]
    assert experts.problem.key == "8x512x7168,dtype=int8,format_b=nz,groups=256,quant=per_token"
    assert (experts.usage.calls, experts.problem.active_groups) == (58, 8)
    assert "8 of 256 experts" in experts.assumed[-1]
    assert found["router"].problem.key == "1x256x7168,dtype=fp32,trans_b=1"
    assert layers(DEEPSEEK_V3, active_groups=20)["experts.down_proj"].problem.active_groups == 20


def test_qwens_mixture_has_dense_layers_and_a_gated_shared_expert():
    mixture = {"num_experts": 60, "num_experts_per_tok": 4, "moe_intermediate_size": 1408}
    extras = {"shared_expert_intermediate_size": 5632, "decoder_sparse_step": 2, "mlp_only_layers": [1]}
    found = layers(LLAMA3_8B | mixture | extras)
    assert found["experts.down_proj"].problem.key == "64x4096x1408,dtype=bf16,groups=60"
    assert (found["down_proj"].usage.calls, found["shared_experts.down_proj"].usage.calls) == (17, 15)
    assert found["shared_expert_gate"].problem.n == 1


def test_an_unfamiliar_multimodal_checkpoint_is_read_with_its_caveats():
    config = {"quantization_config": {"bits": 4}, "text_config": LLAMA3_8B | {"model_type": "new"}}
    assumed = " ".join(layers(config)["qkv_proj"].assumed)
    assert all(word in assumed for word in ("unfamiliar", "language model", "--quant"))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"tp": 3}, "--tp 3 does not divide the 32 attention heads"),
        ({}, {"tokens": (0,)}, "tokens: must be from 1"),
        ({}, {"fields": {"quant": "awq"}}, "w8a8, w8a8_dynamic"),
        (
            {"num_local_experts": 6, "num_experts_per_tok": 2},
            {"ep": 4},
            "--ep 4 does not divide the 6 experts",
        ),
        ({"num_local_experts": 6, "num_experts_per_tok": 2}, {"ep": 3, "tp": 2}, "a multiple of the other"),
        ({"index_n_heads": 64}, {}, "keys change its layers: index_n_heads"),
        ({"model_type": "new", "mamba_d_state": 16}, {}, r"mamba_d_state; install .*tilewright\[models\]"),
        ({"model_type": "new", "use_gated_mlp": False}, {}, "keys change its layers: use_gated_mlp"),
        ({"model_type": "granitemoe"}, {}, "leaves num_experts to its type's default"),
        ({"model_type": "jetmoe", "num_local_experts": 8}, {}, "other layers than the usual"),
        ({"model_type": "bitnet"}, {}, "other layers than the usual"),
        ({"hidden_size": None}, {}, "config.json: hidden_size: is missing"),
        ({"vocab_size": [1]}, {}, "config.json: vocab_size"),
        ({"num_hidden_layers": 10**9}, {}, "num_hidden_layers: must be from 1 to 10,000"),
        ({"num_local_experts": 2, "num_experts_per_tok": 3}, {}, "only 2"),
    ],
)
def test_a_bad_configuration_or_option_is_named(change, options, message):
    with pytest.raises(InputError, match=message):
        read_config(LLAMA3_8B | change, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"a": }', "line 2, column 6"),
        ("[]", "not a model's"),
        pytest.param("[" * 10**5, "deep", id="deep"),
    ],
)
def test_broken_json_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_text(text, "config.json")


@pytest.mark.parametrize(
    ("tp", "ep", "key"),
    [
        (8, 8, "64x4096x7168,dtype=bf16,groups=32"),
        (2, 16, "256x4096x7168,dtype=bf16,groups=16"),
        (8, 2, "256x1024x7168,dtype=bf16,groups=128"),
    ],
)
def test_expert_parallelism_gives_each_rank_some_experts(tp, ep, key):
    found = layers(DEEPSEEK_V3, 64, tp, ep)
    assert found["experts.gate_up_proj"].problem.key == key
    assert found["shared_experts.down_proj"].problem.k == 2048 // tp


def test_narrow_weights():
    weights_only = layers(LLAMA3_8B, quant="w8a16")["o_proj"].problem
    assert weights_only.key == "16x4096x4096,dtype=bf16,format_b=nz,quant=per_channel,weight_dtype=int8"
    dense = layers(LLAMA3_8B, quant="w4a8")["o_proj"].problem
    assert dense.key == "16x4096x4096,dtype=int8,format_b=nz,quant=per_token,weight_dtype=int4"
    mixture = {name: entry.problem.weight_dtype for name, entry in layers(DEEPSEEK_V3, quant="w4a8").items()}
    assert [mixture[name] for name in ("experts.down_proj", "o_proj", "lm_head")] == ["int4", "int8", "bf16"]


def test_an_option_applies_or_gets_a_note():
    workload = read_config(LLAMA3_8B, fields={"format_b": "nz", "trans_a": True}, ep=2, tokens=(8, 192))
    assert {entry.problem.format_b for entry in workload.entries} == {"nz"}
    assert [note.split()[0] for note in workload.notes] == ["the", "--trans-a", "--ep"]
    assert "write 8192 for one" in workload.notes[0]


def test_the_roots_number_type_comes_first():
    assert layers({"dtype": "float16", "text_config": LLAMA3_8B})["o_proj"].problem.dtype == "fp16"
    assert layers({"text_config": LLAMA3_8B})["o_proj"].problem.dtype == "bf16"


def test_keys_that_leave_the_layers_alone_do_not_stop_an_unfamiliar_type():
    harmless = {"rope_scaling": {"factor": 2}, "dim_model_base": 256, "layer_types": ["full_attention"] * 32}
    workload = read_config(LLAMA3_8B | harmless | {"model_type": "minicpm"})
    assert calls_by_key(workload) == calls_by_key(read_config(LLAMA3_8B))


@pytest.mark.parametrize(
    "own",
    [
        {"model_type": "starcoder2", "mlp_type": "default", "use_bias": False},
        {"model_type": "cohere2", "layer_switch": 4, "use_gated_activation": True},
        {"model_type": "hunyuan_v1_dense", "attention_head_dim": 128, "dense_list": [4096, 0]},
        {"model_type": "phi3_v", "embd_layer": {"embedding_cls": "image"}},
    ],
)
def test_a_key_that_its_own_type_does_not_use_stops_only_other_types(own):
    assert calls_by_key(read_config(LLAMA3_8B | own)) == calls_by_key(read_config(LLAMA3_8B))
    with pytest.raises(InputError, match="keys change its layers"):
        read_config(LLAMA3_8B | own | {"model_type": "new"})


def test_minimax_m2_is_read_despite_its_leftover_keys_and_a_named_router_type_holds():
    config = LLAMA3_8B | {"model_type": "minimax_m2", "num_local_experts": 256, "num_experts_per_tok": 8}
    config |= {"mlp_intermediate_size": 8192, "shared_moe_mode": "sigmoid"}
    assert layers(config)["router"].problem.key == "16x256x4096,dtype=bf16,trans_b=1"
    assert layers(config | {"moe_router_dtype": "float32"})["router"].problem.dtype == "fp32"


def test_stablelms_key_puts_a_bias_on_qkv_alone():
    found = layers(LLAMA3_8B | {"model_type": "stablelm", "use_qkv_bias": True})
    assert [name for name, entry in found.items() if entry.problem.bias] == ["qkv_proj"]


def test_without_the_extra_a_shared_case_is_read_rightly_or_refused(shared):
    read = {}
    for path in (shared / "cases" / "configs").iterdir():
        try:
            read[path.stem] = read_workload([str(path)], WorkloadOptions(tokens=(512,)))
        except InputError as error:
            assert "tilewright[models]" in str(error)
    assert read.keys() == {"gemma3_defaults", "gemma3_defaults_with_vocab", "router_type"}
    shapes = {entry.problem.shape for entry in read["gemma3_defaults"].entries}
    assert shapes >= {"512x2048x960", "512x960x1024", "512x262208x960"}
    assert "512x32x512,dtype=bf16,trans_b=1" in calls_by_key(read["router_type"])


def test_a_familiar_type_is_read_without_importing_torch(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA3_8B))
    code = "import sys, tuner.workloads as w; w.read_workload(sys.argv[1:], w.WorkloadOptions()); "
    code += "assert not {'torch', 'transformers'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, check=True)
