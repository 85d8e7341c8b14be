"""What the CATLASS kernels have in common."""

from importlib.resources import files
from typing import Any

from numpy.typing import ArrayLike

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernel import DeviceProgram, Kernel, Knob, Move
from search_spaces.kernels.catlass import device, space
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
    """Its templates are named after it: `header_templates/NAME.h.j2` and `device_templates/NAME.cpp.j2`."""

    knobs: tuple[Knob, ...] = KNOBS
    moves: tuple[Move, ...] = (space.vary_depth, space.vary_order)
    cores_knob = "cores"
    toolchain_parts = ("CANN", "CATLASS")
    carries_over = True
    has_variants = True
    swizzle_type = "GemmIdentityBlockSwizzle"
    scheduler_names: tuple[str, ...] = ("BlockScheduler",)
    """What the example's source calls its swizzle."""

    def seeds(self, p: Problem, soc: Soc) -> Table:
        return space.output_tiles(p, soc)

    def defaults(self, p: Problem, soc: Soc, given: Tiling) -> Tiling:
        sides = {f"l0_{axis}": given[f"l1_{axis}"] for axis in "mn" if f"l1_{axis}" in given}
        return super().defaults(p, soc, given) | sides

    def native(self, p: Problem, soc: Soc, tiling: Tiling) -> dict[str, Any]:
        l1, l0 = ([tiling[f"{level}_{axis}"] for axis in "mnk"] for level in ("l1", "l0"))
        swizzle = f"{self.swizzle_type}<{tiling['swizzle_offset']}, {tiling['swizzle_direction']}>"
        lines = [
            f"using L1TileShape = {self.shape_type(soc, l1)};",
            f"using L0TileShape = {self.shape_type(soc, l0)};",
            *(f"using {name} = Gemm::Block::{swizzle};" for name in self.scheduler_names),
            f"constexpr uint32_t blockDim = {tiling['cores']};",
        ]
        return {"language": "cpp", "text": "\n".join(lines)}

    def describe(self, tiling: Tiling) -> str:
        text = "{l1_m}x{l1_n}x{l1_k}/{l0_k} swizzle {swizzle_offset},{swizzle_direction} cores {cores}"
        if tiling["split_k"] > 1:
            text += " split {split_k}"
        return text.format_map(tiling)

    def header_template(self) -> str | None:
        path = f"header_templates/{self.name.partition('.')[2]}.h.j2"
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


def tla_shape(sides: list[int]) -> str:
    return f"tla::Shape<{', '.join(f'tla::Int<{side}>' for side in sides)}>"


def example_tiling(p: Problem, soc: Soc, l1_m: int = 128, l1_n: int = 256) -> Tiling:
    """The examples' tiling: 512 bytes of K in L1 and 128 in L0, on all cores."""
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
    """Examples 06 and 42 turn the tile round when both operands are column-major."""
    return example_tiling(p, soc, 256, 128) if p.trans_a and p.trans_b else example_tiling(p, soc)


def ascend950_example_tiling(p: Problem, soc: Soc) -> Tiling:
    """Examples 43, 53 and 54 fill the larger L0C, and launch no core that would have no tile."""
    tiles = ceil_div(p.m, 256) * ceil_div(p.n, 256) * p.batch
    return example_tiling(p, soc, 256, 256) | {"cores": min(tiles, soc.cube_cores)}


def dequantise_slots_bytes(tiling: Tiling) -> int:
    """Each cube writes its int32 tiles into two slots in turn."""
    return 2 * tiling["cores"] * tiling["l1_m"] * tiling["l1_n"] * ACCUMULATOR_BYTES


def tiled_schedule(p: Problem, t: Table, **columns: ArrayLike) -> Schedule:
    """One L1 tile to a task, dealt round-robin in swizzle order."""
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
