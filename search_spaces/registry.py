"""Every kernel, by name and by family."""

from search_spaces.errors import FieldError
from search_spaces.kernel import Kernel
from search_spaces.kernels.ascendc.matmul import AscendcMatmul
from search_spaces.kernels.cann.matmul import CannMatmul
from search_spaces.kernels.cann.quant import CannQuant
from search_spaces.kernels.catlass.basic import Basic
from search_spaces.kernels.catlass.dynamic import Dynamic
from search_spaces.kernels.catlass.grouped import Grouped
from search_spaces.kernels.catlass.mx import Mx
from search_spaces.kernels.catlass.optimized import Optimized
from search_spaces.kernels.catlass.quant import Quant
from search_spaces.kernels.catlass.splitk import SplitK
from search_spaces.kernels.catlass.streamk import StreamK
from search_spaces.kernels.pypto.matmul import PyptoMatmul
from search_spaces.values import shown

DEFAULT_FAMILY = "catlass"

KERNELS: dict[str, Kernel] = {
    kernel.name: kernel
    for kernel in (
        Basic(),
        Optimized(),
        SplitK(),
        Quant(),
        Dynamic(),
        StreamK(),
        Grouped(),
        Mx(),
        CannMatmul(),
        CannQuant(),
        AscendcMatmul(),
        PyptoMatmul(),
    )
}


def kernels_named(name: str) -> list[Kernel]:
    """The kernel of that name, or the members of that family."""
    wanted = name.strip().lower()
    found = [kernel for kernel in KERNELS.values() if wanted in (kernel.name, kernel.family)]
    if not found:
        raise FieldError("kernel", f"unknown kernel or family {shown(name)}; kernels: {', '.join(KERNELS)}")
    return found


def get_kernel(name: str) -> Kernel:
    found = kernels_named(name)
    if len(found) > 1:
        names = ", ".join(kernel.name for kernel in found)
        raise FieldError("kernel", f"{shown(name)} is a family; name one of {names}")
    return found[0]
