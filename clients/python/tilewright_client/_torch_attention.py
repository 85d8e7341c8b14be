"""Tells attention's backward pass from other matmuls.

Where PyTorch has no fused attention, as on meta tensors, it leaves plain `bmm` nodes in autograd's graph.
The NPU runs none of those, so they are marked as they are made.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import torch

_MARK = "tilewright_attention"


def next_node_number() -> int:
    """Give the number that autograd will give to the next node that this thread makes."""
    return int(torch.autograd._get_sequence_nr())


def mark_attention(results: Iterable[Any], first_node: int) -> None:
    """Mark the nodes behind these tensors that were made since `first_node`."""
    waiting = [level.grad_fn for tensor in results if tensor is not None for level in _levels(tensor)]
    while waiting:
        node = waiting.pop()
        # A node with no successors accumulates a leaf's gradient, and belongs to no one call.
        if node and node.next_functions and node._sequence_nr() >= first_node and _MARK not in node.metadata:
            node.metadata[_MARK] = True
            _mark_second_derivative(node)
            waiting += [following for following, _ in node.next_functions]


def in_attention_backward() -> bool:
    """Say whether autograd is running a marked node on this thread."""
    node = torch._C._current_autograd_node()
    return node is not None and _MARK in node.metadata


def _levels(tensor: Any) -> Iterator[Any]:
    """Give a tensor and those that `vmap` or `grad` has wrapped in it. Each may have a graph of its own."""
    yield tensor
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        yield from _levels(torch._C._functorch.get_unwrapped(tensor))


def _mark_second_derivative(node: Any) -> None:
    """Also mark the nodes that this one makes when it runs with `create_graph`."""
    starts: list[int] = []
    node.register_prehook(lambda _: starts.append(next_node_number()))
    node.register_hook(lambda gradients, _: mark_attention(gradients, starts.pop()))
