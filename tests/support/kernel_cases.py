"""Problems of every kind that some kernel takes, and samples of a kernel's candidates."""

from functools import cache
from itertools import product

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from search_spaces import Problem, Table, Target, get_soc

SOC_NAMES = ("Ascend910B3", "Ascend910_9392", "Ascend950PR_9599", "Ascend950PR_950z", "Ascend310P3")
KINDS = (
    {},
    {"dtype": "bf16"},
    {"dtype": "fp32"},
    {"dtype": "fp32", "tf32": True},
    {"out_dtype": "fp32"},
    {"bias": True},
    {"dtype": "fp32", "bias": True},
    {"batch": 3},
    {"format_b": "nz"},
    {"format_a": "nz", "format_b": "nz"},
    {"format_c": "nz"},
    {"dtype": "int8"},
    {"dtype": "int8", "bias": True},
    {"dtype": "int8", "batch": 5},
    {"dtype": "int8", "quant": "per_token"},
    {"dtype": "int8", "quant": "per_token", "batch": 2, "format_b": "nz"},
    {"dtype": "int8", "quant": "per_channel", "out_dtype": "fp16"},
    {"dtype": "int8", "sparse": True, "trans_b": True},
    {"dtype": "int4"},
    {"groups": 4},
    {"groups": 8, "active_groups": 3, "dtype": "int8", "format_b": "nz"},
    {"groups": 5, "dtype": "int8", "quant": "per_token"},
    {"groups": 3, "dtype": "bf16", "bias": True},
    {"groups": 3, "dtype": "int8", "quant": "per_token", "bias": True},
    {"dtype": "int8", "quant": "per_channel", "bias": True, "format_b": "nz"},
    {"weight_dtype": "int8"},
    {"dtype": "bf16", "weight_dtype": "int8", "quant": "per_channel", "bias": True, "groups": 3},
    {"dtype": "int8", "weight_dtype": "int4", "out_dtype": "fp16"},
    {"dtype": "int8", "weight_dtype": "int4", "quant": "per_token"},
    {"dtype": "int8", "weight_dtype": "int4", "quant": "per_token", "groups": 4, "format_b": "nz"},
    {"dtype": "fp8", "weight_dtype": "fp4", "quant": "mx", "trans_b": True},
    {"dtype": "fp8", "weight_dtype": "fp4", "quant": "mx", "trans_b": True, "bias": True, "groups": 3},
    {"dtype": "fp8", "quant": "mx", "format_b": "nz", "groups": 3},
    {"dtype": "fp8"},
    {"dtype": "fp8", "quant": "mx"},
    {"dtype": "fp4", "quant": "mx"},
    {"dtype": "fp4", "quant": "mx", "bias": True},
    {"m": 1, "format_a": "vector", "trans_a": False},
    {"m": 1, "format_a": "vector", "trans_a": False, "dtype": "fp8", "quant": "mx"},
    {"m": 1, "format_a": "vector", "trans_a": False, "dtype": "fp4", "quant": "mx"},
    {"ib_share": "a"},
    {"ib_share": "b"},
)


def target_of(kernel, soc, kind, shape, trans_a=False, trans_b=False):
    """None where the kernel refuses the problem."""
    fields = {**dict(zip("mnk", shape, strict=True)), "trans_a": trans_a, "trans_b": trans_b, **kind}
    problem = Problem(**fields)
    return None if kernel.refusal(problem, soc) else Target(soc, kernel, problem)


@cache
def settings_taken(kernel):
    """Each SoC and kind of problem that the kernel takes at an ordinary size."""
    pairs = product(map(get_soc, SOC_NAMES), KINDS)
    return [(soc, kind) for soc, kind in pairs if target_of(kernel, soc, kind, (256, 256, 256))]


@st.composite
def targets(draw, kernel, longest):
    soc, kind = draw(st.sampled_from(settings_taken(kernel)))
    soc = soc.limited(draw(st.sampled_from([None, None, None, 1, 7])))
    side = st.integers(1, longest) | st.integers(1, longest // 64).map(lambda units: 64 * units)
    target = target_of(
        kernel, soc, kind, draw(st.tuples(side, side, side)), *draw(st.tuples(*[st.booleans()] * 2))
    )
    assume(target)
    return target


def sample_candidates(target, rows, seed=0):
    """Some rows from each stage of the walk from seeds to candidates, and the stock tiling."""
    kernel, p, soc = target.kernel, target.problem, target.soc
    random = np.random.default_rng(seed)

    def some(table):
        table = target.keep_legal(table)
        assert len(table), f"{kernel.name} has no candidate for {p.key} on {soc.key}"
        return table.take(random.permutation(len(table))[:rows])

    stages = [some(kernel.seeds(p, soc))]
    for move in kernel.moves:
        stages.append(some(move(p, soc, stages[-1])))
    stock = target.stock()
    return Table.join(stages + ([Table(stock)] if stock else []))
