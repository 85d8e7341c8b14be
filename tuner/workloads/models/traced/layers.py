"""Makes layers of a trace: fuses what vllm-ascend fuses, and tells by its name how each is sharded."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from tuner.workloads.models.layer import Kind, Layer, Split
from tuner.workloads.models.traced.calls import WeightCall

TOWER_PREFIX = "vision."
_QUERY = "q|q_proj|q_lin|wq|query|query_proj"
_KEY = "k|k_proj|k_lin|wk|key|key_proj"
_VALUE = "v|v_proj|v_lin|wv|value|value_proj"
_QKV = "qkv|qkv_proj|wqkv|c_attn|query_key_value"
_FUSED = {
    "qkv_proj": f"{_QUERY}|{_KEY}|{_VALUE}",
    "gate_up_proj": "gate_proj|up_proj|w1|w3|v1|wi_0|wi_1",
    "fused_qkv_a_proj": "q_a_proj|kv_a_proj_with_mqa",
    "in_proj_qkvz": "in_proj_qkv|in_proj_z",
    "in_proj_ba": "in_proj_b|in_proj_a",
}
_SPLIT_N = (
    f"{_QKV}|{_FUSED['qkv_proj']}|{_FUSED['gate_up_proj']}|gate_up_proj|kv_b_proj|[qfg]_b_proj|[abfg]_proj"
    "|(linear_)?fc1|lin1|wi|c_fc|fc_in|dense_h_to_4h|intermediate(_dense)?|in_proj.*|dt_proj|input_linear"
    "|output_gate|q_gate_proj|linear_[xy]"
)
_SPLIT_K = (
    "o|o_proj|o_b_proj|out_proj|out_lin|wo|c_proj|proj|dense|output(_dense)?|down_proj|(linear_)?fc2|lin2|w2"
    "|fc_out|dense_4h_to_h|x_proj|output_linear|linear_out"
)
_WHOLE = re.compile(r"(indexer|compressor|router\w*|gate|relative_position_bias|rel_logits_proj)\.")
_KNOWN_WHOLE = re.compile(r"q_a_proj|kv_a_proj|kv_proj|router|gate|indexer|compressor|hc")
_ROUTER = re.compile(r"\.(gate|router|classifier|wg|router\.(proj|layer))$")
_UNKNOWN_SPLIT = "how --tp divides it is not known, so it was taken as whole on every rank"
# Gates of a few columns, and the weight that decode splits, stay in the model's type.
_UNQUANTISED = "shared_expert_gate|in_proj_(a|b|ba)|[ab]_proj|weights_proj|kv_b_proj"


def traced_layers(calls: list[WeightCall], tp: int) -> list[Layer]:
    """Give the whole model's layers, with equal ones merged."""
    groups: defaultdict[object, list[WeightCall]] = defaultdict(list)
    output_widths = {_parent(call): call.k for call in calls if re.fullmatch(_SPLIT_K, _leaf(call))}
    for place, call in enumerate(calls):
        fused = _fused_name(call)
        same_input = call.experts or call.input
        groups[(fused, _parent(call), same_input, call.k, call.rows) if fused else place].append(call)
    has_experts = any(call.experts for call in calls)
    layers = Counter(_layer(group, output_widths, has_experts, tp) for group in groups.values())
    return [replace(layer, calls=count) for layer, count in layers.items()]


