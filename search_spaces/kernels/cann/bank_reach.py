"""Whether a row in CANN's knowledge bank can change how a call is tiled.

This follows CANN's open source. Part of the routing is closed, and none of it was seen on a device.
"""

from dataclasses import dataclass
from typing import Literal

from search_spaces import Problem, Soc
from search_spaces.dtypes import FLOATS, INTEGERS
from search_spaces.kernels.cann.bank_key import MATMUL, QUANT_MATMUL, info_dict
from search_spaces.soc import ARCH_950, ARCH_A2
from search_spaces.table import ceil_div, round_up

Verdict = Literal["yes", "no", "unknown"]
VERDICTS: tuple[Verdict, ...] = ("yes", "unknown", "no")
_KIB = 1024


@dataclass(frozen=True)
class Reach:
    verdict: Verdict
    why: str


def bank_reach(p: Problem, soc: Soc, op_type: str = "") -> Reach:
    """Judge one problem. `op_type` is the operator that a profile shows it to have run as."""
    if soc.arch == ARCH_950:
        return Reach("no", f"the tilers of {soc.arch_title} consult no bank")
    if soc.arch != ARCH_A2:
        return Reach("no", "banks are written only for A2 and A3")
    if p.groups > 1:
        return Reach("no", "GroupedMatmul has no bank")
    if p.dtype not in FLOATS + INTEGERS or p.sparse:
        return Reach("no", "no operator with a bank takes these operands")
    op = MATMUL if p.dtype in FLOATS else QUANT_MATMUL
    reach = _float_reach(p, op_type) if op == MATMUL else _quant_reach(p, soc)
    if reach.verdict != "no" and not info_dict(op, p)["k_align_flag"]:
        return Reach("no", "K is unaligned, so a row would also be used, wrongly, for other values of K")
    return reach


def _float_reach(p: Problem, op_type: str) -> Reach:
    ran_as = op_type.lower().split("/") if op_type else []
    if p.batch > 1 or (ran_as and all("batch" in name for name in ran_as)):
        return Reach("no", "batched operators have no bank")
    if ran_as == [MATMUL.lower()]:
        return Reach("yes", "it ran as MatMulV3")
    if MATMUL.lower() in ran_as:
        return Reach("unknown", "only some of its calls ran as MatMulV3")
    if ran_as:
        return Reach("no", f"it ran as {op_type}, not MatMulV3")
    if p.dtype == "fp32" and p.format_b == "nz":
        return Reach("yes", "fp32 with an NZ weight always goes to MatMulV3")
    if p.format_a == "nz":
        return Reach("no", "an NZ A goes to MatMulV2")
    if _keeps_a_in_l1(p):
        return Reach("yes", "a short M with this K and N always goes to MatMulV3")
    return Reach("unknown", "closed code picks MatMulV2 or MatMulV3; a profile shows which")


def _keeps_a_in_l1(p: Problem) -> bool:
    plain = p.dtype != "fp32" and not p.trans_a and p.format_b == p.format_c == "nd"
    return (
        plain and p.m <= 256 and 9216 <= p.k <= 20480 and 9216 < p.n <= 32768 and p.k % 128 == p.n % 128 == 0
    )


def _quant_reach(p: Problem, soc: Soc) -> Reach:
    if _takes_basic_template(p, soc):
        return Reach("no", "QuantBatchMatmulV3's basic template takes it, and consults no bank")
    if _retiled_after_query(p, soc):
        return Reach(
            "unknown", "QuantBatchMatmulV3 may overwrite the row for a short M with a large NZ weight"
        )
    return Reach("unknown", "it gets QuantBatchMatmulV3's legacy template, whose bank query is closed code")


def _takes_basic_template(p: Problem, soc: Soc) -> bool:
    """The open part of the operator's `CheckUseBasicTiling`, in its order."""
    if p.format_a == "nz":
        return False
    if soc.cube_cores not in (20, 24):
        return True
    if p.batch > 1:
        return False
    if p.dtype == "int4":
        return True
    if min(p.m, p.n) <= 512 and max(p.m, p.n) <= 1024:
        return False
    deep_decode = p.m <= 16 and 13000 <= p.k <= 18944 and p.n >= 1500 and p.out_dtype in ("fp16", "bf16")
    if deep_decode and soc.name.startswith("Ascend910B"):
        return True
    if p.m <= 256 and (p.quant == "per_token" or p.out_dtype == "bf16"):
        return False
    return _is_nz_decode(p, soc) or not _gains_from_staying_in_l1(p, soc)


def _is_nz_decode(p: Problem, soc: Soc) -> bool:
    if p.m > 64 or p.trans_a or p.trans_b or p.format_b != "nz" or p.k % 128:
        return False
    cores = soc.cube_cores
    if 64 <= round_up(ceil_div(p.n, cores), 32) <= (256 if p.bias else 512):
        return True
    tiles, a_bytes = ceil_div(p.n, 256), p.m * p.k
    if p.m > 16 or tiles <= cores or a_bytes >= 96 * _KIB:
        return False
    reloads_little = p.n >= 8 * p.k and ceil_div(tiles, cores) * a_bytes <= 96 * _KIB
    return reloads_little or not 0 < tiles % cores < cores // 2


def _gains_from_staying_in_l1(p: Problem, soc: Soc) -> bool:
    short, long = sorted((p.m, p.n))
    if short <= 256 or (p.k < 1024 and p.least_bytes <= 0.8 * soc.l2_bytes):
        return True
    resident_bytes = (128 if short < 512 else round_up(short, 16)) * round_up(p.k, 32)
    if resident_bytes > 448 * _KIB:
        return False
    wide, stride = (not p.trans_b, p.a_stride) if p.m <= p.n else (p.trans_a, p.b_stride)
    reloads = ceil_div(long, soc.cube_cores * (128 if wide else 64)) - 1
    return reloads * resident_bytes > 160 * _KIB or stride % 128 != 0


def _retiled_after_query(p: Problem, soc: Soc) -> bool:
    layout = (p.quant, p.out_dtype, p.format_b) == ("per_token", "bf16", "nz")
    plain = not (p.trans_a or p.trans_b or p.bias)
    return soc.cube_cores == 24 and layout and plain and p.m <= 256 and p.k >= 4096 and p.n >= 7168
