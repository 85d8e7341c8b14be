"""A Hugging Face `config.json`: its values, checked, and how one rank of `--tp` shares them."""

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
_TEXT_SECTIONS = ("text_config", "llm_config", "language_config")


@dataclass(frozen=True)
class ModelConfig:
    """Where models spell one value differently, the methods take all of its names."""

    values: Mapping[str, Any]
    tp: int
    has_other_towers: bool

    def get(self, *names: str) -> Any:
        return next((self.values[name] for name in names if self.values.get(name) is not None), None)

    def size(self, *names: str, default: int | None = None, most: int = MAX_DIMENSION) -> int:
        """With a default, zero counts as absent, as it does for a model without experts."""
        value = self.get(*names)
        if value is None and default is None:
            raise FieldError(
                names[0], "is missing; is this the config.json of a decoder-only language model?"
            )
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

    def shard(self, size: int, what: str) -> int:
        if size % self.tp:
            raise InputError(f"--tp {self.tp} does not divide the {size} {what}")
        return size // self.tp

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


def load_config(path: Path, name: str, tp: int) -> ModelConfig:
    """Of a multimodal model, the language model's section."""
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
    section: dict[str, Any] = next(
        (values[key] for key in _TEXT_SECTIONS if isinstance(values.get(key), dict)), {}
    )
    given = {key: value for key, value in section.items() if value is not None}
    return ModelConfig(values | given, tp, has_other_towers=bool(section) or "vision_config" in values)
