"""A chip's sizes and rates, by its CANN name."""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any

from search_spaces.errors import FieldError
from search_spaces.problem import Problem
from search_spaces.values import shown

ARCH_CPU, ARCH_310P, ARCH_A2, ARCH_950 = 0, 2002, 2201, 3510


@dataclass(frozen=True)
class Soc:
    """`cube_cores` is what the process may use, and `chip_cores` what the chip has."""

    name: str
    arch: int
    arch_title: str
    cube_cores: int
    chip_cores: int
    vector_cores: int
    mhz: int
    memory_gb_s: int
    l2_bytes: int
    l1_bytes: int
    l0a_bytes: int
    l0b_bytes: int
    l0c_bytes: int
    ub_bytes: int
    bias_table_bytes: int
    fixpipe_bytes: int
    l0a_bytes_per_cycle: int
    l0b_bytes_per_cycle: int
    multiplies_per_cycle: Mapping[str, int] = field(compare=False)

    @property
    def key(self) -> str:
        """The name, with `/cores` after it under a core limit. Answers are stored by it."""
        return self.name if self.cube_cores == self.chip_cores else f"{self.name}/{self.cube_cores}"

    @property
    def is_npu(self) -> bool:
        """Say False for `cpu`, whose sizes and rates are unknown, so a share of its peak means nothing."""
        return self.arch != ARCH_CPU

    def limited(self, max_cores: int | None) -> "Soc":
        """The chip as a process with at most that many cube cores sees it."""
        if max_cores is None or max_cores >= self.cube_cores:
            return self
        if max_cores < 1:
            raise FieldError("max_cores", f"must be at least 1, not {max_cores}")
        vector_cores = max(1, self.vector_cores * max_cores // self.cube_cores)
        return replace(self, cube_cores=max_cores, vector_cores=vector_cores)

    def cube_rate(self, problem: Problem) -> int:
        """Multiplies of one core in a cycle. The cube skips the zeros of a 2:4 sparse B."""
        return self.multiplies_per_cycle["tf32" if problem.tf32 else problem.dtype] * (1 + problem.sparse)

    def peak_us(self, problem: Problem) -> float:
        """The time if every cube did nothing but multiply: no kernel is faster."""
        return problem.multiplies / (self.cube_rate(problem) * self.cube_cores * self.mhz)

    def memory_us(self, problem: Problem) -> float:
        """The time to move every operand once at the nominal memory bandwidth."""
        return problem.least_bytes / (self.memory_gb_s * 1e3)

    def floor_us(self, problem: Problem) -> float:
        """The roofline: the time of the cube or of the memory, whichever is longer."""
        return max(self.peak_us(problem), self.memory_us(problem))


def _build(name: str, chip: dict[str, int], arch: dict[str, Any]) -> Soc:
    return Soc(
        name=name,
        arch=chip["arch"],
        arch_title=arch["title"],
        cube_cores=chip["cube_cores"],
        chip_cores=chip["cube_cores"],
        vector_cores=chip["vector_cores"],
        mhz=chip["mhz"],
        memory_gb_s=chip["memory_gb_s"],
        l2_bytes=chip["l2_mib"] << 20,
        l0a_bytes_per_cycle=arch["l0a_bytes_per_cycle"],
        l0b_bytes_per_cycle=arch["l0b_bytes_per_cycle"],
        multiplies_per_cycle=arch["multiplies_per_cycle"],
        **{key.replace("_kib", "_bytes"): size << 10 for key, size in arch.items() if key.endswith("_kib")},
    )


def _short(name: str) -> str:
    return name.lower().replace(" ", "").removeprefix("ascend")


_FACTS = tomllib.loads(files("search_spaces").joinpath("socs.toml").read_text(encoding="utf-8"))
SOCS = {
    name: _build(name, chip, _FACTS["architectures"][str(chip["arch"])])
    for name, chip in _FACTS["socs"].items()
}
"""The NPUs, and last `cpu`."""
_BY_SHORT_NAME = {_short(name): soc for name, soc in SOCS.items()}


def get_soc(name: str, max_cores: int | None = None) -> Soc:
    """`Ascend910B3`, `910b3` and `910B3` are one SoC."""
    short = _short(name.strip())[:40]
    if short not in _BY_SHORT_NAME:
        nearest = difflib.get_close_matches(short, _BY_SHORT_NAME, n=4, cutoff=0)
        names = ", ".join(_BY_SHORT_NAME[match].name for match in nearest)
        raise FieldError("soc", f"unknown SoC {shown(name)}; the nearest are {names} (see `tilewright socs`)")
    return _BY_SHORT_NAME[short].limited(max_cores)


def soc_from_key(key: str) -> Soc:
    name, _, cores = key.partition("/")
    return get_soc(name, int(cores) if cores else None)
