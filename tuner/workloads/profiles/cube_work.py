"""Tells which of a profile's operators work on the cube, and which rows only repeat another."""

import re
from enum import Enum, auto
from functools import lru_cache

from tuner.workloads.profiles.tasks import Task

_COLLECTIVE = re.compile("allreduce|allgather|reducescatter|all?to?all|dispatch|combine")
_MATMUL = re.compile(
    "matmul|mlaprolog|mlapreprocess|megamoe|fusedlinear|^(add)?mv$"
    "|^compressor|^m?hcpre(v[0-9]|sinkhorn)?$|indexerprolog|^(dynamic)?(rnn|gru|lstm)|^einsum$"
)
_OTHER_ALGORITHM = re.compile(
    "attention|attn|^conv[23]d|^(de|depthwise|extend)conv|lightningindexer|ringmla|^mlakernel|chunk.*(delta|kda)"
)
_VECTOR_HELPER = re.compile("metadata|update$|^hcpresinkhorn$")


class Work(Enum):
    MATMUL = auto()
    """A matmul, or an operator that is built around some."""
    OTHER_ALGORITHM = auto()
    """Attention or a convolution: cube work that is no matmul to tile."""
    UNKNOWN = auto()


@lru_cache(maxsize=4096)
def plain_name(op_type: str) -> str:
    """Drop the case, the separators, and what a kernel's name has around the operator's.

    Examples are `mla_preprocess_0_mix_aic` and `aclnnMatmul_MatMulCommon_MatMulV2`.
    """
    return re.sub(r"^aclnn[a-z0-9]+_[a-z0-9]+_|(_[0-9]+)?(_mix_ai[cv])?$|[\s_]", "", op_type.lower())


@lru_cache(maxsize=4096)
def work_by_name(op_type: str) -> Work:
    name = plain_name(op_type)
    if _VECTOR_HELPER.search(name):
        return Work.UNKNOWN
    # Without its separators, a name such as diff_norm would seem to hold "ffn".
    if _MATMUL.search(name) or re.search("ffn|gmm|gemm", op_type.lower()):
        return Work.MATMUL
    return Work.OTHER_ALGORITHM if _OTHER_ALGORITHM.search(name) else Work.UNKNOWN


def is_ai_cpu_twin(task: Task, core: str) -> bool:
    """Tell the AI CPU task that drives the communication of another task, and lasts as long."""
    name = plain_name(task.op_type)
    if name.endswith("aicpukernel"):
        return True
    return core == "AI_CPU" and work_by_name(task.op_type) is Work.MATMUL and bool(_COLLECTIVE.search(name))
