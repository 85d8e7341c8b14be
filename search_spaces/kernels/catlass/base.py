"""What the CATLASS kernels have in common."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

from numpy.typing import ArrayLike

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernel import DeviceProgram, Kernel, Knob, Move
from search_spaces.kernels.catlass import device, space
from search_spaces.moves import quick_form, with_quick_form
from search_spaces.problem import Problem
from search_spaces.schedule import Schedule
from search_spaces.soc import ARCH_950, Soc
from search_spaces.table import Table, Tiling, ceil_div

KNOBS = (
    *(Knob(name) for name in ("l1_m", "l1_n", "l1_k", "l0_m", "l0_n", "l0_k")),
    Knob("swizzle_offset", 1, 255),
    Knob("swizzle_direction", 0, 1),
    Knob("split_k", 1, 255),
    Knob("cores", 1, 255),
)
FLOAT_TYPES = {"fp16": ("fp16", "fp32"), "bf16": ("bf16", "fp32"), "fp32": ("fp32",)}
PLAIN_TYPES = {**FLOAT_TYPES, "int8": ("int32",)}
PADDING_EXAMPLE_SCHEDULERS = ("BlockScheduler", "BlockScheduler30", "BlockScheduler31")
"""Examples 06 and 42 choose one of the last two by the shape, so a pasted form has to set both."""


class CatlassKernel(Kernel):
    """A kernel whose tiles are C++ template arguments.

    Its templates are named after it: `header_templates/NAME.h.j2` and `device_templates/NAME.cpp.j2`.
    """

    knobs: tuple[Knob, ...] = KNOBS
    moves: tuple[Move, ...] = (space.vary_depth, space.vary_order)
    cores_knob = "cores"
    toolchain_parts = ("CANN", "CATLASS")
    carries_over = True
    has_variants = True
    swizzle_type = "GemmIdentityBlockSwizzle"
    scheduler_names: tuple[str, ...] = ("BlockScheduler",)
    """What the example's source calls its swizzle."""
    alias_headers: tuple[str, ...] = ("catlass/gemm/block/block_swizzle.hpp",)
    """The CATLASS headers that declare its `type_aliases`."""
    shared_header: str | None = None
    """The NAME of its header template, where it shares one with other kernels."""

    def seeds(self, p: Problem, soc: Soc) -> Table:
        return space.output_tiles(p, soc)

    def defaults(self, p: Problem, soc: Soc, given: Tiling) -> Tiling:
        sides = {f"l0_{axis}": given[f"l1_{axis}"] for axis in "mn" if f"l1_{axis}" in given}
        return super().defaults(p, soc, given) | sides

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        lines = [
            *(f"using {name} = {value};" for name, value in self.type_aliases(soc, tiling).items()),
            f"constexpr uint32_t blockDim = {tiling['cores']};",
            *self.more_native(p, soc, tiling),
            *(f"// Beyond the example: {change}." for change in self.adaptations(p, soc)),
        ]
        return {"language": "cpp", "text": "\n".join(lines)}

    def type_aliases(self, soc: Soc, tiling: Tiling) -> dict[str, str]:
        """Give the C++ types that a tiling fixes at compile time, by the names that the example uses."""
        l1, l0 = ([tiling[f"{level}_{axis}"] for axis in "mnk"] for level in ("l1", "l0"))
        shapes = {"L1TileShape": self.shape_type(soc, l1), "L0TileShape": self.shape_type(soc, l0)}
        return shapes | dict.fromkeys(self.scheduler_names, f"Gemm::Block::{self.scheduler_type(tiling)}")

    def scheduler_type(self, tiling: Tiling) -> str:
        return f"{self.swizzle_type}<{tiling['swizzle_offset']}, {tiling['swizzle_direction']}>"

    def more_native(self, p: Problem, soc: Soc, tiling: Tiling) -> list[str]:
        """Give further lines of C++ to paste, after the aliases and the block count."""
        return []

    def adaptations(self, p: Problem, soc: Soc) -> list[str]:
        """Say what has to change in the example, beyond its types and tiles, before it runs this problem."""
        return []

    def describe(self, tiling: Tiling) -> str:
        text = "{l1_m}x{l1_n}x{l1_k}/{l0_k} swizzle {swizzle_offset},{swizzle_direction} cores {cores}"
        if tiling["split_k"] > 1:
            text += " split {split_k}"
        return text.format_map(tiling)

    def header_template(self) -> str | None:
        path = f"header_templates/{self.shared_header or self.name.partition('.')[2]}.h.j2"
        return f"catlass/{path}" if files(__package__).joinpath(path).is_file() else None

    def device_template(self, p: Problem, soc: Soc) -> str:
        """Name the device template for a problem, without its ending."""
        name = self.name.partition(".")[2]
        return f"{name}_950" if soc.arch == ARCH_950 else name

    def device_refusal(self, p: Problem, soc: Soc) -> str | None:
        return device.refusal(self.device_template(p, soc), p)

    def device_program(self, p: Problem, soc: Soc, tiling: Tiling) -> DeviceProgram:
        return device.program(self, p, soc, tiling)

    def shape_type(self, soc: Soc, sides: list[int]) -> str:
        return f"GemmShape<{', '.join(map(str, sides))}>"


