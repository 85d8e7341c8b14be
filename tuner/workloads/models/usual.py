"""Tells whether a configuration is one of the usual decoders, which the rules read rightly."""

import re
from dataclasses import replace
from typing import Any

from tuner.workloads.models.config import ModelConfig

_DEEPSEEK = {
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
}
EXPERT_COUNT_KEYS = ("n_routed_experts", "num_local_experts", "num_experts")


def _experts(count: int, chosen: int | None, width: int | None) -> dict[str, Any]:
    return {"num_experts": count, "num_experts_per_tok": chosen, "moe_intermediate_size": width}


FAMILIAR_TYPES: dict[str, dict[str, Any]] = {
    "llama": {},
    "mistral": {"num_key_value_heads": 8},
    "mixtral": {"num_key_value_heads": 8, **_experts(8, 2, None)},
    "phi3": {},
    "gemma": {"head_dim": 256, "num_key_value_heads": 16},
    "gemma2": {"head_dim": 256, "num_key_value_heads": 4},
    "gemma3_text": {
        "head_dim": 256,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "vocab_size": 262208,
    },
    "glm4": {"head_dim": 128, "num_key_value_heads": 2, "attention_bias": True},
    "glm4_moe": {
        "num_key_value_heads": 8,
        "n_shared_experts": 1,
        "first_k_dense_replace": 1,
        **_experts(128, 8, 1408),
    },
    "qwen2": {"num_key_value_heads": 32},
    "qwen3": {"head_dim": 128, "num_key_value_heads": 32},
    "qwen2_moe": {
        "num_key_value_heads": 16,
        "shared_expert_intermediate_size": 5632,
        **_experts(60, 4, 1408),
    },
    "qwen3_moe": {"num_key_value_heads": 4, **_experts(128, 8, 768)},
    "deepseek_v2": {**_DEEPSEEK, "n_shared_experts": 2, **_experts(64, None, 1407)},
    "deepseek_v3": {**_DEEPSEEK, "n_shared_experts": 1, "first_k_dense_replace": 3, **_experts(256, 8, 2048)},
}
"""Each with those of transformers' defaults for it that differ from what the rules take for an absent key."""

# Types, or the starts of their names, with other layers than the usual ones even where no key says so.
_UNUSUAL_TYPES = (
    *("afmoe", "aria", "axk", "bamba", "beam", "big_bird", "bitnet", "deepseek_v32", "deepseek_v4"),
    *("doge", "dots3", "ergo", "ernie4_5_moe", "ernie4_5_vl", "esm", "eurobert", "exaone_moe", "falcon"),
    *("flint", "glm_moe_dsa", "gpt_oss", "granitemoehybrid", "hrm", "hunyuan_v1_moe", "hy_v", "inkling"),
    *("jamba", "kimi_linear", "kolibri", "laguna", "lara", "lfm", "llama4", "mamba", "mimo_v2"),
    *("minicpm5_moe", "minimax_m3", "minimax_text", "mistral_large4", "mllama", "mobilebert"),
    *("modernbert", "molmo2", "molmo3", "muse_", "nemotron_h", "neomme", "nomic_bert", "olmo_hybrid"),
    *("persimmon", "qwen3_5", "qwen3_next", "qwen4", "ultrabert", "unlimited_ocr", "zaya"),
    *("bailing_hybrid", "cpmant", "dory", "gemma3n", "gemma4", "jetmoe", "moshi", "recurrent_gemma"),
    *("reformer", "rwkv", "xlstm"),
)
# Where a file of these types has none of the keys, its model still has experts, latent attention or biases.
_NEEDED_KEYS = {
    "moe|^(dots1|flex_olmo|mellum|minimax_m2|solar_open)$": EXPERT_COUNT_KEYS,
    "_mla|^(glm4_moe_lite|minicpm3|youtu)$": ("kv_lora_rank",),
    "^(glm|jais2|seed_oss)$": ("attention_bias",),
}
_GELU_TYPES = re.compile("bert|^gpt|^(phi|bloom|opt|starcoder2|electra|mpnet)$")
"""Their MLP has no gate, also in a file that names no activation."""
_READ_KEYS = {
    *("hidden_size", "num_hidden_layers", "num_layers", "num_attention_heads", "num_key_value_heads"),
    *("head_dim", "kv_channels", "multi_query_attention", "multi_query_group_num", "hidden_act"),
    *("attention_bias", "qkv_bias", "add_qkv_bias", "use_bias", "bias", "mlp_bias", "lm_head_bias"),
    *("intermediate_size", "ffn_hidden_size", "vocab_size", "padded_vocab_size"),
    *("q_lora_rank", "kv_lora_rank", "qk_nope_head_dim", "qk_rope_head_dim", "qk_head_dim", "v_head_dim"),
    *(*EXPERT_COUNT_KEYS, "num_experts_per_tok", "moe_topk", "use_qkv_bias", "moe_router_dtype"),
    *("moe_intermediate_size", "shared_expert_intermediate_size", "n_shared_experts"),
    *("first_k_dense_replace", "mlp_only_layers", "decoder_sparse_step", "moe_layer_freq"),
}
# A key that the rules do not read changes the layers if it has one of these words, and none of the next.
_OF_LAYERS = re.compile(
    "expert|moe|head|dim|size|rank|layer|block|hidden|ffn|mlp|bias|gat(e|ing)|glu|mamba|ssm|conv|linear|hybrid"
    "|index|shared|proj|latent|width|channel|kv|query|encoder|decoder|cross|dense|compress|expand|loop|^hc_"
    "|attn_type|attention_type|^d_|^n_(embd|inner)|k_eq_v|visual"
)
_HARMLESS = re.compile(
    "rope|rotary|norm|eps|drop|token_id|token_index|window|scal(e|ing)|multiplier|init|cache|loss|cap|position"
    "|chunk|nextn|mtp|tie_|batch|^ep_size|^dim_model_base|expert_bias|routing_bias|image|vision|video|audio"
    "|mm_|patch|merge|projector|^hidden_activation$|output_hidden|implementation|block_size|pad_|logit"
    "|^is_decoder$|^(text|llm|language|thinker)_config$|topk_|_topk$|^vocab_|scalar|_fn$|strategy"
)
# Keys that sound as if they changed the layers, and that these types' language models do not use.
_IDLE_KEYS = {
    "cohere2": ("layer_switch", "order_of_interleaved_layers", "use_parallel_block", "use_gated_activation"),
    "hunyuan_v1_dense": ("attention_head_dim", "dense_list", "org_vocab_size"),
    "minicpmv": ("query_num",),
    "minimax_m2": ("mlp_intermediate_size", "shared_moe_mode"),
    "phi3_v": ("embd_layer",),
    "starcoder2": ("mlp_type",),
}
# Other keys change nothing when they are false. These then take the MLP's gate away, or add biases.
_USUALLY_TRUE = re.compile("gated_(mlp|ffn|act|linear)|(mlp|ffn)_gated|glu$|^no_bias$")
# Keys with which a familiar type's name is reused for another architecture.
_NEVER_FAMILIAR = ("index_n_heads", "draft_vocab_size", "attn_output_gate", "block_configs", "total_ut_steps")
_PLAIN_ATTENTION = ("full_attention", "sliding_attention", "chunked_attention")


