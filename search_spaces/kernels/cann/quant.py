"""`cann.quant`: QuantBatchMatmulV3, behind `npu_quant_matmul`. A tiling is a row of its knowledge bank."""

import numpy as np

from search_spaces.kernel import Evidence, Move
from search_spaces.kernels.cann.bank_key import QUANT_MATMUL
from search_spaces.kernels.cann.base import CannKernel
from search_spaces.kernels.cann.quant_fields import KNOBS, UNUSED, bank_fields, block_count, cube_tiling
from search_spaces.kernels.tcube import space as cube_space
from search_spaces.kernels.tcube.rules import CUBE_RULES, loads_keep_step
from search_spaces.kernels.tcube.schedule import cube_schedule
from search_spaces.moves import quick_form, with_quick_form
from search_spaces.problem import Problem
from search_spaces.rule import Rule
from search_spaces.schedule import Finish, Schedule
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Bools, Table, Tiling

_CAPACITIES = ("L1", "L0A", "L0B", "L0C", "BIAS")
_OUTPUTS = {"none": ("int32",), "per_channel": ("fp16", "bf16", "int8"), "per_token": ("fp16", "bf16")}


def _on_vector_cores(p: Problem) -> bool:
    """The write-out applies per-channel scales by itself, except for a bf16 output."""
    return p.quant == "per_token" or p.out_dtype == "bf16"


def _through_cube_tiling(rule: Rule) -> Rule:
    return rule.through(lambda p, soc, t: (p, cube_tiling(p, soc, t)))


def _in_bank_fields(move: Move) -> Move:
    def converted(form: Move) -> Move:
        return lambda p, soc, t: bank_fields(p, soc, form(p, soc, cube_tiling(p, soc, t))).distinct()

    return with_quick_form(converted(quick_form(move)))(converted(move))


def _steps_divide(p: Problem, soc: Soc, t: Table) -> Bools:
    cube = cube_tiling(p, soc, t)
    nested = np.maximum(cube.stepKa, cube.stepKb) % np.minimum(cube.stepKa, cube.stepKb) < 1
    return np.logical_or(nested, loads_keep_step(p, soc, cube))


def _covers_output(p: Problem, soc: Soc, t: Table) -> Bools:
    return block_count(p, t, cube_tiling(p, soc, t)) * _on_vector_cores(p) <= soc.cube_cores


class CannQuant(CannKernel):
    name = "cann.quant"
    summary = "CANN's QuantBatchMatmulV3, tiled through a knowledge bank"
    takes = "int8 to int32, or with per-channel or per-token scales; a bias; a batch; NZ operands"
    evidence = Evidence(
        rules="read from the source; they admit the rows of CANN's own bank",
        model="no timings of this kernel",
    )
    archs = (ARCH_A2,)
    types = {"int8": ("int32", "fp16", "bf16", "int8")}
    features = frozenset({"batch", "bias", "quant", "format_a", "format_b"})
    bank_operator = QUANT_MATMUL
    knobs = KNOBS
    rules = (
        # A row counts in fractals and buffers, so it is aligned. CANN's own rows break the manual on steps.
        *(_through_cube_tiling(rule) for rule in CUBE_RULES if rule.name in _CAPACITIES),
        Rule(
            "STEP_K", "of the two K steps, or of their counts along K, one divides the other", _steps_divide
        ),
        Rule("CORES", "where the vector cores apply the scales, every block has a core", _covers_output),
        Rule(
            "SPLIT",
            "k_dim exceeds 1 only for an int32 output with no batch",
            lambda p, soc, t: np.logical_or(t.k_dim == 1, p.out_dtype == "int32" and p.batch == 1),
        ),
    )
    moves = (_in_bank_fields(cube_space.vary_tile), _in_bank_fields(cube_space.vary_depth))

    def limit(self, p: Problem, soc: Soc) -> str | None:
        if p.out_dtype not in _OUTPUTS.get(p.quant, ()):
            return f"does not give {p.out_dtype} with quant={p.quant}"
        return None

    def defaults(self, p: Problem, soc: Soc, given: Tiling) -> Tiling:
        return UNUSED | {"batch_dim": 1, "k_dim": 1}

    def seeds(self, p: Problem, soc: Soc) -> Table:
        return bank_fields(p, soc, cube_space.seeds(p, soc)).distinct()

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        # Slices of K add into the output, so the vector cores first make a pass to clear it.
        finish = _on_vector_cores(p) * Finish.DEQUANTISE
        return cube_schedule(p, cube_tiling(p, soc, t), finish=finish, pad_c=t.k_dim > 1)

    def describe(self, tiling: Tiling) -> str:
        return super().describe({name: value for name, value in tiling.items() if value != 1})
