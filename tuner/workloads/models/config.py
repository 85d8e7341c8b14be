"""A Hugging Face `config.json`: its values, checked as they are asked for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search_spaces import FieldError, InputError
from search_spaces.problem import MAX_DIMENSION
from search_spaces.values import parse_flag, parse_int, shown
from tuner.formats.sheets import text_lines

MAX_CONFIG_BYTES = 16 << 20
MAX_LAYERS = 10_000
_TEXT_SECTIONS = ("text_config", "llm_config", "language_config", "thinker_config")


@dataclass(frozen=True)
class ModelConfig:
    """Gives the language model's values. The methods take all the names that models have for one."""

    root: Mapping[str, Any]
    """The file as it is."""
    section: Mapping[str, Any]
    """The language model's own section, in the file of a multimodal model."""
    values: Mapping[str, Any]
    """The section's values, over the root's."""

    def get(self, *names: str) -> Any:
        return next((self.values[name] for name in names if self.values.get(name) is not None), None)

    def size(self, *names: str, default: int | None = None, most: int = MAX_DIMENSION) -> int:
        """Give a positive size. With a default, zero counts as absent, as for a model without experts."""
        value = self.get(*names)
        if value is None and default is None:
            raise FieldError(names[0], "is missing")
        size = 0 if value is None else parse_int(names[0], value)
        if size == 0 and default is not None:
            return default
        if not 1 <= size <= most:
            raise FieldError(names[0], f"must be from 1 to {most:,}, not {size}")
        return size

    def flag(self, *names: str, default: bool = False) -> bool:
        value = self.get(*names)
        return default if value is None else parse_flag(names[0], value)

    def layer_numbers(self, name: str) -> set[int]:
        value = self.get(name) or []
        if not isinstance(value, list) or len(value) > MAX_LAYERS:
            raise FieldError(name, f"{shown(value)} is not a list of layers")
        return {parse_int(name, layer) for layer in value}

    @property
    def dtype(self) -> Any:
        """Take the root's type first, as vLLM does."""
        return self.root.get("torch_dtype") or self.root.get("dtype") or self.get("torch_dtype", "dtype")

    @property
    def has_other_towers(self) -> bool:
        return bool(self.section or self.get("vision_config", "audio_config"))

    @property
    def model_type(self) -> str:
        return str(self.get("model_type") or "").strip().lower()

    @property
    def hidden(self) -> int:
        return self.size("hidden_size")

    @property
    def layers(self) -> int:
        return self.size("num_hidden_layers", "num_layers", most=MAX_LAYERS)


def is_json(path: Path, name: str) -> bool:
    first = next((line.lstrip() for line in text_lines(path, name) if line.strip()), "")
    return first.startswith("{") or name.lower().endswith(".json")


def load_config(path: Path, name: str) -> ModelConfig:
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_CONFIG_BYTES >> 20} MiB for a config.json")
    text = "".join(text_lines(path, name))
    try:
        values = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {error.lineno}, column {error.colno}: not JSON ({error.msg})"
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"{name}: its nesting is too deep, or a number too long") from None
    if not isinstance(values, dict):
        raise InputError(f"{name} is JSON, but not a model's configuration")
    section: dict[str, Any] = {}
    merged = inner = values
    while inner := text_section(inner):
        section = inner
        # An outer head_dim is another tower's.
        merged = {key: value for key, value in merged.items() if key != "head_dim"}
        merged = merged | {
            key: value for key, value in section.items() if value is not None or key not in merged
        }
    return ModelConfig(values, section, merged)


def text_section(values: Mapping[str, Any]) -> dict[str, Any]:
    """Give the section that holds a multimodal model's language model, or an empty one."""
    return next((values[key] for key in _TEXT_SECTIONS if isinstance(values.get(key), dict)), {})
