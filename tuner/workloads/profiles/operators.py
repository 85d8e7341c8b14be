"""The problem that one of CANN's operators ran, from its tensors.

Each reader takes A, B, the other inputs and the output. The order of inputs is that of the operator's
definition. Eager mode leaves an empty slot for an absent input, and graph mode leaves none.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from search_spaces import FieldError
from tuner.workloads.profiles.cube_work import plain_name
from tuner.workloads.profiles.product import NO_PRODUCT, Reading, read_batched, read_product
from tuner.workloads.profiles.tensors import NotTunable, Tensor, products

Reader = Callable[[Tensor, Tensor, list[Tensor], Tensor], Reading]

_ABSENT = Tensor((), "", "nd")
_HALVES = ("FLOAT16", "BF16")
_FLOATS = (*_HALVES, "FLOAT")
_INT4_PER_INT32 = 8
_GROUP_SCALES = "its scales are for groups of K, and were read as one for each channel"


def has_reader(op_type: str) -> bool:
    return _reader(op_type) is not None


def read_operator(op_type: str, inputs: Sequence[Tensor], output: Tensor) -> Reading:
    """Read an operator that passes `has_reader`."""
    reader = _reader(op_type)
    assert reader is not None
    a, b, *extras = [*inputs, *[_ABSENT] * 9]
    if any(not tensor.dims or min(tensor.dims) < 1 for tensor in (a, b, output)):
        raise NotTunable("an operand is empty, or its shape is dynamic or was not recorded")
    try:
        return reader(a, _unpacked(b, a), extras, output)
    except FieldError as error:
        raise NotTunable(str(error)) from None


def _plain(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    return read_batched(a, b, c, bias=bool(extras[0].dims))


def _quantised(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Read QuantBatchMatmulV3, whose other inputs are scale, offset, bias and per-token scale."""
    scale, *optional = extras
    per_token = False
    given = [tensor for tensor in optional if tensor.dims]
    if given and given[-1].dtype != "INT32" and c.dtype != "INT8":
        keeps_slots = not optional[0].dims
        is_row_scale = given[-1].dtype == "FLOAT" and any(given[-1].size in p.m for p in products(a, b, c))
        per_token = bool(optional[2].dims) if keeps_slots else is_row_scale or _scales_blocks(given[-1])
    # An offset goes only with an int8 output, whose bias is always int32.
    bias = any(t.dtype == "INT32" or c.dtype != "INT8" for t in given[: len(given) - per_token])
    reading = read_batched(a, b, c, bias=bias, quant=_quant(scale, per_token, c))
    if _scales_blocks(scale) and reading.problem.quant not in ("none", "mx"):
        return reading.assuming(_GROUP_SCALES)
    return reading


