"""What CANN's own operators have in common: a tiling is a row of a knowledge bank."""

from typing import Any

from search_spaces.kernel import Kernel
from search_spaces.kernels.cann.bank_key import native_row
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import Tiling


class CannKernel(Kernel):
    bank_operator: str
    toolchain_parts = ("CANN", "torch_npu")
    header_refusal = "CANN's own operators read a bank: use `export cann-bank`"

    def stock(self, p: Problem, soc: Soc) -> None:
        return None

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        return native_row(self.bank_operator, p, soc, tiling)
