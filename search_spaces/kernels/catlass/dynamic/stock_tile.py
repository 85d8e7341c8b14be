"""The first step of the examples' own heuristic: the L1 tile, by layout."""

from dataclasses import dataclass, replace

from search_spaces.dtypes import ACCUMULATOR_BYTES
from search_spaces.kernels.catlass.padding import STRIDE_LIMIT
from search_spaces.kernels.catlass.rules import alignment
from search_spaces.problem import Problem
from search_spaces.soc import Soc
from search_spaces.table import ceil_div, round_up

WIDE, TALL = (128, 256), (256, 128)


@dataclass(frozen=True)
class _Grid:
    """An output cut into tiles. Each method changes the rows; `turned` makes it change the columns."""

    m: int
    n: int
    rows: int
    columns: int
    step: int
    soc: Soc

    @property
    def tile(self) -> tuple[int, int]:
        return self.rows, self.columns

    def count(self, rows: int, columns: int) -> int:
        return ceil_div(self.m, rows) * ceil_div(self.n, columns)

    @property
    def slots(self) -> int:
        """The tiles that the waves have room for."""
        return round_up(self.count(*self.tile), self.soc.cube_cores)

    def saves_wave(self, rows: int, columns: int) -> bool:
        return self.count(rows, columns) <= self.slots - self.soc.cube_cores

    def cut(self, rows: int, columns: int) -> "_Grid":
        return _Grid(self.m, self.n, rows, columns, self.step, self.soc)

    def turned(self) -> "_Grid":
        return replace(self, m=self.n, n=self.m, rows=self.columns, columns=self.rows)

    def clipped(self) -> "_Grid":
        return self.cut(
            min(self.rows, round_up(self.m, self.step)), min(self.columns, round_up(self.n, self.step))
        )

    def shrunk(self, least: int) -> "_Grid":
        """The fewest rows that need no more waves."""
        rows, slots = self.rows, self.slots
        while rows > least and self.count(rows - self.step, self.columns) <= slots:
            rows -= self.step
        return self.cut(rows, self.columns).clipped()

    def grown(self) -> "_Grid":
        """The most rows that fit, if they save a wave."""
        rows = self.rows
        while _fits(self.soc, rows + self.step, self.columns, 256):
            rows += self.step
        return self.cut(rows, self.columns) if self.saves_wave(rows, self.columns) else self

    def balanced(self, rows_first: bool) -> "_Grid":
        if rows_first:
            return self.shrunk(64).turned().shrunk(64).turned()
        return self.turned().shrunk(64).turned().shrunk(64)


def _fits(soc: Soc, rows: int, columns: int, depth: int) -> bool:
    """Two buffers of 2-byte elements: example 103 sizes its int8 so too."""
    return (
        4 * depth * (rows + columns) <= soc.l1_bytes and rows * columns * ACCUMULATOR_BYTES <= soc.l0c_bytes
    )


def _input_share(p: Problem) -> float:
    """Input elements for each one of output, from 32-bit products that wrap as the examples' do."""
    inputs, outputs = (p.m + p.n) * p.k % 2**32, p.m * p.n % 2**32
    return inputs / outputs if outputs else inputs * float("inf")


def _rows_contiguous(grid: _Grid, k: int) -> _Grid:
    """Neither operand is transposed."""
    if max(k, grid.n) >= STRIDE_LIMIT:
        return grid
    if grid.n < 256:
        return grid.cut(grid.rows, round_up(grid.n, grid.step)).grown().shrunk(32)
    return grid.cut(64, 512) if k <= 128 and grid.saves_wave(64, 512) else grid.shrunk(32)


def _k_contiguous(grid: _Grid, tall: bool) -> _Grid:
    """Only B is transposed."""
    grid = grid.balanced(rows_first=tall)
    if grid.m < grid.n:
        return grid.turned().grown().turned().balanced(rows_first=True)
    return grid.grown().balanced(rows_first=False)


def _k_strided(grid: _Grid) -> _Grid:
    """Only A is transposed."""
    rows, columns = grid.clipped().tile
    tiles, cores = grid.count(rows, columns), grid.soc.cube_cores
    if tiles <= cores // 4:
        rows, columns = rows // 2, columns // 2
    elif tiles <= cores // 2:
        rows, columns = (rows // 2, columns) if rows > columns else (rows, columns // 2)
    return grid.cut(*(max(side // grid.step, 1) * grid.step for side in (rows, columns)))


def _output_tile(p: Problem, soc: Soc) -> tuple[int, int]:
    grid = _Grid(p.m, p.n, *WIDE, alignment(p), soc)
    share = _input_share(p)
    store_bound = share < 0.1 and p.n >= 256
    if not p.trans_a and not p.trans_b:
        return _rows_contiguous(grid, p.k).tile
    if p.trans_a and p.trans_b:
        return WIDE if store_bound else _rows_contiguous(grid.turned().cut(*WIDE), p.k).turned().tile
    if max(p.a_stride, p.b_stride) >= STRIDE_LIMIT:
        return WIDE if p.m < p.n or store_bound else TALL
    tall = p.m > p.n and (share > 0.1 or p.n < 256)
    grid = grid.cut(*TALL) if tall else grid
    return (_k_contiguous(grid, tall) if p.trans_b else _k_strided(grid)).tile


def stock_tile(p: Problem, soc: Soc) -> tuple[int, int, int]:
    rows, columns = _output_tile(p, soc)
    return rows, columns, next(k for k in (1024, 512, 256, 128) if _fits(soc, rows, columns, k))
