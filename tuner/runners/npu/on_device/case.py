"""Random operands for a problem, and the check of every element of an output."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch_npu

from .operands import FRACTAL_NZ, TORCH_DTYPES, Operands, is_nz

POOL = 251
"""Each row of A, and each column of B, is drawn at random from this many. So the whole reference is a
small product on the host, and still a misplaced tile shows."""
_GUARD_ELEMENTS = 4096
_CHUNK_ELEMENTS = 1 << 22
_CHUNK_DEPTH = 8192
_INT8_LIMIT = 127


class Case:
    """`problem` holds the problem's fields and `bias_dtype`."""

    def __init__(self, problem: Mapping[str, Any]) -> None:
        p = self.problem = problem
        dtype, self.out_dtype = TORCH_DTYPES[p["dtype"]], TORCH_DTYPES[p["out_dtype"]]
        rows, self._row_of = _drawn(p["batch"], p["m"], p["k"], dtype)
        columns, self._column_of = _drawn(p["batch"], p["n"], p["k"], dtype)
        self._product = torch.zeros(len(rows), len(columns), dtype=torch.float64)
        for start in range(0, p["k"], _CHUNK_DEPTH):
            part = slice(start, start + _CHUNK_DEPTH)
            self._product += rows[:, part].double() @ columns[:, part].double().T
        self._bias = _random((p["n"],), dtype).to(TORCH_DTYPES[p["bias_dtype"]]) if p["bias"] else None
        self._scale = self._token_scale = None
        typical = math.sqrt(p["k"]) / 3 * (1 if dtype.is_floating_point else _INT8_LIMIT**2)
        if p["quant"] != "none":
            # A power of two that brings outputs to about 16, which every output type holds.
            shrink = 2.0 ** -round(math.log2(typical / 16))
            self._scale, typical = _scales(p["n"]) * shrink, typical * shrink
        if p["quant"] == "per_token":
            self._token_scale = _scales(p["m"])
        self._relative, self._absolute = tolerance(self.out_dtype, p["k"], typical)
        a = _stored(rows[self._row_of], p["trans_a"], p["format_a"])
        b = _stored(columns[self._column_of].mT, p["trans_b"], p["format_b"])
        vectors = (self._bias, self._scale, self._token_scale)
        self.operands = Operands(a, b, *(None if vector is None else vector.npu() for vector in vectors))
        self._shape = (*a.shape[:-1], p["n"])

    def poisoned_output(self) -> tuple[torch.Tensor, torch.Tensor]:
        """A new output that is wrong wherever it is not written, and the memory that follows it."""
        size = math.prod(self._shape)
        block = self.operands.a.new_full((size + _GUARD_ELEMENTS,), self._poison, dtype=self.out_dtype)
        return block[:size].view(self._shape), block[size:]

    def fault(self, out: torch.Tensor, guard: torch.Tensor | None = None) -> str | None:
        """What is wrong with the output, or None."""
        if guard is not None:
            after = guard.cpu()
            if not (after.isnan() if after.is_floating_point() else after == self._poison).all():
                return "the kernel wrote past the end of its output"
        got = out.cpu().reshape(-1, self.problem["n"])
        for rows in torch.arange(len(got)).split(max(1, _CHUNK_ELEMENTS // max(got.shape[1], POOL))):
            expected = self._expected(rows)
            allowed = self._absolute + self._relative * expected.abs()
            wrong = ~((got[rows].double() - expected).abs() <= allowed)
            if wrong.any():
                row, column = divmod(int(wrong.byte().argmax()), got.shape[1])
                return (
                    f"row {int(rows[row])}, column {column} is {float(got[rows[row], column]):.6g}, "
                    f"not {float(expected[row, column]):.6g} within {float(allowed[row, column]):.2g}"
                )
        return None

    @property
    def _poison(self) -> float:
        return math.nan if self.out_dtype.is_floating_point else int(torch.iinfo(self.out_dtype).min)

    def _expected(self, rows: torch.Tensor) -> torch.Tensor:
        """Rows of the output, numbered through the whole batch."""
        m = self.problem["m"]
        expected = self._product[self._row_of.flatten()[rows]].gather(1, self._column_of[rows // m])
        if self._bias is not None:
            expected += self._bias
        if self._scale is not None:
            expected *= self._scale
        if self._token_scale is not None:
            expected *= self._token_scale[rows % m, None]
        return expected.clamp(-128, 127) if self.out_dtype == torch.int8 else expected


def tolerance(out_dtype: torch.dtype, k: int, typical: float) -> tuple[float, float]:
    """Relative and absolute: a rounding or two to the output type, and the drift of K fp32 additions."""
    if not out_dtype.is_floating_point:
        return 0.0, float(out_dtype == torch.int8)
    rounding = torch.finfo(out_dtype).eps
    return rounding, typical * (rounding + 8 * math.sqrt(k) * torch.finfo(torch.float32).eps)


def _random(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        return (torch.rand(shape) * 2 - 1).to(dtype)
    return torch.randint(-_INT8_LIMIT, _INT8_LIMIT + 1, shape, dtype=dtype)


def _drawn(batch: int, count: int, k: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """A pool of vectors, and the one that each row or column of each matrix is."""
    size = min(POOL, batch * count)
    return _random((size, k), dtype), torch.randperm(batch * count).view(batch, count) % size


def _scales(count: int) -> torch.Tensor:
    """From 0.5 to 1.5, in steps coarse enough to survive the 19-bit scales of the fixpipe."""
    return torch.randint(32, 96, (count,)) / 64


def _stored(matrices: torch.Tensor, transposed: bool, storage_format: str) -> torch.Tensor:
    """On the device, laid out as the problem says, and without a batch of one."""
    matrices = matrices.squeeze(0)
    stored = (matrices.mT if transposed else matrices).contiguous().npu()
    if storage_format == "nz":
        stored = torch_npu.npu_format_cast(stored, FRACTAL_NZ)
        if not is_nz(stored):
            raise RuntimeError("torch_npu left an operand in ND when asked for NZ")
    return stored.mT if transposed else stored
