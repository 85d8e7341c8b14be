"""The 28 fields of a QuantBatchMatmulV3 bank row, and the `TCubeTiling` that the operator makes of them."""

import numpy as np

from search_spaces.dtypes import ACCUMULATOR_BYTES, FRACTAL_ROWS
from search_spaces.kernel import Knob
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Ints, Table, ceil_div, round_up

UNUSED = {
    **dict.fromkeys(("batch_aub", "batch_bub", "batch_cub", "batch_l0"), 1),
    **dict.fromkeys(("k_aub", "k_bub", "m_aub", "n_bub", "n_cub", "db_aub", "db_bub"), 1),
    **dict.fromkeys(("db_cub", "db_l0a", "db_l0b"), 2),
}
"""Fields that the operator ignores or overrides, at the values that CANN's own rows usually have."""
_USED = (
    *("batch_dim", "m_dim", "n_dim", "k_dim", "m_l0", "n_l0", "k_l0"),
    *("m_al1", "n_bl1", "k_al1", "k_bl1", "db_al1", "db_bl1", "db_l0c"),
)
KNOBS = tuple(Knob(name, 1, 2 if name.startswith("db_") else 4096) for name in (*_USED, *UNUSED))


def _block(side: int, parts: Ints, base: Ints, contiguous: bool) -> Ints:
    return round_up(ceil_div(side, parts), np.where(contiguous & (side >= base), base, FRACTAL_ROWS))


def block_count(p: Problem, t: Table, cube: Table) -> Ints:
    batches = ceil_div(p.batch, ceil_div(p.batch, t.batch_dim))
    grid = ceil_div(p.m, cube.singleCoreM) * ceil_div(p.n, cube.singleCoreN)
    return batches * grid * ceil_div(p.k, cube.singleCoreK)


def cube_tiling(p: Problem, soc: Soc, t: Table) -> Table:
    base_m, base_n = t.m_l0 * FRACTAL_ROWS, t.n_l0 * FRACTAL_ROWS
    step_a, step_b = ceil_div(t.k_al1, t.k_l0), ceil_div(t.k_bl1, t.k_l0)
    cube = Table(
        {
            "singleCoreM": _block(p.m, t.m_dim, base_m, p.trans_a),
            "singleCoreN": _block(p.n, t.n_dim, base_n, not p.trans_b),
            "singleCoreK": np.where(t.k_dim > 1, round_up(ceil_div(p.k, t.k_dim), p.c0), p.k),
            "baseM": base_m,
            "baseN": base_n,
            "baseK": t.k_l0 * p.c0,
            "depthA1": step_a * t.m_al1 * t.db_al1,
            "depthB1": step_b * t.n_bl1 * t.db_bl1,
            "stepM": t.m_al1,
            "stepN": t.n_bl1,
            "stepKa": step_a,
            "stepKb": step_b,
            "dbL0A": 2,
            "dbL0B": 2,
            # Some of CANN's own rows ask for two buffers where only one fits.
            "dbL0C": np.where(2 * base_m * base_n * ACCUMULATOR_BYTES <= soc.l0c_bytes, t.db_l0c, 1),
        }
    )
    cores = np.minimum(block_count(p, t, cube), soc.cube_cores)
    return cube.set(usedCoreNum=cores, iterateOrder=_iterate_order(p, t, cube))


def _iterate_order(p: Problem, t: Table, cube: Table) -> Ints:
    """Along N (1) where that keeps A in L1, unless keeping B instead loads less."""
    whole_a, whole_b = (depth * p.c0 >= cube.singleCoreK for depth in (t.k_al1, t.k_bl1))
    m, n = cube.singleCoreM, cube.singleCoreN
    keeping_a = m + n * ceil_div(m, cube.stepM * cube.baseM)
    keeping_b = n + m * ceil_div(n, cube.stepN * cube.baseN)
    return np.where(whole_a & (~whole_b | (keeping_a < keeping_b)), 1, 0)


def bank_fields(p: Problem, soc: Soc, cube: Table) -> Table:
    """The row that asks for this `TCubeTiling`. Cores that its grid leaves idle share the batch."""
    m_dim, n_dim = ceil_div(p.m, cube.singleCoreM), ceil_div(p.n, cube.singleCoreN)
    k_l0 = cube.baseK // p.c0
    used: dict[str, Ints | int] = {
        "batch_dim": np.clip(soc.cube_cores // (m_dim * n_dim), 1, p.batch),
        "m_dim": m_dim,
        "n_dim": n_dim,
        "k_dim": 1,
        "m_l0": cube.baseM // FRACTAL_ROWS,
        "n_l0": cube.baseN // FRACTAL_ROWS,
        "k_l0": k_l0,
        "m_al1": cube.stepM,
        "n_bl1": cube.stepN,
        "k_al1": cube.stepKa * k_l0,
        "k_bl1": cube.stepKb * k_l0,
        "db_al1": cube.depthA1 // (cube.stepM * cube.stepKa),
        "db_bl1": cube.depthB1 // (cube.stepN * cube.stepKb),
        "db_l0c": cube.dbL0C,
    }
    return Table({**used, **UNUSED})
