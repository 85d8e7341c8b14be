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
    extras = _likewise(p, "Pad") if more["n"] else []
    return "\n".join([*lines, f"c = {result}", *extras])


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
    lines.append(f"c = {whole[axis]}")
    if axis == "n":
        lines += _likewise(p, "Split")
    elif p.bias and axis == "k":
        lines.append("# Add the bias once, to the sum.")
    # These are the two gradients of a layer with a very wide output.
    if not p.trans_b and not p.bias and axis == ("m" if p.trans_a else "k"):
        lines.append(
            f"# If this is an LM head's gradient, change the forward pass instead, and keep the parts apart "
            f"up to the loss:\n# logits = [F.linear(x, w) for w in weight.split({size})]"
        )
    return "\n".join(lines)


def fusion(p: Problem, widths: list[int]) -> str:
    """Multiply one input by several weights at once."""
    return "\n".join(
        [
            f"w = torch.cat(weights, dim={0 if p.trans_b else 1})  # once",
            f"outputs = (x @ {'w.t()' if p.trans_b else 'w'}).split({widths}, dim=-1)",
            *_likewise(p, "Join"),
        ]
    )


def _likewise(p: Problem, verb: str) -> list[str]:
    """Name what else has a value for each column, and so has to follow a change of N."""
    names = [name for name, has in (("bias", p.bias), ("weight's scales", p.quant != "none")) if has]
    return [f"# {verb} the {' and the '.join(names)} likewise."] if names else []


def _stored_axes(p: Problem) -> dict[str, tuple[str, str]]:
    return {"a": ("k", "m") if p.trans_a else ("m", "k"), "b": ("n", "k") if p.trans_b else ("k", "n")}


def _product(p: Problem) -> str:
    return f"{'a.mT' if p.trans_a else 'a'} @ {'b.mT' if p.trans_b else 'b'}"
