"""PyTorch lines that show a change of shape. `a` and `b` are the operands as they are stored."""

from search_spaces import Problem


def padding(p: Problem, sides: dict[str, int]) -> str:
    """Pad each axis in `sides` with zeros to that length."""
    more = {axis: sides.get(axis, getattr(p, axis)) - getattr(p, axis) for axis in "mnk"}
    lines = [
        f"{name} = F.pad({name}, (0, {more[columns]}, 0, {more[rows]}))"
        for name, (rows, columns) in _stored_axes(p).items()
        if more[rows] or more[columns]
    ]
    kept = ", ".join(f":{getattr(p, axis)}" if more[axis] else ":" for axis in "mn")
    result = f"({_product(p)})[..., {kept}]" if more["m"] or more["n"] else _product(p)
    return "\n".join([*lines, f"c = {result}"])


def chunks(p: Problem, axis: str, size: int) -> str:
    """Cut one axis into tensors of their own."""
    places = {name: axes.index(axis) - 2 for name, axes in _stored_axes(p).items() if axis in axes}
    lines = [
        f"{name}_chunks = [x.contiguous() for x in {name}.split({size}, dim={place})]"
        for name, place in places.items()
    ]
    whole = {
        "m": f"torch.cat([{_product(p)} for a in a_chunks], dim=-2)",
        "n": f"torch.cat([{_product(p)} for b in b_chunks], dim=-1)",
        "k": f"sum({_product(p)} for a, b in zip(a_chunks, b_chunks))",
    }
    hint = f"# For an LM head and its gradients: [F.linear(x, w) for w in weight.split({size})]"
    return "\n".join([*lines, f"c = {whole[axis]}", hint])


def _stored_axes(p: Problem) -> dict[str, tuple[str, str]]:
    return {"a": ("k", "m") if p.trans_a else ("m", "k"), "b": ("n", "k") if p.trans_b else ("k", "n")}


def _product(p: Problem) -> str:
    return f"{'a.mT' if p.trans_a else 'a'} @ {'b.mT' if p.trans_b else 'b'}"