def _layer(group: list[WeightCall], output_widths: dict[str, int], has_experts: bool, tp: int) -> Layer:
    call, leaf = group[0], _leaf(group[0])
    name = _short_name(call, _fused_name(call) if len(group) > 1 else None)
    is_router = has_experts and not call.experts and _is_in_block(call) and bool(_ROUTER.search(_path(call)))
    layer = Layer(
        "router" if is_router else name,
        sum(member.n for member in group),
        call.k,
        1,
        _split(call),
        bias=any(member.bias for member in group),
        is_fp32=call.is_fp32,
        weights=call.experts or call.batch,
        rows_per_token=call.rows,
        fixed_rows=call.rows if call.is_fixed else 0,
    )
    if tp > 1 and layer.split is Split.NONE and _is_in_block(call) and not _KNOWN_WHOLE.search(layer.name):
        layer = replace(layer, assumed=(_UNKNOWN_SPLIT,))
    if call.experts:
        return replace(layer, kind=Kind.EXPERTS)
    if call.batch > 1:
        return replace(layer, kind=Kind.HEADS, split=Split.BATCH, assumed=())
    is_outside = call.is_in_tower or not _is_in_block(call)
    if is_outside or is_router or call.is_fp32 or re.fullmatch(_UNQUANTISED, leaf):
        layer = replace(layer, kind=Kind.UNQUANTISED)
    return _with_heads(layer, group, output_widths.get(_parent(call), 0))


def _with_heads(layer: Layer, group: list[WeightCall], output_width: int) -> Layer:
    """Find the heads, which tensor parallelism keeps whole, from the sizes of the module around a layer."""
    leaf, sizes = _leaf(group[0]), group[0].sizes
    head, value_head = sizes.get("head_dim", 0), sizes.get("v_head_dim", 0)
    if leaf == "kv_b_proj" and (key := sizes.get("qk_nope_head_dim")) and value_head:
        return replace(layer, heads=layer.n // (key + value_head), latent_key_columns=key)
    if leaf == "in_proj" and (groups := sizes.get("n_groups")):
        return replace(layer, kv_heads=groups, kv_columns=2 * groups * sizes.get("ssm_state_size", 0))
    if not head or layer.split is Split.NONE or "qk_nope_head_dim" in sizes:
        return layer
    if re.fullmatch(_QKV, leaf) and 0 < output_width < layer.n:
        query, key, value = output_width, *[(layer.n - output_width) // 2] * 2
    else:
        query, key, value = (
            sum(call.n for call in group if re.fullmatch(names, _leaf(call)))
            for names in (_QUERY, _KEY, _VALUE)
        )
    # A gated query is twice as wide as its heads.
    heads = (output_width if query == 2 * output_width and not value_head else query) // head
    if query % head or key % head or not key:
        return layer
    return replace(layer, heads=heads, kv_heads=key // head, kv_columns=key + value)


def _split(call: WeightCall) -> Split:
    if call.is_head:
        return Split.VOCABULARY
    if not _is_in_block(call) or _WHOLE.search(call.name):
        return Split.NONE
    if re.fullmatch(_SPLIT_N, _leaf(call)) or call.name.endswith("intermediate.dense"):
        return Split.N
    return Split.K if re.fullmatch(_SPLIT_K, _leaf(call)) else Split.NONE


def _fused_name(call: WeightCall) -> str | None:
    if _WHOLE.search(call.name):
        return None
    return next((name for name, members in _FUSED.items() if re.fullmatch(members, _leaf(call))), None)


def _short_name(call: WeightCall, leaf: str | None) -> str:
    """Make `experts.down_proj` of `model.layers.3.mlp.experts.down_proj`, and keep the side of a seq2seq."""
    if call.is_head:
        return "lm_head"
    path = f"{_parent(call)}.{leaf}" if leaf else _path(call)
    outer, *inner = re.split(r"\.[0-9]+\.", path)
    name = re.sub(r"^(model|self_attn|attn|mlp|feed_forward|block_sparse_moe)\.", "", (inner or [outer])[-1])
    side = re.search(r"\b(en|de)coder\.", outer) if inner else None
    return (TOWER_PREFIX if call.is_in_tower else side[0] if side else "") + name


def _is_in_block(call: WeightCall) -> bool:
    return re.search(r"\.[0-9]+\.", call.name) is not None


def _path(call: WeightCall) -> str:
    """Drop the last part where it is only the `linear` inside a wrapper."""
    return call.name.removesuffix(".linear")


def _leaf(call: WeightCall) -> str:
    return _path(call).rpartition(".")[2].lower()


def _parent(call: WeightCall) -> str:
    return _path(call).rpartition(".")[0]
