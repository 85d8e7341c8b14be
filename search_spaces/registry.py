"""Every kernel, by name and by family."""

import re
from functools import lru_cache

from search_spaces.errors import FieldError
from search_spaces.kernel import Kernel
from search_spaces.kernels.ascendc.matmul import AscendcMatmul
from search_spaces.kernels.cann.grouped import CannGrouped
from search_spaces.kernels.cann.matmul import CannMatmul
from search_spaces.kernels.cann.quant import CannQuant
from search_spaces.kernels.catlass.aswt import BasicAswt, QuantAswt
from search_spaces.kernels.catlass.basic import Basic
from search_spaces.kernels.catlass.dynamic import Dynamic
from search_spaces.kernels.catlass.grouped import Grouped
from search_spaces.kernels.catlass.mx import Mx, MxA8W4
from search_spaces.kernels.catlass.optimized import Optimized
from search_spaces.kernels.catlass.quant import Quant, QuantBias
from search_spaces.kernels.catlass.quant_splitk import QuantSplitK
from search_spaces.kernels.catlass.single_core_splitk import SingleCoreSplitK
from search_spaces.kernels.catlass.splitk import SplitK
from search_spaces.kernels.catlass.streamk import StreamK
from search_spaces.kernels.catlass.w4a8_msd import W4A8Msd
from search_spaces.kernels.catlass.widening import W4A8, W8A16
from search_spaces.kernels.pypto.matmul import PyptoMatmul
from search_spaces.kernels.triton.matmul import TritonMatmul
from search_spaces.values import shown

DEFAULT_FAMILY = "catlass"

_BUILT_IN: tuple[Kernel, ...] = (
    Basic(),
    Optimized(),
    SplitK(),
    Quant(),
    Dynamic(),
    StreamK(),
    Grouped(),
    Mx(),
    SingleCoreSplitK(),
    QuantSplitK(),
    QuantBias(),
    BasicAswt(),
    QuantAswt(),
    MxA8W4(),
    W8A16(),
    W4A8(),
    W4A8Msd(),
    CannMatmul(),
    CannQuant(),
    CannGrouped(),
    AscendcMatmul(),
    PyptoMatmul(),
    TritonMatmul(),
)
BUILT_IN_FAMILIES = frozenset(kernel.family for kernel in _BUILT_IN)
KERNELS: dict[str, Kernel] = {kernel.name: kernel for kernel in _BUILT_IN}
"""`register` adds to it at any time, so read it when it is needed and keep no copy."""
_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}\.[a-z][a-z0-9_]{0,39}")


def register(kernel: Kernel) -> None:
    """Add a kernel to this process, or replace an added one of the same name."""
    if not _NAME.fullmatch(kernel.name):
        raise FieldError("name", f"{shown(kernel.name)} is not family.name in lower case, such as acme.gemm")
    if kernel.family in BUILT_IN_FAMILIES:
        raise FieldError("name", f"{kernel.family} is a built-in family: choose a name of your own")
    KERNELS[kernel.name] = kernel
    kernels_named.cache_clear()


def unregister(name: str) -> None:
    """Take an added kernel away again. What is stored for it stays."""
    if KERNELS[name] in added_kernels():
        del KERNELS[name]
        kernels_named.cache_clear()


def added_kernels() -> list[Kernel]:
    """Give the kernels that were registered after start-up, for another process to register too."""
    return [kernel for kernel in list(KERNELS.values()) if kernel.family not in BUILT_IN_FAMILIES]


def kernel_and_family_names() -> list[str]:
    return sorted({name for kernel in list(KERNELS.values()) for name in (kernel.name, kernel.family)})


def bank_kernels() -> dict[str, Kernel]:
    """Give the kernels that CANN tiles from a knowledge bank, by their operators' names."""
    return {kernel.bank_operator: kernel for kernel in _BUILT_IN if kernel.bank_operator}


@lru_cache(256)
def kernels_named(name: str) -> tuple[Kernel, ...]:
    """Give the kernel of that name, or the members of that family."""
    wanted = name.strip().lower()
    found = tuple(kernel for kernel in list(KERNELS.values()) if wanted in (kernel.name, kernel.family))
    if not found:
        known = ", ".join(KERNELS)
        if wanted.partition(".")[0] not in BUILT_IN_FAMILIES:
            known += ". A kernel of your own is known once a command has been given its file as --kernel"
        raise FieldError("kernel", f"unknown kernel or family {shown(name)}; kernels: {known}")
    return found


def get_kernel(name: str) -> Kernel:
    found = kernels_named(name)
    if len(found) > 1:
        names = ", ".join(kernel.name for kernel in found)
        raise FieldError("kernel", f"{shown(name)} is a family; name one of {names}")
    return found[0]
