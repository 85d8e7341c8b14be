"""Runs a model whose weights are on the meta device, and records each multiplication by one of them.

Floats stay on the meta device, where they have shapes and take no memory. Integers and booleans stay on the
CPU, so that code which branches on masks, positions or the choice of experts still runs.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from tuner.workloads.models.traced.calls import WeightCall

aten = torch.ops.aten
_MATMULS = (aten.mm, aten.bmm, aten.mv)
_BIASED_MATMULS = (aten.addmm, aten.baddbmm, aten.addmv)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
# The attributes that tell how a module is sharded, each with the name under which it is reported.
_SIZES = {
    **dict.fromkeys(("attention_head_size", "key_value_proj_dim", "head_size", "head_dim"), "head_dim"),
    **{name: name for name in ("qk_nope_head_dim", "v_head_dim", "n_groups", "ssm_state_size")},
}
_LISTED_EXPERT = re.compile(r"(.*\.experts)\.(?:expert_)?[0-9]+(\..*)")


@dataclass(frozen=True)
class _Weight:
    """Where a tensor came from that is a parameter, or is made of nothing else."""

    parameter: torch.Tensor
    name: str
    experts: int = 0
    """The size of the stack that it was taken out of."""


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Collects `calls`, with all of their rows, while the model runs inside `with recorder:`."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.calls: list[WeightCall] = []
        self.has_convolutions = False
        self._modules = dict(model.named_modules())
        self._head = model.get_output_embeddings()
        self._weights = {id(p): _Weight(p, name) for name, p in model.named_parameters()}
        self._alive: list[torch.Tensor] = []  # An id is unique only while its tensor lives.
        self._running = ""
        self._last_routing = 0
        self._expert_calls: dict[str, WeightCall] = {}
        self._hooks: list[Any] = []

    def __enter__(self) -> "Recorder":
        for name, module in self._modules.items():
            if "weight" in module._parameters:
                hook = module.register_forward_pre_hook(lambda *_, name=name: setattr(self, "_running", name))
                self._hooks.append(hook)
        super().__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        while self._hooks:
            self._hooks.pop().remove()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kind = op.overloadpacket
        if kind in _MATMULS:
            self._record(*args[:2], has_bias=False)
        elif kind in _BIASED_MATMULS:
            self._record(*args[1:3], has_bias=True)
        self.has_convolutions |= kind is aten.convolution
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        result = _run(op, args, kwargs or {}, tensors)
        if kind is aten.topk:
            self._last_routing = result[1].numel()
        if tensors and all(id(tensor) in self._weights for tensor in tensors):
            weight = self._weights[id(tensors[0])]
            if kind in (aten.select, aten.unbind) and tensors[0].dim() == 3 and _is_experts(weight.name):
                weight = replace(weight, experts=tensors[0].shape[0])
            self._mark(tree_leaves(result), weight)
        return result

    def _mark(self, results: Iterable[object], weight: _Weight) -> None:
        for tensor in results:
            if isinstance(tensor, torch.Tensor):
                self._weights.setdefault(id(tensor), weight)
                self._alive.append(tensor)

    def _record(self, a: torch.Tensor, b: torch.Tensor, *, has_bias: bool) -> None:
        """Ignore a product of two activations, which is attention's."""
        shape_a, shape_b = a.shape, (b.shape if b.dim() > 1 else (*b.shape, 1))
        if id(b) in self._weights:
            tensor, other, rows, n = b, a, shape_a[-2], shape_b[-1]
        elif id(a) in self._weights:
            tensor, other, rows, n = a, b, shape_b[-1], shape_a[-2]
        else:
            return
        weight, batch = self._weights[id(tensor)], tensor.shape[0] if tensor.dim() == 3 else 1
        if batch > 1 and weight.parameter.numel() < tensor.numel():
            rows, batch = rows * batch, 1  # One weight was broadcast over a batch.
        if weight.parameter.dim() < 2 or not rows:
            return
        name, module = self._owner(weight)
        self._alive.append(other)
        call = WeightCall(name, n, shape_a[-1], rows, batch=batch, experts=weight.experts)
        call.bias = has_bias or self._has_bias(weight, module)
        call.is_fp32 = tensor.dtype == torch.float32
        call.is_head = module is self._head
        call.input = other.untyped_storage()._cdata
        call.sizes = sizes_of(self._modules[name.removesuffix(".linear").rpartition(".")[0]])
        self._add(call)

    def _add(self, call: WeightCall) -> None:
        """Make one grouped call of those of a layer's experts, however the model loops over them."""
        if listed := _LISTED_EXPERT.fullmatch(call.name):
            call.name, call.experts = listed[1] + listed[2], len(self._modules[listed[1]])
        elif call.batch > 1 and _is_experts(call.name) and self._last_routing:
            # Every token went through every expert. A server sends each only to those that it chose.
            call.experts, call.batch, call.rows = call.batch, 1, self._last_routing
        if call.experts and call.name in self._expert_calls:
            self._expert_calls[call.name].rows += call.rows
            return
        if call.experts:
            self._expert_calls[call.name] = call
        self.calls.append(call)

    def _owner(self, weight: _Weight) -> tuple[str, torch.nn.Module]:
        """Name a weight after the module that is running, since a tied one belongs to two."""
        running = self._modules[self._running]
        if running._parameters.get("weight") is weight.parameter:
            return self._running, running
        return weight.name.removesuffix(".weight"), self._modules[weight.name.rpartition(".")[0]]

    def _has_bias(self, weight: _Weight, module: torch.nn.Module) -> bool:
        leaf = weight.name.rpartition(".")[2]
        return module._parameters.get("bias" if leaf == "weight" else f"{leaf}_bias") is not None


