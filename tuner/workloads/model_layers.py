"""The matmuls of one step of a language model on one rank, fused and sharded as vllm-ascend does."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from search_spaces import InputError
from tuner.workloads.model_config import ModelConfig

MAX_DECODE_TOKENS = 256
_VOCABULARY_PADDING = 64


class Kind(Enum):
    LINEAR = auto()
    UNQUANTISED = auto()
    """A linear layer that quantised checkpoints leave in the model's type."""
    ROUTER = auto()
    EXPERTS = auto()
    HEADS = auto()
    """A batch with a weight for each attention head."""


@dataclass(frozen=True)
class Layer:
    name: str
    n: int
    k: int
    calls: int
    kind: Kind = Kind.LINEAR
    bias: bool = False
    weights: int = 1
    """How many experts or heads."""
    rows_per_token: int = 1
    assumed: tuple[str, ...] = ()


def step_layers(config: ModelConfig, tokens: int) -> Iterator[Layer]:
    experts = config.size("n_routed_experts", "num_local_experts", "num_experts", default=0)
    sparse = _sparse_layers(config) if experts else 0
    yield from _latent_attention(config, tokens) if config.get("kv_lora_rank") else _attention(config)
    if sparse < config.layers:
        width = config.size("intermediate_size", "ffn_hidden_size")
        yield from _mlp(config, "", width, config.layers - sparse)
    if sparse:
        yield from _mixture(config, experts, sparse)
    yield _lm_head(config, tokens)


def _attention(config: ModelConfig) -> Iterator[Layer]:
    all_heads = config.size("num_attention_heads")
    heads = config.shard(all_heads, "attention heads")
    all_kv_heads = config.size("num_key_value_heads", "multi_query_group_num", default=all_heads)
    # With more ranks than KV heads, several ranks hold a copy of each.
    kv_heads = 1 if config.tp % all_kv_heads == 0 else config.shard(all_kv_heads, "key-value heads")
    head = config.size("head_dim", default=config.hidden // all_heads)
    always_biased = config.model_type.startswith("qwen2")
    bias = config.flag("attention_bias", "qkv_bias", "add_qkv_bias", "use_bias", default=always_biased)
    out_bias = bias and not config.model_type.startswith(("qwen", "glm", "chatglm"))
    yield Layer("qkv_proj", (heads + 2 * kv_heads) * head, config.hidden, config.layers, bias=bias)
    yield Layer("o_proj", config.hidden, heads * head, config.layers, bias=out_bias)


def _latent_attention(config: ModelConfig, tokens: int) -> Iterator[Layer]:
    """MLA. The projections into the latent space are whole on every rank."""
    heads, calls = config.shard(config.size("num_attention_heads"), "attention heads"), config.layers
    q_rank, kv_rank = config.size("q_lora_rank", default=0), config.size("kv_lora_rank")
    nope, rope, value = (config.size(f"{part}_head_dim") for part in ("qk_nope", "qk_rope", "v"))
    down, up = ("fused_qkv_a_proj", "q_b_proj") if q_rank else ("kv_a_proj_with_mqa", "q_proj")
    yield Layer(down, q_rank + kv_rank + rope, config.hidden, calls)
    yield Layer(up, heads * (nope + rope), q_rank or config.hidden, calls)
    phase = (f"a step of up to {MAX_DECODE_TOKENS} tokens was taken as decode, and a larger one as prefill",)
    if tokens <= MAX_DECODE_TOKENS:
        # Decode attends in the latent space: the halves of kv_b_proj move to the query and the output.
        yield Layer("W_UK", kv_rank, nope, calls, Kind.HEADS, weights=heads, assumed=phase)
        yield Layer("W_UV", value, kv_rank, calls, Kind.HEADS, weights=heads, assumed=phase)
    else:
        yield Layer("kv_b_proj", heads * (nope + value), kv_rank, calls, Kind.UNQUANTISED, assumed=phase)
    yield Layer("o_proj", config.hidden, heads * value, calls)


def _mlp(config: ModelConfig, prefix: str, width: int, calls: int) -> Iterator[Layer]:
    width, bias = config.shard(width, "columns of the MLP"), config.flag("mlp_bias", "use_bias")
    # No value says whether the MLP has a gate. Apart from Gemma, those with GELU or ReLU have none.
    gated = config.model_type.startswith("gemma") or "elu" not in str(config.get("hidden_act")).lower()
    name, n = ("gate_up_proj", 2 * width) if gated else ("up_proj", width)
    yield Layer(prefix + name, n, config.hidden, calls, bias=bias)
    yield Layer(prefix + "down_proj", config.hidden, width, calls, bias=bias)


def _sparse_layers(config: ModelConfig) -> int:
    """DeepSeek starts with some dense layers, and Qwen lists its dense ones."""
    first, dense = config.size("first_k_dense_replace", default=0), config.layer_numbers("mlp_only_layers")
    frequency, step = config.size("moe_layer_freq", default=1), config.size("decoder_sparse_step", default=1)
    return sum(
        layer % frequency == 0 and (layer + 1) % step == 0 and layer not in dense
        for layer in range(first, config.layers)
    )


def _mixture(config: ModelConfig, experts: int, calls: int) -> Iterator[Layer]:
    """Without expert parallelism, every rank holds a slice of every expert."""
    chosen = config.size("num_experts_per_tok", "moe_topk")
    if chosen > experts:
        raise InputError(f"each token takes {chosen} experts, and there are only {experts}")
    whole = config.size("moe_intermediate_size", "intermediate_size")
    width = config.shard(whole, "columns of an expert")
    yield Layer("router", experts, config.hidden, calls, Kind.ROUTER)
    for name, n, k in (("gate_up_proj", 2 * width, config.hidden), ("down_proj", config.hidden, width)):
        yield Layer(f"experts.{name}", n, k, calls, Kind.EXPERTS, weights=experts, rows_per_token=chosen)
    gated_shared = config.size("shared_expert_intermediate_size", default=0)
    if shared := gated_shared or whole * config.size("n_shared_experts", default=0):
        yield from _mlp(config, "shared_experts.", shared, calls)
    if gated_shared:
        yield Layer("shared_expert_gate", 1, config.hidden, calls, Kind.UNQUANTISED)


def _lm_head(config: ModelConfig, tokens: int) -> Layer:
    vocabulary = config.size("vocab_size", "padded_vocab_size")
    n = config.shard(vocabulary + -vocabulary % _VOCABULARY_PADDING, "words of the padded vocabulary")
    note = "logits were taken for every token; a server's prefill needs only the last of each sequence"
    assumed = (note,) if tokens > MAX_DECODE_TOKENS else ()
    return Layer("lm_head", n, config.hidden, 1, Kind.UNQUANTISED, assumed=assumed)
