"""A model's configuration as a workload: each layer in the types and layouts that vllm-ascend gives it."""

from dataclasses import replace
from pathlib import Path

from search_spaces import FieldError, InputError, Problem
from search_spaces.dtypes import FLOATS, spellings
from search_spaces.problem import MAX_DIMENSION
from search_spaces.values import parse_choice, parse_int, shown
from tuner.workloads.builder import WorkloadBuilder
from tuner.workloads.model_config import ModelConfig, load_config
from tuner.workloads.model_layers import Kind, Layer, step_layers
from tuner.workloads.workload import WorkloadOptions

MAX_TOKEN_COUNTS = 4096
QUANT_SCHEMES = ("none", "w8a8", "w8a8_dynamic")
_SCHEMES = {
    "none": "none",
    **dict.fromkeys(("w8a8", "w8a8_static", "per_channel"), "w8a8"),
    **dict.fromkeys(("w8a8_dynamic", "per_token"), "w8a8_dynamic"),
}
_KNOWN_TYPES = {
    *("llama", "mistral", "mixtral", "phi3", "gemma", "gemma2", "gemma3_text", "glm4", "glm4_moe"),
    *("qwen2", "qwen3", "qwen2_moe", "qwen3_moe", "deepseek_v2", "deepseek_v3"),
}


def read_model(path: Path, name: str, options: WorkloadOptions, builder: WorkloadBuilder) -> set[str]:
    """One step at each of the token counts."""
    _check(options)
    scheme = parse_choice("quant", options.fields.get("quant") or "none", _SCHEMES)
    active_groups = parse_int("active_groups", options.fields.get("active_groups") or 0)
    config = load_config(path, name, options.tp)
    dtype = options.fields.get("dtype") or config.get("torch_dtype", "dtype")
    caveats = _caveats(config, scheme, has_dtype=bool(dtype))
    try:
        dtype = parse_choice("dtype", dtype or "bf16", spellings(FLOATS))
        for tokens in dict.fromkeys(options.tokens):
            for layer in step_layers(config, tokens):
                problem, assumed = _problem(layer, tokens, dtype, scheme), (*caveats, *layer.assumed)
                if problem.groups > 1:
                    problem, load = _with_load(problem, tokens, active_groups)
                    assumed += (load,)
                builder.add(problem, layer.calls, assumed=assumed, layer=layer.name)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return {"tp", "tokens", "dtype", "quant", "active_groups"}


def _check(options: WorkloadOptions) -> None:
    if options.tp < 1:
        raise FieldError("tp", f"must be at least 1, not {options.tp}")
    if not 1 <= len(options.tokens) <= MAX_TOKEN_COUNTS:
        raise FieldError("tokens", f"give from 1 to {MAX_TOKEN_COUNTS:,} counts")
    for tokens in options.tokens:
        if not 1 <= tokens <= MAX_DIMENSION:
            raise FieldError("tokens", f"must be from 1 to {MAX_DIMENSION:,}, not {tokens}")


def _caveats(config: ModelConfig, scheme: str, *, has_dtype: bool) -> tuple[str, ...]:
    unknown = f"model type {shown(config.model_type)} is unfamiliar, and was read as the usual decoder layers"
    checks = {
        unknown: config.model_type not in _KNOWN_TYPES,
        "only the language model was read": config.has_other_towers,
        "the configuration names no type, so bf16 was assumed (--dtype)": not has_dtype,
        "the checkpoint is quantised, and was read as if it were not (--quant)": (
            scheme == "none" and bool(config.get("quantization_config", "quantize"))
        ),
    }
    return tuple(note for note, applies in checks.items() if applies)


def _problem(layer: Layer, tokens: int, dtype: str, scheme: str) -> Problem:
    p = Problem(tokens * layer.rows_per_token, layer.n, layer.k, dtype=dtype, bias=layer.bias)
    if layer.kind is Kind.ROUTER:
        return replace(p, dtype="fp32", weight_dtype="fp32", out_dtype="fp32", trans_b=True)
    if layer.kind is Kind.HEADS:
        return replace(p, batch=layer.weights)
    if scheme == "none" or layer.kind is Kind.UNQUANTISED:
        # A linear weight stays N×K. The experts' weights are transposed once, when they are loaded.
        return replace(p, groups=layer.weights, trans_b=layer.kind is not Kind.EXPERTS)
    # So is every quantised weight, which then becomes NZ.
    p = replace(p, dtype="int8", weight_dtype="int8", groups=layer.weights, format_b="nz")
    if scheme == "w8a8" and layer.kind is Kind.LINEAR:
        # The bias holds the activation's zero point. Experts have no static scheme.
        return replace(p, quant="per_channel", bias=True)
    return replace(p, quant="per_token")


def _with_load(p: Problem, tokens: int, active_groups: int) -> tuple[Problem, str]:
    """Unless the user knows better, as many experts as even routing is expected to reach."""
    missed = (1 - p.m / tokens / p.groups) ** tokens
    p = replace(p, active_groups=min(active_groups, p.groups) or round(p.groups * (1 - missed)))
    return p, f"its rows were spread evenly over {p.loaded_groups} of {p.groups} experts (--active-groups)"
