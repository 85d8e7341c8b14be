"""How a SoC, a target and a tiling stand in the dashboard's URLs."""

from collections.abc import Mapping
from urllib.parse import urlencode

from search_spaces import Problem, Soc, Target, Tiling, get_soc, targets_for
from search_spaces.registry import DEFAULT_FAMILY
from search_spaces.target import parse_l2
from search_spaces.values import parse_int


def url(path: str, query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value not in ("", None)}
    return f"{path}?{urlencode(given, safe=',*/')}" if given else path


def parse_soc(key: str) -> Soc:
    """Read a SoC's key as a user may type it: `910b3`, or `910b3/8` under a core limit."""
    name, _, cores = key.partition("/")
    return get_soc(name, parse_int("soc", cores) if cores else None)


def target_query(target: Target) -> dict[str, object]:
    """Write a target as a query, without the problem's fields that are at their defaults."""
    p = target.problem
    defaults = Problem(1, 1, 1).to_fields() | {"out_dtype": p.default_out_dtype, "weight_dtype": p.dtype}
    fields = {
        name: int(value) if value is True else value
        for name, value in p.to_fields().items()
        if name not in ("m", "n", "k") and value != defaults.get(name)
    }
    return {"soc": target.soc.key, "shape": p.shape, **fields, "kernel": target.kernel.name, "l2": target.l2}


def problem_url(target: Target) -> str:
    return url("/problem", target_query(target))


def what_if_url(target: Target, tiling: Tiling | None) -> str:
    return url("/what-if", target_query(target) | dict(tiling or {}))


def ranges_url(target: Target, kernel: str, m: int) -> str:
    """Give the address of the ranges around that M, for the target's layer and a kernel or family."""
    shape = f"{m}x{target.problem.n}x{target.problem.k}"
    return url("/ranges", target_query(target) | {"kernel": kernel, "shape": shape})


def parse_targets(query: Mapping[str, str]) -> list[Target]:
    """Read what `target_query` writes. A family gives several."""
    soc, problem = parse_soc(query.get("soc", "")), Problem.from_shape(query.get("shape", ""), query)
    return targets_for(
        soc, query.get("kernel") or DEFAULT_FAMILY, problem, parse_l2(query.get("l2") or "cold")
    )
