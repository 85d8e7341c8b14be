"""Builds a model from its configuration with transformers' own classes, and traces one step of it."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from tuner.workloads.models.config import text_section
from tuner.workloads.models.traced.calls import Trace, TraceError, WeightCall
from tuner.workloads.models.traced.inputs import image_size, image_steps, step_inputs
from tuner.workloads.models.traced.recorder import Recorder
from tuner.workloads.models.traced.walking import walked_calls

TRACED_TOKENS = 23
"""A prime, so that a count of patches or frames does not look like rows for each token."""
_MORE_TOKENS = 523
_TEXT_INPUTS = {"input_ids", "decoder_input_ids", "use_cache"}
# These would choose code, kernels or files from elsewhere, or do not change a layer's shape.
_DROPPED_KEYS = re.compile(
    "auto_map|custom_pipelines|trust_remote_code|quantization_config|_?name_or_path|(torch_)?dtype"
    "|_?(attn|experts)_implementation.*|use_pretrained_backbone|output_(attentions|router_logits)|return_dict"
)
_NAMED_UNUSED = 4


def trace(values: Mapping[str, Any]) -> Trace:
    """Trace the whole model, or else its language model alone. Raise `TraceError` if neither can be read."""
    try:
        return _trace(values)
    except Exception as error:  # A model's code may raise anything at values that it did not expect.
        reason = _reason(error)
        with suppress(TraceError):
            if "model_type" in (section := text_section(values)):
                found = trace(section)
                part = "the part that gives text" if section.get("vision_config") else "the language model"
                found.notes.append(f"only {part} was read, as the whole model failed ({reason})")
                return found
        raise TraceError(reason) from error


def build_model(values: Mapping[str, Any], device: str = "meta") -> Any:
    """Build the class that `architectures` names, or else the usual one for the model type."""
    model_type = values.get("model_type")
    if not isinstance(model_type, str) or model_type not in transformers.CONFIG_MAPPING:
        raise TraceError("unknown model type")
    config = transformers.CONFIG_MAPPING[model_type].from_dict(_cleaned(values))
    with torch.device(device):
        model = _model_class(config)._from_config(
            config, dtype=torch.bfloat16, attn_implementation="eager", experts_implementation="eager"
        )
    for module in model.modules():
        for name, buffer in module._buffers.items():
            if buffer is not None and buffer.is_meta and not buffer.is_floating_point():
                module._buffers[name] = torch.zeros(buffer.shape, dtype=buffer.dtype)
    return model.eval()


def _trace(values: Mapping[str, Any]) -> Trace:
    model, notes = build_model(values), list[str]()
    inputs = step_inputs(model, TRACED_TOKENS)
    calls = _step_calls(model, inputs, notes)
    if "pixel_values" in inputs and "input_ids" in inputs:
        # A dual encoder such as CLIP has run its tower in that step.
        for call in calls:
            call.is_in_tower = call.name.startswith(("vision_model", "visual_projection"))
    if not values.get("vision_config"):
        calls = [call for call in calls if not call.is_in_tower]
    elif "pixel_values" not in inputs:
        calls += _tower_calls(model, notes)
    if any(call.is_in_tower for call in calls):
        height, width = image_size(model.config.vision_config)
        notes.append(f"the vision tower was counted once, for one image of {height}×{width}")
    elif "pixel_values" in inputs:
        height, width = inputs["pixel_values"].shape[-2:]
        notes.append(f"its rows are those of one image of {height}×{width}")
    if not calls:
        raise TraceError("a step of it multiplies by no weight; convolutions are no matmuls to tile")
    notes += _unused_notes(model, calls)
    named = values.get("architectures") or [type(model).__name__]
    if type(model).__name__ not in named or "auto_map" in values:
        notes.append(f"it was read as transformers' {type(model).__name__}; a model's own code is never run")
    return Trace(calls, notes)


def _step_calls(model: Any, inputs: dict[str, Any], notes: list[str]) -> list[WeightCall]:
    try:
        step = _record(model, lambda: model(**inputs))
    except Exception as error:
        # The cause is often a value that has no bearing on the layers, such as the rotary sections.
        with suppress(TraceError, AttributeError):
            calls = walked_calls(model)
            notes.append(f"a step did not run ({_reason(error)}), so each layer was taken as called once")
            return calls
        raise
    if step.has_convolutions:
        notes.append("its convolutions were left out: they are no matmuls to tile")
    return _per_token(model, step.calls, takes_only_text=inputs.keys() <= _TEXT_INPUTS)


def _record(model: Any, run: Callable[[], object]) -> Recorder:
    with torch.no_grad(), Recorder(model) as recorder:
        run()
    return recorder


def _per_token(model: Any, calls: list[WeightCall], *, takes_only_text: bool) -> list[WeightCall]:
    """Tell the rows that grow with the tokens from those that do not, by a longer step where need be."""
    # An image can have any count of patches, a multiple of the tokens too.
    fixed = set() if takes_only_text else _rows_at(model, TRACED_TOKENS + 1)
    # A layer with a row for each pair of tokens is a part of attention.
    calls = [call for call in calls if (call.name, call.rows) in fixed or call.rows % TRACED_TOKENS**2]
    irregular = {(call.name, call.rows) for call in calls if call.rows % TRACED_TOKENS and call.rows > 1}
    if irregular and takes_only_text:
        tokens = min(_MORE_TOKENS, getattr(model.config, "max_position_embeddings", _MORE_TOKENS) - 3)
        if changed := irregular - _rows_at(model, tokens):
            raise TraceError(
                f"the rows of {min(changed)[0]} are neither fixed nor in proportion to the tokens"
            )
    for call in calls:
        call.is_fixed = (call.name, call.rows) in fixed or call.rows % TRACED_TOKENS != 0
        if not call.is_fixed:
            call.rows //= TRACED_TOKENS
    return calls


def _rows_at(model: Any, tokens: int) -> set[tuple[str, int]]:
    step = _record(model, lambda: model(**step_inputs(model, tokens)))
    return {(call.name, call.rows) for call in step.calls}


def _tower_calls(model: Any, notes: list[str]) -> list[WeightCall]:
    """Take the first form of image that gets through all of the tower's blocks."""
    reasons = []
    for run in image_steps(model):
        recorder, has_failed = Recorder(model), False
        try:
            with torch.no_grad(), recorder:
                run()
        except Exception as error:  # The tower takes another form, or its projector another size.
            has_failed = True
            reasons.append(_reason(error))
        if not has_failed or _reached_every_block(model, recorder.calls):
            for call in recorder.calls:
                call.is_fixed = call.is_in_tower = True
            return recorder.calls
    reason = reasons[0] if reasons else "it has no entry point for an image"
    notes.append(f"only the language model was read, as the vision tower did not run ({reason})")
    return []


