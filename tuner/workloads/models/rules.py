"""The layers of the usual decoders, by rule. This needs no transformers, and takes no time."""

from collections.abc import Iterator

from search_spaces import InputError
from tuner.workloads.models.config import ModelConfig
from tuner.workloads.models.layer import Kind, Layer, Split
from tuner.workloads.models.usual import EXPERT_COUNT_KEYS, FAMILIAR_TYPES, has_fp32_router, has_usual_head

# These have a bias on q, k and v, and none on the output projection.
_NO_OUTPUT_BIAS = ("qwen2", "glm", "chatglm", "seed_oss")
_QKV_BIAS_KEYS = ("attention_bias", "qkv_bias", "add_qkv_bias", "use_qkv_bias", "use_bias", "bias")


def usual_layers(config: ModelConfig) -> Iterator[Layer]:
    """Give the whole model's layers, fused as vllm-ascend fuses them."""
    experts = config.size(*EXPERT_COUNT_KEYS, default=0)
    sparse = _sparse_layers(config) if experts else 0
    yield from _latent_attention(config) if config.get("kv_lora_rank") else _attention(config)
    if sparse < config.layers:
        width = config.size("intermediate_size", "ffn_hidden_size")
        yield from _mlp(config, "", width, config.layers - sparse)
    if sparse:
        yield from _mixture(config, experts, sparse)
    if has_usual_head(config):
        words, bias = config.size("vocab_size", "padded_vocab_size"), config.flag("lm_head_bias")
        yield Layer("lm_head", words, config.hidden, 1, Split.VOCABULARY, Kind.UNQUANTISED, bias)


def _attention(config: ModelConfig) -> Iterator[Layer]:
    heads, hidden, calls = config.size("num_attention_heads"), config.hidden, config.layers
    kv_heads = config.size("num_key_value_heads", "multi_query_group_num", default=heads)
    head = config.size("head_dim", "kv_channels", default=hidden // heads)
    is_qwen2 = config.model_type.startswith("qwen2")
    bias = config.flag("qkv_bias", default=True) if is_qwen2 else any(map(config.flag, _QKV_BIAS_KEYS))
    is_on_output = config.flag("attention_bias", "use_bias", "bias")
    out_bias = is_on_output and not config.model_type.startswith(_NO_OUTPUT_BIAS)
    kv_columns = 2 * kv_heads * head
    n = heads * head + kv_columns
    yield Layer(
        "qkv_proj",
        n,
        hidden,
        calls,
        Split.N,
        bias=bias,
        heads=heads,
        kv_heads=kv_heads,
        kv_columns=kv_columns,
    )
    yield Layer("o_proj", hidden, heads * head, calls, Split.K, bias=out_bias)


def _latent_attention(config: ModelConfig) -> Iterator[Layer]:
    """Give MLA's layers. The projections into the latent space are whole on every rank."""
    heads, calls, bias = config.size("num_attention_heads"), config.layers, config.flag("attention_bias")
    q_rank, kv_rank = config.size("q_lora_rank", default=0), config.size("kv_lora_rank")
    nope, rope, value = (config.size(f"{part}_head_dim") for part in ("qk_nope", "qk_rope", "v"))
    down, up = ("fused_qkv_a_proj", "q_b_proj") if q_rank else ("kv_a_proj_with_mqa", "q_proj")
    yield Layer(down, q_rank + kv_rank + rope, config.hidden, calls, bias=bias)
    yield Layer(up, heads * (nope + rope), q_rank or config.hidden, calls, Split.N, heads=heads)
    n = heads * (nope + value)
    yield Layer(
        "kv_b_proj", n, kv_rank, calls, Split.N, Kind.UNQUANTISED, heads=heads, latent_key_columns=nope
    )
    yield Layer("o_proj", config.hidden, heads * value, calls, Split.K, bias=bias)


def _mlp(config: ModelConfig, prefix: str, width: int, calls: int) -> Iterator[Layer]:
    bias = config.flag("mlp_bias", "use_bias")
    # No value says whether the MLP has a gate. Of other types, those with GELU or ReLU mostly have none.
    gated = config.model_type in FAMILIAR_TYPES or "elu" not in str(config.get("hidden_act")).lower()
    name, n = ("gate_up_proj", 2 * width) if gated else ("up_proj", width)
    yield Layer(prefix + name, n, config.hidden, calls, Split.N, bias=bias)
    yield Layer(prefix + "down_proj", config.hidden, width, calls, Split.K, bias=bias)


def _sparse_layers(config: ModelConfig) -> int:
    """Count the layers with experts. DeepSeek starts with dense layers, and Qwen lists its dense ones."""
    first, dense = config.size("first_k_dense_replace", default=0), config.layer_numbers("mlp_only_layers")
    step, frequency = config.size("decoder_sparse_step", default=1), 1
    if isinstance(marks := config.get("moe_layer_freq"), list):
        dense |= {layer for layer, is_sparse in enumerate(marks) if not is_sparse}
    else:
        frequency = config.size("moe_layer_freq", default=1)
    return sum(
        layer % frequency == 0 and (layer + 1) % step == 0 and layer not in dense
        for layer in range(first, config.layers)
    )


def _mixture(config: ModelConfig, experts: int, calls: int) -> Iterator[Layer]:
    chosen, hidden = config.size("num_experts_per_tok", "moe_topk"), config.hidden
    if chosen > experts:
        raise InputError(f"each token takes {chosen} experts, and there are only {experts}")
    width = config.size("moe_intermediate_size", "intermediate_size")
    yield Layer("router", experts, hidden, calls, kind=Kind.UNQUANTISED, is_fp32=has_fp32_router(config))
    for name, n, k, split in (
        ("gate_up_proj", 2 * width, hidden, Split.N),
        ("down_proj", hidden, width, Split.K),
    ):
        yield Layer(
            f"experts.{name}", n, k, calls, split, Kind.EXPERTS, weights=experts, rows_per_token=chosen
        )
    gated_shared = config.size("shared_expert_intermediate_size", default=0)
    if shared := gated_shared or width * config.size("n_shared_experts", default=0):
        yield from _mlp(config, "shared_experts.", shared, calls)
    if gated_shared:
        yield Layer("shared_expert_gate", 1, hidden, calls, kind=Kind.UNQUANTISED)
