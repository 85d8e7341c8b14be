"""`catlass.dynamic`: examples 102 and 103, which take their tiles at run time and so need no rebuild."""

from search_spaces.kernels.catlass.dynamic.kernel import Dynamic
from search_spaces.kernels.catlass.dynamic.params import tiling_key
from search_spaces.kernels.catlass.dynamic.variants import Serial

__all__ = ["Dynamic", "Serial", "tiling_key"]