def _bias_then_scales(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Read an operator whose third input is the bias, with any scales somewhere after it."""
    return read_batched(a, b, c, bias=_starts_with_bias(a, b, extras, c), quant=_quant_among(extras, a, b, c))


def _weight_quantised(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Read WeightQuantBatchMatmulV2: the weight's scale and offset, the output's two, and the bias."""
    scale, others = extras[0], [tensor for tensor in extras[1:] if tensor.dims]
    # Without slots, a lone input like the scale is taken for the offset, which vllm-ascend always passes.
    unlike = [t for t in others if c.dtype != "INT8" and (t.size, t.dtype) != (scale.size, scale.dtype)]
    bias = bool(extras[4].dims or unlike) or (len(others) == 2 and c.dtype != "INT8")
    reading = read_batched(a, b, c, bias=bias, quant="per_channel")
    if scale.size > reading.problem.n:
        return reading.assuming(_GROUP_SCALES)
    return reading


def _transposed_batch(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Read A as [batch, M, K] or [M, batch, K], and the output as [M, batch, N] or a reshaping of that."""
    m = a.size // (b.batch * a.dims[-1])
    if not m:
        raise NotTunable(NO_PRODUCT)
    quant = _quant_among(extras, a, b, c)
    # vllm-ascend's own kernel has its output among the inputs.
    bias = extras[0].size != c.size and _starts_with_bias(a, b, extras, c)
    a, c = replace(a, dims=(m, a.dims[-1])), replace(c, dims=(m, c.size // (b.batch * m)))
    reading = read_product(a, b, c, bias=bias, batch=b.batch, quant=quant)
    return reading.assuming("the operator swaps the batch and M axes; read as a plain batch")


def _grouped(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Read GroupedMatmul: bias, scale, offset, the weight's scale and offset, group list, per-token scale."""
    # Where the groups split K, both operands have the tokens' rows, and the output is a stack of weights.
    is_flat_stack = a.rows == b.rows and c.size == _listed_groups(extras) * a.dims[-1] * b.dims[-1]
    if len(a.dims) == len(b.dims) == 2 and (len(c.dims) == 3 or is_flat_stack):
        return _weight_gradient(a, b, extras, c)
    b, *extras = _stacked([b, *extras])
    bias, scale, _, weight_scale, _, _, per_token, *_ = extras
    if a.batch > 1 or c.batch > 1 or len(b.dims) not in (3, 5):
        raise NotTunable("only groups that split the M or the K of one input tensor can be tuned")
    if a.dtype in _FLOATS and b.dtype not in _FLOATS:
        scale, per_token = weight_scale if weight_scale.dims else b, _ABSENT
    elif not scale.dims:
        scale = weight_scale  # fp4 weights under fp8 have theirs in that slot.
    # With int4 weights under int8, the bias slot holds the correction for splitting A into two int4 halves.
    has_bias = bool(bias.dims) and (a.dtype, b.dtype) != ("INT8", "INT4")
    return read_product(a, b, c, bias=has_bias, groups=b.batch, quant=_quant(scale, bool(per_token.dims), c))


def _weight_gradient(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Read experts' weight gradients: each group has some rows of both operands, and an output of its own."""
    # Training frameworks keep all experts' weights in one matrix, joined along either side.
    groups, n = (c.batch, c.dims[-1]) if len(c.dims) > 2 else (_listed_groups(extras), b.dims[-1])
    c = replace(c, dims=(c.size // (groups * n), n))
    quant = _quant_among(extras, a, b, c)
    reading = read_product(a, b, c, bias=False, likely_trans_a=True, batch=groups, quant=quant)
    rows = reading.problem.k
    note = f"its {groups} groups split a K of {rows}, and were read as a batch with even shares of it"
    return reading.assuming(note, k=-(-rows // groups))


def _listed_groups(extras: list[Tensor]) -> int:
    return next(
        (tensor.dims[0] for tensor in extras if tensor.dtype == "INT64" and min(tensor.dims, default=0) > 0),
        1,
    )


def _grouped_with_more(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor, *, gated: bool) -> Reading:
    """Read experts whose result is activated or routed at once. A gate halves the output's columns."""
    inputs = [b, *extras]
    first = max(range(len(inputs)), key=lambda place: inputs[place].size)
    b = _unpacked(_stacked(inputs[first:])[0], a)
    c = _inner_output(a, c, (a.rows, c.dims[-1] * (2 if gated else 1)))
    others = [tensor for tensor in inputs if tensor != inputs[first]]
    return read_product(a.flat, b, c, bias=False, groups=b.batch, quant=_quant_among(others, a, b, c))


def _after_collective(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Read a matmul on gathered or exchanged rows. The output has their count, and the weight their width."""
    gathered = (replace(a, dims=(c.rows, k)) for k in (a.dims[-1], a.size // c.rows))
    return _inner(next((each for each in gathered if products(each, b, c.flat)), a), b, extras, c.flat)


def _before_collective(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Read a matmul whose output is then reduced, scattered or exchanged. A has all of its rows."""
    whole = (replace(c, dims=(a.rows, n)) for n in (c.dims[-1], c.size // a.rows))
    return _inner(a.flat, b, extras, next((each for each in whole if products(a.flat, b, each)), c))


def _batch_after_collective(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Read a batch of experts on gathered rows. Only the weights and the output have its sizes."""
    gathered = replace(a, dims=(*c.dims[:-1], b.size // (b.batch * c.dims[-1])))
    return _plain(gathered, b, extras, c)


def _batch_before_collective(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    """Read a batch of experts whose output is then scattered. Any bias is added after that."""
    whole = replace(c, dims=(*a.dims[:-1], b.size // (b.batch * a.dims[-1])))
    return read_batched(a, b, whole, bias=False)


def _inner(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    bias = b.batch == 1 and _starts_with_bias(a, b, extras, c)
    return read_product(a, b, c, bias=bias, groups=b.batch, quant=_quant_among(extras, a, b, c))


def _accumulating(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> Reading:
    return read_batched(a, b, c, bias=False, quant=_quant_among(extras, a, b, c))


def _inner_output(a: Tensor, c: Tensor, dims: tuple[int, int]) -> Tensor:
    """Give the product that a fused operator never writes out, in the type that it would have alone."""
    return Tensor(dims, next((t.dtype for t in (a, c) if t.dtype in _HALVES), "BF16"), "nd")


def _starts_with_bias(a: Tensor, b: Tensor, extras: list[Tensor], c: Tensor) -> bool:
    """Tell a bias from the scale that takes its place where an absent input leaves no slot."""
    first, n = extras[0], c.dims[-1]
    if first.size not in (n, c.batch * n, b.batch * n) or first.dtype not in (*_FLOATS, "INT32"):
        return False
    return b.dtype in _FLOATS or first.dtype == "INT32" or any(_is_weight_scale(t, n) for t in extras[1:])


def _scales_blocks(scale: Tensor) -> bool:
    return "E8M0" in scale.dtype or scale.size > max(scale.dims, default=0)


def _is_weight_scale(tensor: Tensor, n: int) -> bool:
    return "E8M0" in tensor.dtype or (tensor.size > 0 and tensor.size % n == 0)


def _quant_among(extras: list[Tensor], a: Tensor, b: Tensor, c: Tensor) -> str:
    """Find the kind of scaling by the scales' types and sizes, wherever they stand."""
    given = [tensor for tensor in extras if tensor.dims]
    if b.dtype in _FLOATS or not given:
        return "none"
    scale = next((tensor for tensor in given if "E8M0" in tensor.dtype), given[0])
    # A gathered A has the scales of its own rows only.
    rows = [t for t in given if t.dtype == "FLOAT" and t.size == max(t.dims) and a.rows % t.size == 0]
    is_lone_channel_scale = len(given) == 1 or all(t.size == c.dims[-1] != a.rows for t in rows)
    return _quant(scale, a.dtype not in _FLOATS and not is_lone_channel_scale, c)


def _quant(scale: Tensor, per_token: bool, c: Tensor) -> str:
    """Name the scaling. An int32 output is the raw sum: the operator ignores its scale."""
    if not scale.dims or c.dtype == "INT32":
        return "none"
    if "E8M0" in scale.dtype:
        return "mx"
    return "per_token" if per_token else "per_channel"


def _unpacked(weight: Tensor, a: Tensor) -> Tensor:
    """Undo PyTorch's packing of int4 weights, for which it has no type."""
    if weight.dtype != "INT32" or a.dtype == "INT32" or not weight.dims:
        return weight
    return replace(weight, dims=(*weight.dims[:-1], weight.dims[-1] * _INT4_PER_INT32), dtype="INT4")


def _stacked(inputs: list[Tensor]) -> list[Tensor]:
    """Make one tensor of each list that has a tensor for every expert. The weights come first."""
    experts = next((place for place, tensor in enumerate(inputs) if tensor != inputs[0]), len(inputs))
    if experts == 1 or len(inputs[0].dims) not in (2, 4):
        return inputs
    stacked, place = [], 0
    while place < len(inputs):
        tensor = inputs[place]
        is_list = bool(tensor.dims) and inputs[place : place + experts] == [tensor] * experts
        stacked.append(replace(tensor, dims=(experts, *tensor.dims)) if is_list else tensor)
        place += experts if is_list else 1
    return stacked


def _part(reader: Reader) -> Reader:
    return lambda a, b, extras, c: reader(a, b, extras, c).as_part()


_VERSION = "(v[0-9]|common|nd|nz|weightnz|b?fp?(16|32)|opt|kernel|aicore)*"
_COLLECTIVE = "(allreduce|allgather|reducescatter|all?toallv?)"
_READERS: dict[str, Reader] = {
    "(pp)?(batch)?matmul": _plain,
    "quantbatchmatmulv3": _quantised,
    "quant(batch)?matmulv[45]|ppmatmul(i8|w8a8)": _bias_then_scales,
    "weightquantbatchmatmulv[23]": _weight_quantised,
    "transpose(quant)?batchmatmul|batchmatmultranspose": _transposed_batch,
    "groupedmatmul": _grouped,
    "moegroupedmatmul": _inner,
    "(quant)?groupedmatmul(inplace)?add": _part(_weight_gradient),
    "groupedmatmul(swiglu|geglu|situ)[a-z]*": _part(partial(_grouped_with_more, gated=True)),
    "groupedmatmulfinalizerouting": _part(partial(_grouped_with_more, gated=False)),
    f"{_COLLECTIVE}(quant)?(grouped)?matmul": _part(_after_collective),
    f"(inplace)?(quant)?(grouped)?matmul{_COLLECTIVE}(addrmsnorm)?": _part(_before_collective),
    "alltoallallgatherbatchmatmul": _part(_batch_after_collective),
    "batchmatmulreducescatteralltoall": _part(_batch_before_collective),
    "fused(quant)?matmul": _part(_bias_then_scales),
    "gemm|quantbatchmatmulinplaceadd": _part(_accumulating),
}


@lru_cache(maxsize=4096)
def _reader(op_type: str) -> Reader | None:
    name = plain_name(op_type)
    return next(
        (read for names, read in _READERS.items() if re.fullmatch(f"({names}){_VERSION}", name)), None
    )
