"""The fields of a `TCubeTiling`, which a MatMulV3 bank row and a custom operator both set."""

from search_spaces.kernel import Knob
from search_spaces.problem import MAX_DIMENSION
from search_spaces.table import Tiling

LONGEST_ROW = 65535
"""Of an ND operand that the cube copies by itself."""
CUBE_KNOBS = (
    Knob("usedCoreNum"),
    *(Knob(f"singleCore{axis}", 1, 2 * MAX_DIMENSION - 1) for axis in "MNK"),
    *(Knob(name) for name in ("baseM", "baseN", "baseK", "depthA1", "depthB1", "stepM", "stepN")),
    Knob("iterateOrder", 0, 1),
    Knob("stepKa"),
    Knob("stepKb"),
    *(Knob(f"dbL0{buffer}", 1, 2) for buffer in "ABC"),
)


def describe_cube_tiling(tiling: Tiling) -> str:
    return "{baseM}x{baseN}x{baseK} steps {stepKa},{stepKb} cores {usedCoreNum}".format_map(tiling)