def _reached_every_block(model: Any, calls: list[WeightCall]) -> bool:
    names = {call.name for call in calls}
    stack = next((call.name.partition(".0.")[0] + "." for call in calls if ".0." in call.name), None)
    return stack is not None and all(
        name in names for name in _linear_layers(model) if name.startswith(stack)
    )


def _linear_layers(model: Any) -> list[str]:
    return [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]


def _unused_notes(model: Any, calls: list[WeightCall]) -> list[str]:
    """Name the linear layers that the step did not reach. Experts that it did not reach are an error."""
    used = {_pattern(call.name) for call in calls}
    if not any(call.experts for call in calls):
        stacks = (name for name, p in model.named_parameters() if p.dim() == 3 and "experts" in name)
        if name := next(stacks, None):
            raise TraceError(f"the step did not reach its experts, {name}")
    unused = [name for name in _linear_layers(model) if _pattern(name) not in used]
    # Each is named by the largest part of the model that was not reached at all.
    reached = {".".join(name.split(".")[:end]) for name in used for end in range(name.count(".") + 2)}
    parts = list(dict.fromkeys(_first_unreached(_pattern(name), reached) for name in unused))
    named = ", ".join(parts[:_NAMED_UNUSED]) + (" and more" if parts[_NAMED_UNUSED:] else "")
    return [f"left out what the step does not call: {named}"] if parts else []


def _pattern(name: str) -> str:
    return re.sub(r"\.(expert_)?[0-9]+(?=\.|$)", "", name)


def _first_unreached(name: str, reached: set[str]) -> str:
    parts = name.split(".")
    prefixes = (".".join(parts[:end]) for end in range(1, len(parts) + 1))
    return next((prefix for prefix in prefixes if prefix not in reached), name)


def _model_class(config: Any) -> Any:
    for name in config.architectures or ():
        named = getattr(transformers, name, None) if re.fullmatch("[A-Z][A-Za-z0-9_]*", name) else None
        if isinstance(named, type) and getattr(named, "config_class", None) is type(config):
            return named
    usual = ["IMAGE_TEXT_TO_TEXT", "SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "CAUSAL_LM"]
    # BERT and its kin can be made decoders, and are none unless they say so.
    if type(config) in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False):
        usual.remove("CAUSAL_LM")
    mappings = [getattr(modeling_auto, f"MODEL_FOR_{kind}_MAPPING") for kind in usual]
    for mapping in (*mappings, modeling_auto.MODEL_MAPPING):
        if type(config) in mapping:
            found = mapping[type(config)]
            return found[0] if isinstance(found, tuple) else found
    raise TraceError("it has no model class for this type")


def _cleaned(value: Any) -> Any:
    """Drop the keys that are not to be obeyed, and decode infinities as transformers writes them."""
    if isinstance(value, list):
        return [_cleaned(item) for item in value]
    if isinstance(value, Mapping):
        if value.keys() == {"__float__"}:
            return float(value["__float__"])
        return {key: _cleaned(item) for key, item in value.items() if not _DROPPED_KEYS.fullmatch(str(key))}
    return value


def _reason(error: Exception) -> str:
    text = " ".join("".join(c if c.isprintable() else " " for c in str(error)[:1000]).split())[:240]
    return text if isinstance(error, TraceError) else f"{type(error).__name__}: {text}"