def move_on(convert: Callable[[Problem], Problem], move: Move) -> Move:
    """Give a move, with its quick form, that is made for the converted problem."""

    def converted(form: Move) -> Move:
        return lambda p, soc, t: form(convert(p), soc, t)

    return with_quick_form(converted(quick_form(move)))(converted(move))


def tla_shape(sides: list[int]) -> str:
    return f"tla::Shape<{', '.join(f'tla::Int<{side}>' for side in sides)}>"


def example_tiling(p: Problem, soc: Soc, l1_m: int = 128, l1_n: int = 256) -> Tiling:
    """Give the examples' tiling: 512 bytes of K in L1 and 128 in L0, on all cores."""
    return {
        "l1_m": l1_m,
        "l1_n": l1_n,
        "l1_k": int(512 / p.in_bytes),
        "l0_m": l1_m,
        "l0_n": l1_n,
        "l0_k": int(128 / p.in_bytes),
        "swizzle_offset": space.STOCK_OFFSET,
        "swizzle_direction": space.stock_direction(p),
        "split_k": 1,
        "cores": soc.cube_cores,
    }


def padding_example_tiling(p: Problem, soc: Soc) -> Tiling:
    """Give the tiling of examples 06 and 42, which turn the tile round for two column-major operands."""
    return example_tiling(p, soc, 256, 128) if p.trans_a and p.trans_b else example_tiling(p, soc)


def ascend950_example_tiling(p: Problem, soc: Soc, l1_m: int = 256, l1_n: int = 256) -> Tiling:
    """Give the tiling of Ascend 950's examples, which fill its larger L0C.

    Their tile fills L1 too, so a bias needs half the depth. They launch no core that would have no tile,
    except with groups, whose rows the host does not know.
    """
    tiling = example_tiling(p, soc, l1_m, l1_n)
    if p.bias:
        tiling["l1_k"] //= 2
    if p.groups > 1:
        return tiling | {"swizzle_direction": int(space.task_rows(p) < p.n)}
    return tiling | {"cores": min(ceil_div(p.m, l1_m) * ceil_div(p.n, l1_n) * p.batch, soc.cube_cores)}


def dequantise_slots_bytes(tiling: Tiling) -> int:
    """Give the size of the two slots that each cube writes its int32 tiles into, in turn."""
    return 2 * tiling["cores"] * tiling["l1_m"] * tiling["l1_n"] * ACCUMULATOR_BYTES


def tiled_schedule(p: Problem, t: Table, **columns: ArrayLike) -> Schedule:
    """Give a schedule with one L1 tile to a task, dealt round-robin in swizzle order."""
    common: dict[str, ArrayLike] = {
        "cores": t.cores,
        "task_m": t.l1_m,
        "task_n": t.l1_n,
        "l1_ka": t.l1_k,
        "l0_k": t.l0_k,
        "order": t.swizzle_direction,
        "window_m": t.swizzle_offset,
        "window_n": t.swizzle_offset,
        "split_k": t.split_k,
        "unit_flag": p.dtype != "int8",  # The blocks do not allow it for int8.
    }
    return Schedule.of(p, **(common | columns))
