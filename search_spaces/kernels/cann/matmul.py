"""`cann.matmul`: MatMulV3, the operator behind `torch.matmul`. A tiling is a row of its knowledge bank."""

import numpy as np

from search_spaces.kernel import EstimatedStock, Evidence
from search_spaces.kernels.cann import matmul_space
from search_spaces.kernels.cann.bank_key import MATMUL
from search_spaces.kernels.cann.base import CannKernel
from search_spaces.kernels.cann.default import default_tiling
from search_spaces.kernels.cann.matmul_fields import KNOBS, Template, template
from search_spaces.kernels.cann.matmul_rules import RULES
from search_spaces.kernels.cann.nd2nz import converted_to_nz
from search_spaces.kernels.tcube.fields import describe_cube_tiling
from search_spaces.problem import Problem
from search_spaces.schedule import Control, Finish, Order, Padding, Schedule, Split
from search_spaces.soc import ARCH_A2, Soc
from search_spaces.table import Ints, Table, Tiling, ceil_div


class CannMatmul(CannKernel):
    name = "cann.matmul"
    summary = "CANN's MatMulV3, tiled through a knowledge bank"
    takes = "fp16, bf16, fp32; a bias; NZ operands"
    evidence = Evidence(
        rules="CANN's source and banks, and rows that ran on a device", model="device timings on A2"
    )
    archs = (ARCH_A2,)
    types = {"fp16": ("fp16", "fp32"), "bf16": ("bf16", "fp32"), "fp32": ("fp32",)}
    features = frozenset({"bias", "format_a", "format_b"})
    bank_operator = MATMUL
    cores_knob = "usedCoreNum"
    knobs = KNOBS
    rules = RULES
    moves = (matmul_space.vary_depth, matmul_space.vary_windows)

    def seeds(self, p: Problem, soc: Soc) -> Table:
        return matmul_space.seeds(p, soc)

    def estimated_stock(self, p: Problem, soc: Soc) -> EstimatedStock:
        return default_tiling(p, soc)

    def describe(self, tiling: Tiling) -> str:
        text = describe_cube_tiling(tiling)
        return f"{text} template {tiling['tilingEnable']}" if tiling["tilingEnable"] > 1 else text

    def schedule(self, p: Problem, soc: Soc, t: Table) -> Schedule:
        kind = template(t)
        serial, shared = kind == Template.SINGLE_CORE_SPLIT, kind == Template.DETERMINISTIC_SPLIT
        atomic = kind == Template.ATOMIC_SPLIT
        splits = serial | shared | atomic
        tiles_m, tiles_n = ceil_div(p.m, t.singleCoreM), ceil_div(p.n, t.singleCoreN)
        l1_m, l1_n = t.stepM * t.baseM, t.stepN * t.baseN
        l1_ka, l1_kb = t.stepKa * t.baseK, t.stepKb * t.baseK
        call_m = np.where(serial, l1_m, t.singleCoreM)
        # Timings from CANN 8.1 show this cut of N. Later source drops the loop over M instead.
        call_n = np.where(serial & (t.l2IterateOrder > 0), l1_n, t.singleCoreN)
        call_k = np.minimum(t.singleCoreK, p.k)
        keeps_a = (call_k <= l1_ka) & ((t.iterateOrder == 1) | ~splits)
        keeps_b = (call_k <= l1_kb) & ((t.iterateOrder == 0) | ~splits)
        slices = ceil_div(p.k, t.singleCoreK)
        # A deterministic split that keeps B goes through its chunks row by row.
        split_order = np.where(shared & (t.iterateOrder == 0), Order.ROW_RUNS, Order.COLUMN_RUNS)
        pad_a, pad_b = converted_to_nz(p)
        return Schedule.of(
            p,
            cores=t.usedCoreNum,
            task_m=t.singleCoreM,
            task_n=t.singleCoreN,
            order=np.where(splits, split_order, Order.DIAGONAL + t.l2IterateOrder),
            window_m=np.where(splits, tiles_m, _window(t, tiles_m, t.l2MTileCnt, t.l2MTileBlock)),
            window_n=np.where(splits, tiles_n, _window(t, tiles_n, t.l2NTileCnt, t.l2NTileBlock)),
            split=np.where(shared, Split.PER_CORE, Split.SLICES),
            split_k=np.where(shared | atomic, np.minimum(slices, t.usedCoreNum), 1),
            split_unit=t.singleCoreK,
            l1_m=l1_m,
            l1_n=l1_n,
            l1_ka=l1_ka,
            l1_kb=l1_kb,
            l0_m=t.baseM,
            l0_n=t.baseN,
            l0_k=t.baseK,
            l1a_buffers=np.minimum(t.depthA1 // (t.stepM * t.stepKa), 2),
            l1b_buffers=np.minimum(t.depthB1 // (t.stepN * t.stepKb), 2),
            l0a_buffers=t.dbL0A,
            l0b_buffers=t.dbL0B,
            l0c_buffers=t.dbL0C,
            a_span_n=np.where(keeps_a, call_n, l1_n),
            b_span_m=np.where(keeps_b, call_m, l1_m),
            call_m=call_m,
            call_n=call_n,
            flush_k=call_k,
            unit_flag=~splits,
            shuffle_k=t.tilingEnable >= 10000,
            control=Control.MATMUL_API,
            pad_a=pad_a * Padding.NZ,
            pad_b=pad_b * Padding.NZ,
            pad_c=~splits & (t.tilingEnable // 1000 % 10 > 0),
            finish=np.where(shared, Finish.REDUCE_EACH, (serial & (p.out_dtype != "fp32")) * Finish.CAST),
        )


def _window(t: Table, tiles: Ints, count: Ints, block: Ints) -> Ints:
    """The last window takes all that is left, so a lone one spans the axis whatever its block says."""
    sized = (t.l2MTileBlock > 0) & (t.l2NTileBlock > 0) & (count > 1)
    return np.where(sized, block, ceil_div(tiles, np.maximum(count, 1)))
