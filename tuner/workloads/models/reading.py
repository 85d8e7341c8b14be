"""A model's configuration as a workload: one step of its layers at each token count, on one rank."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from search_spaces import FieldError, InputError
from search_spaces.dtypes import FLOATS, spellings
from search_spaces.problem import CHOICES, MAX_DIMENSION
from search_spaces.values import parse_choice, parse_int, shown
from tuner.workloads.builder import WorkloadBuilder
from tuner.workloads.models.config import MAX_LAYERS, ModelConfig, load_config
from tuner.workloads.models.layer import Kind, Layer, on_one_rank
from tuner.workloads.models.rules import usual_layers
from tuner.workloads.models.serving import Serving, parse_scheme
from tuner.workloads.models.traced import process
from tuner.workloads.models.traced.calls import TraceError
from tuner.workloads.models.traced.layers import TOWER_PREFIX, traced_layers
from tuner.workloads.models.usual import (
    FAMILIAR_TYPES,
    has_fp32_router,
    has_usual_head,
    why_unusual,
    with_defaults,
)
from tuner.workloads.workload import WorkloadOptions

MAX_TOKEN_COUNTS = 4096
_EXTRA = "pip install 'tilewright[models]'"


def read_model(path: Path, name: str, options: WorkloadOptions, builder: WorkloadBuilder) -> set[str]:
    """Add the model's problems, and give the names of the options that applied to it."""
    _check(options)
    given = options.fields
    scheme = parse_scheme(given.get("quant") or "none")
    format_b = (
        parse_choice("format_b", given["format_b"], CHOICES["format_b"]) if given.get("format_b") else ""
    )
    active_groups = parse_int("active_groups", given.get("active_groups") or 0)
    config = load_config(path, name)
    builder.note(*_split_counts(options.tokens))
    try:
        dtype = parse_choice("dtype", given.get("dtype") or config.dtype or "bf16", spellings(FLOATS))
        whole, caveats = _layers(config, options.tp, builder)
        caveats += _type_caveats(config, scheme, has_dtype=bool(given.get("dtype") or config.dtype))
        layers = _on_one_rank(whole, options)
        has_experts = any(layer.kind is Kind.EXPERTS for layer in layers)
        serving = Serving(dtype, scheme, format_b, active_groups, has_experts)
        for step, tokens in enumerate(dict.fromkeys(options.tokens)):
            # An image or a clip is encoded once, however many steps follow.
            for layer in (layer for layer in layers if step == 0 or not layer.fixed_rows):
                for part, problem, assumed in serving.problems(layer, tokens):
                    builder.add(problem, layer.calls, assumed=(*caveats, *assumed), layer=part)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    applies = {
        "ep": has_experts,
        "active_groups": has_experts,
        "tokens": not all(x.fixed_rows for x in layers),
    }
    return {"tp", "dtype", "quant", "format_b", *(option for option in applies if applies[option])}


def _layers(config: ModelConfig, tp: int, builder: WorkloadBuilder) -> tuple[list[Layer], tuple[str, ...]]:
    """Give the layers and their caveats: by rule where that is surely right, or else from transformers."""
    config.size("num_hidden_layers", "num_layers", default=0, most=MAX_LAYERS)
    unusual, is_familiar = why_unusual(config), config.model_type in FAMILIAR_TYPES
    is_plain = is_familiar and not config.has_other_towers and has_usual_head(config)
    failure = f"install the models extra ({_EXTRA}), which lets transformers say what its layers are"
    if is_familiar and unusual:
        failure = "transformers, of the models extra, would ignore them too: tune a profile of it instead"
    elif not is_plain and process.can_trace():
        try:
            trace = process.trace_in_child(json.dumps(config.root))
        except TraceError as error:
            failure = f"transformers, of the models extra, cannot read it ({error}): tune a profile of it"
        else:
            builder.note(*trace.notes)
            return _served_routers(traced_layers(trace.calls, tp), config), ()
    if unusual:
        raise InputError(
            f"model type {shown(config.model_type)} cannot be read by rule, as {unusual}; {failure}"
        )
    try:
        layers = list(usual_layers(with_defaults(config)))
    except FieldError as error:
        raise error if is_plain else FieldError(error.field, f"{error.reason}; {failure}") from None
    unfamiliar = (
        f"model type {shown(config.model_type)} is unfamiliar, and was read as the usual decoder layers"
    )
    checks = {
        unfamiliar: not is_familiar,
        f"only the language model was read; {failure}": config.has_other_towers,
        "the model gives no logits, so its head was left out": not has_usual_head(config),
    }
    return layers, tuple(note for note, applies in checks.items() if applies)


def _served_routers(layers: list[Layer], config: ModelConfig) -> list[Layer]:
    """Correct GLM's router, which transformers casts to fp32 and profiles show in the model's type."""
    if not config.model_type.startswith("glm"):
        return layers
    is_fp32 = has_fp32_router(config)
    return [replace(layer, is_fp32=is_fp32) if layer.name == "router" else layer for layer in layers]


def _on_one_rank(layers: list[Layer], options: WorkloadOptions) -> list[Layer]:
    tower = [layer for layer in layers if layer.name.startswith(TOWER_PREFIX)]
    shares = [on_one_rank(layer, options.tp, options.ep) for layer in layers if layer not in tower]
    try:
        return shares + [on_one_rank(layer, options.tp, options.ep) for layer in tower]
    except InputError as error:
        return shares + [
            replace(layer, assumed=(f"{error}, so the tower was kept whole",)) for layer in tower
        ]


def _check(options: WorkloadOptions) -> None:
    for name, ranks in (("tp", options.tp), ("ep", options.ep)):
        if ranks < 1:
            raise FieldError(name, f"must be at least 1, not {ranks}")
    if not 1 <= len(options.tokens) <= MAX_TOKEN_COUNTS:
        raise FieldError("tokens", f"give from 1 to {MAX_TOKEN_COUNTS:,} counts")
    for tokens in options.tokens:
        if not 1 <= tokens <= MAX_DIMENSION:
            raise FieldError("tokens", f"must be from 1 to {MAX_DIMENSION:,}, not {tokens}")


def _split_counts(tokens: tuple[int, ...]) -> list[str]:
    """Point out neighbours such as 8,192, which may have been meant as one count."""
    return [
        f"the tokens {first},{second} were read as two counts; write {first}{second} for one"
        for first, second in pairwise(tokens)
        if 100 <= second < 1000 and (first * 1000 + second).bit_count() == 1
    ]


def _type_caveats(config: ModelConfig, scheme: str, *, has_dtype: bool) -> tuple[str, ...]:
    checks = {
        "the configuration names no type, so bf16 was assumed (--dtype)": not has_dtype,
        "the checkpoint is quantised, and was read as if it were not (--quant)": (
            scheme == "none" and bool(config.get("quantization_config", "quantize"))
        ),
    }
    return tuple(note for note, applies in checks.items() if applies)
