"""The combinations of features that the Matmul API does not take, whatever the tiling."""

from search_spaces.dtypes import FRACTAL_ROW_BYTES, INTEGERS, MX_TYPES
from search_spaces.problem import Problem
from search_spaces.soc import ARCH_310P, ARCH_A2, Soc


def broken_limit(p: Problem, soc: Soc) -> str | None:
    vector, mx, integer = p.format_a == "vector", p.quant == "mx", p.dtype in INTEGERS
    on_310p, shared = soc.arch == ARCH_310P, p.ib_share != "none"
    broken = {
        "the vendor marks intra-block summation (intraBlockPartSum) as not supported on Atlas A2 and A3, "
        "Ascend 950 and Ascend 310P": p.intra_block,
        "per-token scales need a vector epilogue, which is no part of the Matmul API": p.quant == "per_token",
        "MX scales go with fp8 and fp4 only": mx and p.dtype not in MX_TYPES,
        "fp4 needs MX scales (quant=mx)": p.dtype == "fp4" and not mx,
        "per-channel scales go with int8 and int4 only": p.quant == "per_channel" and not integer,
        "integers give int32 without scales, and a narrower type with quant=per_channel": (
            integer and (p.quant == "none") != (p.out_dtype == "int32")
        ),
        "a vector A (GEMV) needs M = 1": vector and p.m > 1,
        "a vector A (GEMV) cannot be transposed": vector and p.trans_a,
        "an int4 A cannot be transposed on Atlas A2 and A3": p.dtype == "int4" and p.trans_a,
        "an int8 A cannot be transposed on Ascend 310P": on_310p and integer and p.trans_a,
        "on Ascend 310P, the rows of an ND output from int8 must be multiples of 32 bytes": (
            on_310p and integer and p.format_c == "nd" and p.n * p.out_bytes % FRACTAL_ROW_BYTES > 0
        ),
        "4-bit rows must be whole bytes: an even number of elements": (
            p.in_bytes < 1 and (p.a_stride | p.b_stride) % 2 > 0
        ),
        f"an NZ operand needs K to be a multiple of {p.c0}": "nz" in (p.format_a, p.format_b)
        and p.k % p.c0 > 0,
        "a 2:4 sparse B needs int8 on Atlas A2 or A3": p.sparse
        and (p.dtype != "int8" or soc.arch != ARCH_A2),
        "a 2:4 sparse B must be transposed, with an even K": p.sparse and (not p.trans_b or p.k % 2 > 0),
        "a 2:4 sparse B does not go with a vector A (GEMV)": p.sparse and vector,
        "a 2:4 sparse B needs the MDL template, and IBShare has its own": p.sparse and shared,
        "IBShare does not go with MX scales": shared and mx,
        "IBShare needs separate cube and vector cores, which Ascend 310P lacks": shared and on_310p,
    }
    return next((reason for reason, applies in broken.items() if applies), None)
