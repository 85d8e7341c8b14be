"""Configurations read through transformers, against its own forward passes."""

import json
from collections import Counter

import pytest

from search_spaces import InputError
from tests.support.workload_files import calls_by_key, read_config
from tuner.workloads import WorkloadOptions, read_workload
from tuner.workloads.models.traced import process
from tuner.workloads.models.usual import FAMILIAR_TYPES

torch = pytest.importorskip("torch")
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode
hf_hub_download = pytest.importorskip("huggingface_hub").hf_hub_download
pytest.importorskip("transformers")
pytestmark = pytest.mark.slow

SMALL = {
    **{"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2},
    **{"intermediate_size": 96, "vocab_size": 128, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2},
}
HEADS = {"head_dim": 16}
ALL_KV = {"num_key_value_heads": 4}
MOE = {"num_experts_per_tok": 2, "moe_intermediate_size": 40}
ROUTED = MOE | {"n_routed_experts": 4, "n_group": 1, "topk_group": 1, "first_k_dense_replace": 1}
MLA = ALL_KV | {
    "q_lora_rank": 24,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 16,
    "qk_rope_head_dim": 8,
    "v_head_dim": 16,
}
DELTA = HEADS | {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
DELTA |= {"linear_num_value_heads": 4, "linear_key_head_dim": 16, "linear_value_head_dim": 16}
MAMBA = {"mamba_n_heads": 8, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 16}
ARCHITECTURES = {
    **dict.fromkeys(("llama", "mistral", "gemma", "gemma2", "gemma3_text", "glm4", "qwen2", "qwen3"), HEADS),
    **{
        name: {} for name in ("phi3", "phi", "olmo2", "granite", "cohere", "starcoder2", "stablelm", "bitnet")
    },
    **dict.fromkeys(("gpt2", "gpt_neox", "bloom", "falcon", "gpt_bigcode", "bert", "albert"), ALL_KV),
    "opt": {"ffn_dim": 96, "word_embed_proj_dim": 32},
    "mixtral": MOE | {"num_local_experts": 4, "moe_intermediate_size": None},
    "qwen2_moe": MOE | {"num_experts": 4, "shared_expert_intermediate_size": 48},
    "qwen3_moe": MOE | {"num_experts": 4, "mlp_only_layers": [0]},
    "olmoe": {"num_experts": 4, "num_experts_per_tok": 2},
    "gpt_oss": HEADS | MOE | {"num_local_experts": 4},
    "granitemoeshared": MOE | {"num_local_experts": 4, "shared_intermediate_size": 48},
    "ernie4_5_moe": {"moe_num_experts": 4, "moe_k": 2, "moe_intermediate_size": 40},
    "glm4_moe": HEADS | ROUTED,
    "deepseek_v2": MLA | ROUTED | {"q_lora_rank": None},
    "deepseek_v3": MLA | ROUTED,
    "deepseek_v32": MLA | ROUTED | {"index_n_heads": 2, "index_head_dim": 16, "index_topk": 8},
    "qwen3_next": DELTA | MOE | {"num_experts": 4, "shared_expert_intermediate_size": 48},
    "qwen3_5_text": DELTA,
    "jamba": MOE | {"num_experts": 4, "attn_layer_period": 2, "attn_layer_offset": 1},
    "bamba": MAMBA | {"attn_layer_indices": [1]},
    "falcon_h1": MAMBA | {"mamba_d_ssm": 128},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "mamba": {},
    "minimax": HEADS | MOE | {"num_local_experts": 4},
}
WIDTHS = {
    "linear_attention": (
        {(2048, 512): 3, (24, 512): 3, (512, 768): 3, (1280, 512): 1, (512, 512): 1},
        14_866_432,
    ),
    "interleaved_moe": (
        {(8, 512): 2, (768, 512, 8): 2, (512, 384, 8): 2, (512, 384): 2, (2560, 512): 2},
        19_275_776,
    ),
    "low_rank_attention": (
        {
            (192, 512): 2,
            (1024, 192): 2,
            (128, 512): 2,
            (96, 512, 2): 2,
            (512, 192): 2,
            (24, 2048): 4,
            (4, 2048): 1,
        },
        None,
    ),
    "mamba_hybrid": (
        {(2192, 512): 1, (512, 1024): 1, (1536, 512): 2, (768, 512): 1, (512, 512): 1},
        7_544_832,
    ),
    "indexer": ({(1024, 192): 3, (64, 512): 3, (16, 512): 3}, 10_092_544),
    "gemma3_defaults": ({(2048, 960): 2, (960, 1024): 2, (262208, 960): 1}, None),
    "gemma3_defaults_with_vocab": ({(2048, 960): 2, (960, 1024): 2, (4096, 960): 2 + 1}, None),
    "layer_freq_list": ({(2048, 512): 1, (8, 512): 2, (256, 512, 8): 2, (512, 128, 8): 2}, None),
    "bias_encoder": ({(768, 256): 2, (256, 256): 2, (1024, 256): 2, (256, 1024): 2}, None),
}


@pytest.fixture
def in_process(monkeypatch):
    """Spares each test the seconds that a child needs to import transformers."""
    from tuner.workloads.models.traced import tracing

    monkeypatch.setattr(process, "trace_in_child", lambda text: tracing.trace(json.loads(text)))
    return tracing


def small(model_type, **changes):
    values = {"model_type": model_type, **SMALL, **ARCHITECTURES.get(model_type, {}), **changes}
    return {key: value for key, value in values.items() if value is not None or key == "q_lora_rank"}


def shapes(workload):
    calls = Counter()
    for entry in workload.entries:
        calls[entry.problem.shape] += entry.usage.calls
    return calls


class WeightFlops(FlopCounterMode):
    """PyTorch's own count, of those matmuls that read a parameter's memory."""

    def __init__(self, model):
        super().__init__(display=False)
        self.weights = {parameter.untyped_storage().data_ptr() for parameter in model.parameters()}

    def _count_flops(self, op, out, args, kwargs):
        is_matmul = op.__name__ in ("mm", "addmm", "bmm", "baddbmm")
        if is_matmul and any(tensor.untyped_storage().data_ptr() in self.weights for tensor in args[-2:]):
            return super()._count_flops(op, out, args, kwargs)
        return out


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_our_multiplies_are_those_of_a_real_forward_pass(in_process, model_type):
    torch.manual_seed(0)
    model = in_process.build_model(small(model_type), "cpu").float().requires_grad_(False)
    with torch.no_grad(), WeightFlops(model) as counter:
        model(input_ids=torch.randint(3, 128, (1, 40)), use_cache=False)
    workload = read_config(small(model_type), tokens=(40,))
    assert not [note for note in workload.notes if "did not run" in note]
    assert (
        2 * sum(e.usage.calls * e.problem.multiplies for e in workload.entries) == counter.get_total_flops()
    )


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_the_rules_agree_with_transformers_or_refuse(in_process, monkeypatch, model_type):
    options = {"tokens": (4, 300), "tp": 4 if model_type in FAMILIAR_TYPES else 1}
    # A section is always given to transformers, even that of a familiar type.
    traced = read_config({"text_config": small(model_type)}, **options)
    monkeypatch.setattr(process, "can_trace", lambda: False)
    try:
        assert calls_by_key(read_config(small(model_type), **options)) == calls_by_key(traced)
    except InputError as error:
        assert model_type not in FAMILIAR_TYPES
        assert "tilewright[models]" in str(error)


@pytest.mark.parametrize("name", WIDTHS)
def test_the_shared_cases_give_their_layers(in_process, shared, name):
    path = shared / "cases" / "configs" / f"{name}.json"
    entries = [
        e for e in read_workload([str(path)], WorkloadOptions(tokens=(512,))).entries if e.problem.m > 1
    ]
    calls, weights = Counter(), 0
    for entry in entries:
        p, stacked = entry.problem, entry.problem.groups * entry.problem.batch
        calls[(p.n, p.k, stacked) if stacked > 1 else (p.n, p.k)] += entry.usage.calls
        weights += entry.usage.calls * stacked * p.n * p.k
    expected, total = WIDTHS[name]
    assert {key: calls[key] for key in expected} == expected
    assert total in (None, weights)
    assert {entry.problem.bias for entry in entries} == {name == "bias_encoder"}


@pytest.mark.parametrize(
    ("repository", "expected"),
    [
        (
            "openai-community/gpt2",
            {"8x2304x768": 12, "8x768x768": 12, "8x3072x768": 12, "8x768x3072": 12, "8x50304x768": 1},
        ),
        (
            "google-t5/t5-small",
            {
                "8x1536x512": 12,
                "8x512x512": 24,
                "8x1024x512": 6,
                "8x2048x512": 12,
                "8x512x2048": 12,
                "8x32128x512": 1,
            },
        ),
        (
            "openai/whisper-tiny",
            {f"1500x{layer}": 4 for layer in ("1152x384", "384x384", "1536x384", "384x1536", "768x384")}
            | {"8x1152x384": 4, "8x384x384": 12, "8x1536x384": 4, "8x384x1536": 4, "8x51904x384": 1},
        ),
        (
            "google/vit-base-patch16-224",
            {f"197x{layer}": 12 for layer in ("2304x768", "768x768", "3072x768", "768x3072")}
            | {"1x1000x768": 1},
        ),
    ],
)
def test_real_configurations_give_their_layers(in_process, repository, expected):
    workload = read_workload([hf_hub_download(repository, "config.json")], WorkloadOptions(tokens=(8,)))
    assert shapes(workload) == expected


def test_a_vision_tower_counts_once_and_only_where_the_file_has_it(in_process):
    vision = {"model_type": "clip_vision_model", "hidden_size": 48, "intermediate_size": 80}
    vision |= {"num_hidden_layers": 3, "num_attention_heads": 2, "image_size": 56, "patch_size": 14}
    config = {"model_type": "llava", "text_config": small("llama")}
    text = shapes(read_config(config, tokens=(1, 8)))
    assert {shape.split("x")[0] for shape in text} == {"1", "8"}
    tower = shapes(read_config(config | {"vision_config": vision}, tokens=(1, 8))) - text
    blocks = {f"17x{layer}": 3 for layer in ("144x48", "48x48", "80x48", "48x80")}
    assert tower == blocks | {"16x64x48": 1, "16x64x64": 1}


def test_patches_are_not_taken_for_tokens_whatever_their_count(in_process):
    patches = in_process.TRACED_TOKENS**2
    image = {"image_size": 4 * in_process.TRACED_TOKENS, "patch_size": 4}
    workload = read_config(small("siglip_vision_model", **image), tokens=(8,))
    assert shapes(workload)[f"{patches}x192x64"] == 2
    assert "one image of 92×92" in " ".join(workload.notes)


def test_a_classifier_that_looks_for_the_texts_end_is_read(in_process):
    config = {"model_type": "bart", "architectures": ["BartForSequenceClassification"], "num_labels": 3}
    config |= {"d_model": 64, "encoder_layers": 1, "decoder_layers": 1}
    found = shapes(read_config(config, tokens=(8,)))
    assert (found["8x4096x64"], found["1x3x64"]) == (2, 1)


def test_linear_attentions_inputs_are_fused_and_a_wrapped_router_is_not_quantised(in_process):
    def weight_types(config):
        entries = read_config(config, tokens=(8,), fields={"quant": "w8a8"}).entries
        return {name: (e.problem.n, e.problem.weight_dtype) for e in entries for name in e.layers}

    found = weight_types(small("qwen3_5_text"))
    assert found["linear_attn.in_proj_qkvz"] == (192, "int8")
    assert found["linear_attn.in_proj_ba"] == (8, "bf16")
    experts = {"enable_moe_block": True, "num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 40}
    assert weight_types(small("gemma4_text", **experts))["router"] == (4, "bf16")


@pytest.mark.parametrize("model_type", ["mixtral", "qwen2_moe", "qwen3_moe", "glm4_moe", "deepseek_v3"])
def test_absent_expert_keys_take_transformers_defaults(in_process, model_type):
    config = {"model_type": model_type, **SMALL, **ALL_KV, "first_k_dense_replace": 0}
    assert calls_by_key(read_config(config)) == calls_by_key(read_config({"text_config": config}))


def test_a_decoder_that_builds_and_does_not_run_is_read_off_its_modules(in_process):
    sound = small("qwen3_next")
    broken = read_config(sound | {"partial_rotary_factor": 4.0})
    assert any("a step did not run" in note for note in broken.notes)
    assert calls_by_key(broken) == calls_by_key(read_config(sound))


def test_linear_attention_and_gated_queries_are_sharded(in_process):
    entries = read_config(small("qwen3_next"), tokens=(8,), tp=4).entries
    found = {name: entry.problem.shape for entry in entries for name in entry.layers}
    assert found["qkv_proj"] == f"8x{2 * 16 + 2 * 16}x64"
    assert found["linear_attn.out_proj"] == "8x64x16"


def test_the_child_runs_no_code_of_the_models_and_is_limited(tmp_path, monkeypatch):
    for module in ("modeling_own", "transformers"):
        (tmp_path / f"{module}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"auto_map": {"AutoConfig": "modeling_own.A", "AutoModelForCausalLM": "modeling_own.B"}}
    monkeypatch.chdir(tmp_path)
    workload = read_config(small("phi", _name_or_path=str(tmp_path), **own), tokens=(8,))
    assert shapes(workload)["8x96x64"] == 2
    assert "own code is never run" in workload.notes[-1]
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="its n_layer is over the limit of 1,000"):
        read_config(small("gpt2", n_layer=10**9))
    monkeypatch.setattr(process, "MAX_SECONDS", 0.5)
    with pytest.raises(InputError, match=r"limit of 0\.5 seconds"):
        read_config(small("gpt2"))
