"""The inputs of one step: some tokens, one clip of audio, or one image."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch

from tuner.workloads.models.traced.calls import TraceError

DEFAULT_IMAGE_SIDE = 448
"""For a tower that takes images of any size."""
_SPEECH_FRAMES_PER_POSITION = 2


def step_inputs(model: Any, tokens: int) -> dict[str, Any]:
    """Give the arguments of the model's `forward`. Of a multimodal model, they run the language model."""
    config, takes = model.config, _parameters(model.forward)
    ids = torch.ones((1, tokens), dtype=torch.long)
    if config.is_encoder_decoder and isinstance(end := getattr(config, "eos_token_id", None), int):
        # BART's and T5's classifiers take the row of the one token that ends the text.
        ids[0, :-1], ids[0, -1] = end + 1, end
    inputs: dict[str, Any] = {"use_cache": False} if hasattr(config.get_text_config(), "use_cache") else {}
    if "decoder_input_ids" in takes and config.is_encoder_decoder:
        inputs["decoder_input_ids"] = ids
    if "input_ids" in takes:
        is_dual_encoder = "pixel_values" in takes and hasattr(model, "get_text_features")
        return inputs | {"input_ids": ids} | ({} if not is_dual_encoder else _image(config.vision_config))
    if "pixel_values" in takes:
        return inputs | _image(getattr(config, "encoder", config))
    if "input_features" in takes and hasattr(config, "num_mel_bins"):
        frames = config.max_source_positions * _SPEECH_FRAMES_PER_POSITION
        return inputs | {"input_features": _floats(1, config.num_mel_bins, frames)}
    if "input_features" in takes and hasattr(config, "feature_projection_input_dim"):
        return inputs | {"input_features": _floats(1, tokens, config.feature_projection_input_dim)}
    if "input_values" in takes and hasattr(config, "conv_stride"):
        samples = tokens
        for kernel, stride in reversed(list(zip(config.conv_kernel, config.conv_stride, strict=True))):
            samples = (samples - 1) * stride + kernel
        return inputs | {"input_values": _floats(1, samples)}
    if "input_values" in takes and hasattr(config, "num_mel_bins"):
        return inputs | {"input_values": _floats(1, config.max_length, config.num_mel_bins)}
    raise TraceError(
        f"its input, {model.main_input_name}, is neither text, an image nor speech of a known form"
    )


def image_steps(model: Any) -> Iterator[Callable[[], object]]:
    """Give ways to run the vision tower and its projector on one image. Towers differ in what they take."""
    owner = next((each for each in (model, model.base_model) if hasattr(each, "get_image_features")), None)
    if owner is None:
        return
    vision, takes = model.config.vision_config, _parameters(owner.get_image_features)
    height, width = image_size(vision)
    patch, channels = _pair(getattr(vision, "patch_size", 14))[0], _channels(vision)
    rows, columns = height // patch, width // patch
    known = {
        "image_grid_thw": torch.tensor([[1, rows, columns]]),
        "image_sizes": torch.tensor([[height, width]]),
        "spatial_shapes": torch.tensor([[rows, columns]]),
        "pixel_attention_mask": torch.ones((1, rows * columns), dtype=torch.long),
        "image_position_ids": torch.cartesian_prod(torch.arange(rows), torch.arange(columns))[None],
        "vision_feature_select_strategy": getattr(model.config, "vision_feature_select_strategy", "default"),
    }
    if "spatial_shapes" not in takes:
        del known["pixel_attention_mask"]
    extras = {name: value for name, value in known.items() if name in takes}
    flat_patch = channels * getattr(vision, "temporal_patch_size", 1) * patch * patch
    whole = [(1, channels, height, width), (1, 1, channels, height, width)]
    patches = [(rows * columns, flat_patch), (1, rows * columns, flat_patch)]
    patches += [(rows * columns, channels, patch, patch), (1, rows * columns, channels, patch, patch)]
    for shape in patches if "image_grid_thw" in takes else whole + patches:
        yield lambda shape=shape: owner.get_image_features(_floats(*shape), **extras)  # type: ignore[misc]


def image_size(config: Any) -> tuple[int, int]:
    if size := getattr(config, "image_size", None):
        return _pair(size)
    patch = _pair(getattr(config, "patch_size", 1))[0]
    step = patch * getattr(config, "spatial_merge_size", getattr(config, "pooling_kernel_size", 1))
    return _pair(DEFAULT_IMAGE_SIDE + -DEFAULT_IMAGE_SIDE % step)


def _image(config: Any) -> dict[str, Any]:
    return {"pixel_values": _floats(1, _channels(config), *image_size(config))}


def _channels(config: Any) -> int:
    return int(getattr(config, "num_channels", getattr(config, "in_channels", 3)))


def _pair(size: Any) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[-2], size[-1])


def _floats(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device="meta")


def _parameters(function: Callable[..., object]) -> set[str]:
    return set(inspect.signature(function).parameters)
