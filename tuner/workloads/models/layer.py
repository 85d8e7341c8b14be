"""A model's layer, and the share of it that one rank holds under `--tp` and `--ep`, as in vllm-ascend."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from search_spaces import InputError

_VOCABULARY_PADDING = 64


class Kind(Enum):
    LINEAR = auto()
    UNQUANTISED = auto()
    """A linear layer that quantised checkpoints leave in the model's type."""
    EXPERTS = auto()
    HEADS = auto()
    """A batch with a weight for each attention head, or each group of heads."""


class Split(Enum):
    """Which side of a weight tensor parallelism divides."""

    NONE = auto()
    N = auto()
    K = auto()
    BATCH = auto()
    VOCABULARY = auto()


@dataclass(frozen=True)
class Layer:
    name: str
    n: int
    k: int
    calls: int
    split: Split = Split.NONE
    kind: Kind = Kind.LINEAR
    bias: bool = False
    is_fp32: bool = False
    weights: int = 1
    """How many experts or heads."""
    rows_per_token: float = 1
    fixed_rows: int = 0
    """The rows of a layer that works on an image or a clip, and not on the step's tokens."""
    heads: int = 0
    """The attention heads along its split side, which a rank must hold whole."""
    kv_heads: int = 0
    kv_columns: int = 0
    """The part of N that belongs to key-value heads, or to the groups of a Mamba layer."""
    latent_key_columns: int = 0
    """For MLA's `kv_b_proj`: how many of each head's columns are its key. The others are its value."""
    assumed: tuple[str, ...] = ()


def on_one_rank(layer: Layer, tp: int, ep: int) -> Layer:
    """Give rank 0's share of a layer, or raise an `InputError` that names what does not divide."""
    if layer.kind is Kind.EXPERTS and ep > 1:
        return _expert_parallel(layer, tp, ep)
    if layer.split is Split.NONE:
        return layer
    layer = replace(layer, heads=_share(layer.heads, tp, "attention heads"))
    if layer.split is Split.VOCABULARY:
        padded = layer.n + -layer.n % _VOCABULARY_PADDING
        return replace(layer, n=_share(padded, tp, "words of the padded vocabulary"))
    if layer.split is Split.BATCH:
        return replace(layer, weights=_share(layer.weights, tp, f"groups of {layer.name}"))
    if layer.split is Split.K:
        return replace(layer, k=_share(layer.k, tp, f"input columns of {layer.name}"))
    kv_columns = 0
    if layer.kv_heads:
        # With more ranks than key-value heads, several ranks hold a copy of each.
        kv_heads = 1 if tp % layer.kv_heads == 0 else _share(layer.kv_heads, tp, "key-value heads")
        kv_columns = layer.kv_columns // layer.kv_heads * kv_heads
    # A fused gate and up are each divided.
    parts = 2 if layer.name.endswith("gate_up_proj") and layer.n % 2 == 0 else 1
    n = parts * _share((layer.n - layer.kv_columns) // parts, tp, f"columns of {layer.name}")
    return replace(layer, n=n + kv_columns)


def _expert_parallel(layer: Layer, tp: int, ep: int) -> Layer:
    """Give each of `ep` ranks whole experts, or a slice of them where `tp` is the larger.

    Where `ep` is the larger, ep / tp data-parallel copies of the model each send the tokens of a step.
    """
    if max(tp, ep) % min(tp, ep):
        raise InputError(f"of --tp {tp} and --ep {ep}, one must be a multiple of the other")
    sliced = on_one_rank(layer, max(tp // ep, 1), 1)
    copies = f" from {ep // tp} data-parallel steps" if ep > tp else ""
    return replace(
        sliced,
        weights=_share(layer.weights, ep, "experts", "--ep"),
        rows_per_token=layer.rows_per_token / min(tp, ep),
        assumed=(*layer.assumed, f"each of the {ep} ranks got an even share of the rows{copies}"),
    )


def _share(size: int, ranks: int, what: str, option: str = "--tp") -> int:
    if size % ranks:
        raise InputError(f"{option} {ranks} does not divide the {size} {what}")
    return size // ranks