def sizes_of(module: torch.nn.Module) -> dict[str, int]:
    return {_SIZES[key]: size for key in _SIZES if type(size := getattr(module, key, None)) is int}


def _is_experts(name: str) -> bool:
    return "expert" in name or name.endswith(("input_linear.weight", "output_linear.weight"))


def _run(op: Any, args: Any, kwargs: dict[str, Any], tensors: list[torch.Tensor]) -> Any:
    """Run one operator with floats on the meta device. What only their values could tell is taken as zero."""
    kind, has_meta = op.overloadpacket, any(tensor.is_meta for tensor in tensors)
    if not has_meta:
        if kwargs.get("device") == torch.device("meta") and not _gives_floats(op, args, kwargs):
            kwargs = {**kwargs, "device": torch.device("cpu")}
        return tree_map_only(torch.Tensor, _known, op(*args, **kwargs))
    if kind is aten._local_scalar_dense:
        return 0.0
    if kind is aten.equal:
        return False
    if kind is aten.nonzero:
        return op(torch.zeros(args[0].shape))
    if kind is aten._to_copy and kwargs.get("device") == torch.device("cpu"):
        return torch.zeros(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
    if op._schema.is_mutable and not tensors[0].is_meta:
        return args[0]
    if kind not in _INDEXING or not args[0].is_meta:
        args, kwargs = tree_map_only(torch.Tensor, lambda tensor: tensor.to("meta"), (args, kwargs))
    result = op(*args, **kwargs)
    if kind in (aten.topk, aten.sort):
        return result[0], _first_indices(result[1].shape, _ranked_dim(kind, args, kwargs))
    return tree_map_only(torch.Tensor, _known, result)


def _gives_floats(op: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    return bool(op(*args, **kwargs).is_floating_point())


def _known(tensor: torch.Tensor) -> torch.Tensor:
    is_integer = tensor.is_meta and not (tensor.is_floating_point() or tensor.is_complex())
    return torch.zeros(tensor.shape, dtype=tensor.dtype) if is_integer else tensor


def _ranked_dim(kind: Any, args: Any, kwargs: dict[str, Any]) -> int:
    place = 2 if kind is aten.topk else 1
    return int(args[place] if len(args) > place else kwargs.get("dim", -1))


def _first_indices(shape: torch.Size, dim: int) -> torch.Tensor:
    """Rank as if every row were in order, so that each token goes to the first experts, once each."""
    view = [1] * len(shape)
    view[dim] = -1
    return torch.arange(shape[dim]).view(view).expand(shape).contiguous()
