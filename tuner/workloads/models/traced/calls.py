"""What a traced step reports: plain values, which pass from the child process as JSON."""

from dataclasses import dataclass, field


class TraceError(Exception):
    """transformers cannot build or run the model. The message is the reason."""


@dataclass
class WeightCall:
    """One multiplication by a weight of N×K."""

    name: str
    """The weight's path in the model, such as `model.layers.0.mlp.up_proj`."""
    n: int
    k: int
    rows: int
    """For each token, or in all if it `is_fixed`."""
    is_fixed: bool = False
    """Whether its rows are an image's patches or an encoder's frames, whatever the count of tokens."""
    bias: bool = False
    experts: int = 0
    batch: int = 1
    is_fp32: bool = False
    is_head: bool = False
    is_in_tower: bool = False
    input: int = 0
    """Calls with the same number multiply the same tensor."""
    sizes: dict[str, int] = field(default_factory=dict)
    """Those of the module around it, such as `head_dim`."""


@dataclass
class Trace:
    calls: list[WeightCall]
    notes: list[str]