def with_defaults(config: ModelConfig) -> ModelConfig:
    """Fill in a familiar type's defaults where a key is absent. A null stays as it is."""
    defaults = dict(FAMILIAR_TYPES.get(config.model_type, {}))
    heads = config.get("num_attention_heads")
    if isinstance(heads, int) and heads % defaults.get("num_key_value_heads", 1):
        del defaults["num_key_value_heads"]
    if config.values.keys() & EXPERT_COUNT_KEYS:
        defaults.pop("num_experts", None)
    if config.get("moe_topk"):
        defaults.pop("num_experts_per_tok", None)
    if config.get("use_mla") is False:
        defaults = {}
    return replace(config, values={**defaults, **config.values})


def why_unusual(config: ModelConfig) -> str | None:
    """Say what would make the rules' layers wrong, or give None."""
    if config.model_type in FAMILIAR_TYPES:
        keys = [key for key in _NEVER_FAMILIAR if config.get(key)]
    else:
        own = config.section or config.root
        keys = [key for key, value in own.items() if _changes_layers(key, value, config)]
    if keys:
        named = ", ".join(ascii(key[:40])[1:-1] for key in keys[:20])
        return f"these keys change its layers: {named}"
    if config.model_type.startswith(_UNUSUAL_TYPES) or config.model_type in ("minimax", "qwen"):
        return "its model_type has other layers than the usual decoder's"
    if config.model_type in FAMILIAR_TYPES:
        return None
    for types, needed in _NEEDED_KEYS.items():
        if re.search(types, config.model_type) and not config.values.keys() & needed:
            return f"it leaves {needed[-1]} to its type's default"
    if _leaves_biases_open(config):
        return "models with its hidden_act often have biases, and no key says which layers have one"
    return None


def has_usual_head(config: ModelConfig) -> bool:
    """Tell a model that gives logits from one that gives embeddings or classes."""
    named = config.get("architectures")
    name = str(named[0]) if isinstance(named, list) and named else ""
    is_bare = name.endswith("Model") and config.model_type in FAMILIAR_TYPES and not config.section
    return not (is_bare or name.endswith(("Classification", "QuestionAnswering", "RewardModel")))


def has_fp32_router(config: ModelConfig) -> bool:
    """Tell DeepSeek and its kin, whose router is served in fp32. Profiles of Qwen3-MoE and GLM show bf16."""
    if named := config.get("router_dtype", "moe_router_dtype"):
        return named in ("fp32", "float32")
    is_kin = config.model_type.startswith("deepseek") or bool(config.get("kv_lora_rank"))
    return is_kin and not config.model_type.startswith("glm")


def _changes_layers(key: str, value: Any, config: ModelConfig) -> bool:
    if key in ("layer_types", "layers_block_type") and isinstance(value, list):
        return any(kind not in _PLAIN_ATTENTION for kind in value)
    if key == "mlp_layer_types" and isinstance(value, list):
        first = config.get("first_k_dense_replace") or 0
        return [kind == "dense" for kind in value] != [n in range(first) for n in range(len(value))]
    if key == "attn_type_list" and isinstance(value, list):
        return any(kind != 1 for kind in value)
    if key == "moe_layer_freq":
        return isinstance(value, list)
    if key == "v_head_dim":
        return bool(value) and not config.get("kv_lora_rank") and value != config.get("head_dim")
    if value is False:
        return bool(_USUALLY_TRUE.search(key))
    if not value or key in _READ_KEYS or key in _IDLE_KEYS.get(config.model_type, ()):
        return False
    return key in _NEVER_FAMILIAR or (bool(_OF_LAYERS.search(key)) and not _HARMLESS.search(key))


def _leaves_biases_open(config: ModelConfig) -> bool:
    activation = config.get("hidden_act", "hidden_activation", "activation_function")
    is_gelu = "gelu" in str(activation).lower() if activation else _GELU_TYPES.search(config.model_type)
    return bool(is_gelu) and config.get("mlp_bias", "use_bias") is None
