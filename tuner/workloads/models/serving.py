"""The problems that vllm-ascend runs for a layer: their types, layouts and rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from search_spaces import Problem
from search_spaces.values import parse_choice
from tuner.workloads.models.layer import Kind, Layer, Split

MAX_DECODE_TOKENS = 256
QUANT_SCHEMES = ("none", "w8a8", "w8a8_dynamic", "w8a16", "w4a8")
_SPELLINGS = {scheme: scheme for scheme in QUANT_SCHEMES} | {
    "w8a8_static": "w8a8",
    "per_channel": "w8a8",
    "per_token": "w8a8_dynamic",
    "w4a8_dynamic": "w4a8",
}
_FIELDS: dict[str, dict[str, Any]] = {
    # The bias holds the activation's zero point.
    "w8a8": {"dtype": "int8", "weight_dtype": "int8", "quant": "per_channel", "bias": True},
    "w8a8_dynamic": {"dtype": "int8", "weight_dtype": "int8", "quant": "per_token"},
    "w8a16": {"weight_dtype": "int8", "quant": "per_channel"},
    "w4a8": {"dtype": "int8", "weight_dtype": "int4", "quant": "per_token"},
}
_PHASE = f"a step of up to {MAX_DECODE_TOKENS} tokens was taken as decode, and a larger one as prefill"
_ALL_LOGITS = "logits were taken for every token; a server's prefill needs only the last of each sequence"
_INT8_BESIDE_INT4 = "only the experts were given int4 weights, as in vllm-ascend; this layer is w8a8_dynamic"


def parse_scheme(value: object) -> str:
    return parse_choice("quant", value, _SPELLINGS)


@dataclass(frozen=True)
class Serving:
    dtype: str
    scheme: str
    format_b: str
    """Empty for vllm-ascend's own choice: NZ for quantised weights, and ND for others."""
    active_groups: int
    has_experts: bool

    def problems(self, layer: Layer, tokens: int) -> Iterator[tuple[str, Problem, tuple[str, ...]]]:
        """Give the name, the problem and the assumptions of each matmul of the layer in one step."""
        for part in _in_phase(layer, tokens):
            problem, assumed = self._problem(part, tokens), part.assumed
            if problem.groups > 1:
                problem, load = self._with_load(problem, tokens)
                assumed += (load,)
            if part.split is Split.VOCABULARY and tokens > MAX_DECODE_TOKENS:
                assumed += (_ALL_LOGITS,)
            if self.scheme == "w4a8" and problem.weight_dtype == "int8":
                assumed += (_INT8_BESIDE_INT4,)
            yield part.name, problem, assumed

    def _problem(self, layer: Layer, tokens: int) -> Problem:
        rows = layer.fixed_rows or math.ceil(tokens * layer.rows_per_token)
        dtype, format_b = ("fp32", "nd") if layer.is_fp32 else (self.dtype, self.format_b or "nd")
        p = Problem(rows, layer.n, layer.k, dtype=dtype, format_b=format_b, bias=layer.bias)
        if layer.kind is Kind.HEADS:
            return replace(p, batch=layer.weights)
        if self.scheme == "none" or layer.kind is Kind.UNQUANTISED:
            # A linear weight stays N×K. The experts' weights are transposed once, when they are loaded.
            return replace(p, groups=layer.weights, trans_b=layer.kind is not Kind.EXPERTS)
        # So is every quantised weight, which then becomes NZ.
        return replace(
            p, groups=layer.weights, format_b=self.format_b or "nz", **_FIELDS[self._scheme(layer)]
        )

    def _scheme(self, layer: Layer) -> str:
        """Give the layer's own scheme. Experts have no static one, and beside them nothing is int4."""
        if layer.kind is Kind.EXPERTS:
            return "w8a8_dynamic" if self.scheme == "w8a8" else self.scheme
        return "w8a8_dynamic" if self.scheme == "w4a8" and self.has_experts else self.scheme

    def _with_load(self, p: Problem, tokens: int) -> tuple[Problem, str]:
        """Load as many experts as even routing is expected to reach, unless the user knows better."""
        senders = max(tokens, math.ceil(p.m / p.groups))
        reached = max(round(p.groups * (1 - (1 - p.m / senders / p.groups) ** senders)), 1)
        p = replace(p, active_groups=min(self.active_groups, p.groups) or reached)
        return (
            p,
            f"its rows were spread evenly over {p.loaded_groups} of {p.groups} experts (--active-groups)",
        )


def _in_phase(layer: Layer, tokens: int) -> list[Layer]:
    """Split MLA's `kv_b_proj` for decode, which attends in the latent space.

    Its key half then moves to the query, and its value half to the output.
    """
    key = layer.latent_key_columns
    if not key:
        return [layer]
    layer = replace(layer, assumed=(*layer.assumed, _PHASE))
    if tokens > MAX_DECODE_TOKENS:
        return [layer]
    batch = replace(layer, kind=Kind.HEADS, weights=layer.heads)
    return [
        replace(batch, name="W_UK", n=layer.k, k=key),
        replace(batch, name="W_UV", n=layer.n // layer.heads - key),
    ]
