"""Random operands for a problem, and the check of every element of an output."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch_npu

from tilewright_client._npu.operands import FRACTAL_NZ, TORCH_DTYPES, Operands, is_nz

POOL = 251
"""Each row of A, and each column of B, is drawn at random from this many. So the whole reference is a
small product on the host, and still a misplaced tile shows."""
_GUARD_ELEMENTS = 4096
_CHUNK_ELEMENTS = 1 << 22
_CHUNK_DEPTH = 8192
_INT8_LIMIT = 127


class Case:
    """One problem's operands on the device. `problem` holds its fields, `bias_dtype` and `loaded_groups`."""

    def __init__(self, problem: Mapping[str, Any]) -> None:
        p = self.problem = problem
        dtype, self.out_dtype = TORCH_DTYPES[p["dtype"]], TORCH_DTYPES[p["out_dtype"]]
        rows, self._row_of = _drawn(p["batch"], p["m"], p["k"], dtype)
        columns, self._column_of = _drawn(p["batch"] * p["groups"], p["n"], p["k"], dtype)
        per_column = (p["groups"], p["n"]) if p["groups"] > 1 else (p["n"],)
        self._product = torch.zeros(len(rows), len(columns), dtype=torch.float64)
        for start in range(0, p["k"], _CHUNK_DEPTH):
            part = slice(start, start + _CHUNK_DEPTH)
            self._product += rows[:, part].double() @ columns[:, part].double().T
        self._bias = _random(per_column, dtype).to(TORCH_DTYPES[p["bias_dtype"]]) if p["bias"] else None
        self._scale = self._token_scale = None
        typical = math.sqrt(p["k"]) / 3 * (1 if dtype.is_floating_point else _INT8_LIMIT**2)
        if p["quant"] != "none":
            # A power of two that brings outputs to about 16, which every output type holds.
            shrink = 2.0 ** -round(math.log2(typical / 16))
            self._scale, typical = _scales(per_column) * shrink, typical * shrink
        if p["quant"] == "per_token":
            self._token_scale = _scales((p["m"],))
        self._relative, self._absolute = tolerance(self.out_dtype, p["k"], typical)
        a = _stored(rows[self._row_of], p["trans_a"], p["format_a"])
        b = _stored(columns[self._column_of].mT, p["trans_b"], p["format_b"])
        vectors = (self._bias, self._scale, self._token_scale)
        self.operands = Operands(a, b, *(None if vector is None else vector.npu() for vector in vectors))
        self._shape = (*a.shape[:-1], p["n"])
        self._matrix_of = torch.arange(p["batch"] * p["m"]) // p["m"]
        """Which B each row of the output is multiplied by."""
        self.share_rows(skewed=False)

    def share_rows(self, skewed: bool) -> None:
        """Deal the rows out to the groups, if there are any."""
        p = self.problem
        if p["groups"] > 1:
            rows = group_rows(p["m"], p["groups"], p["loaded_groups"], skewed)
            self._matrix_of = torch.arange(p["groups"]).repeat_interleave(rows)
            self.operands = self.operands._replace(group_rows=rows.npu())

    def served_operands(self) -> Operands:
        """Give the operands with the bias and the scales in the types that a served model holds them in."""
        operands, p = self.operands, self.problem
        bias, scale, is_grouped = operands.bias, operands.scale, p["groups"] > 1
        packed_for = ("int8",) if is_grouped else ("fp16", "int8")
        if bias is not None and operands.a.is_floating_point() and not is_grouped:
            bias = bias.to(operands.a.dtype)
        if scale is not None and p["out_dtype"] == "bf16" and (is_grouped or p["quant"] == "per_token"):
            scale = scale.bfloat16()
        elif scale is not None and p["quant"] == "per_channel" and p["out_dtype"] in packed_for:
            # Otherwise every call would convert the scales first, which a deployed model does once.
            scale = torch_npu.npu_trans_quant_param(scale.flatten()).view(scale.shape)
        return operands._replace(bias=bias, scale=scale)

    def poisoned_output(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Give a new output that is wrong wherever it is not written, and the memory that follows it."""
        size = math.prod(self._shape)
        block = self.operands.a.new_full((size + _GUARD_ELEMENTS,), self._poison, dtype=self.out_dtype)
        return block[:size].view(self._shape), block[size:]

    def fault(self, out: torch.Tensor, guard: torch.Tensor | None = None) -> str | None:
        """Say what is wrong with the output, or give None."""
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
        """Give these rows of the output, numbered through the whole batch."""
        m, matrices = self.problem["m"], self._matrix_of[rows]
        expected = self._product[self._row_of.flatten()[rows]].gather(1, self._column_of[matrices])
        if self._bias is not None:
            expected += self._bias[matrices] if self._bias.dim() > 1 else self._bias
        if self._scale is not None:
            expected *= self._scale[matrices] if self._scale.dim() > 1 else self._scale
        if self._token_scale is not None:
            expected *= self._token_scale[rows % m, None]
        return expected.clamp(-128, 127) if self.out_dtype == torch.int8 else expected


def group_rows(m: int, groups: int, loaded: int, skewed: bool) -> torch.Tensor:
    """Give each group's rows. The loaded groups lie evenly among the rest, and each has at least one row.

    A skewed load follows Zipf's law: the i-th loaded group gets 1/i as many further rows as the first.
    """
    ranks = torch.arange(1, loaded + 1, dtype=torch.float64)
    shares = (1 / ranks).cumsum(0) if skewed else ranks
    ends = (ranks + (m - loaded) * shares / shares[-1]).round().long()
    rows = torch.zeros(groups, dtype=torch.int64)
    rows[torch.arange(loaded) * groups // loaded] = ends.diff(prepend=ends.new_zeros(1))
    return rows


def tolerance(out_dtype: torch.dtype, k: int, typical: float) -> tuple[float, float]:
    """Give the relative and the absolute: a rounding or two, and the drift of K fp32 additions."""
    if not out_dtype.is_floating_point:
        return 0.0, float(out_dtype == torch.int8)
    rounding = torch.finfo(out_dtype).eps
    return rounding, typical * (rounding + 8 * math.sqrt(k) * torch.finfo(torch.float32).eps)


def _random(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        return (torch.rand(shape) * 2 - 1).to(dtype)
    return torch.randint(-_INT8_LIMIT, _INT8_LIMIT + 1, shape, dtype=dtype)


def _drawn(batch: int, count: int, k: int, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """Give a pool of vectors, and the one that each row or column of each matrix is."""
    size = min(POOL, batch * count)
    return _random((size, k), dtype), torch.randperm(batch * count).view(batch, count) % size


def _scales(shape: tuple[int, ...]) -> torch.Tensor:
    """Draw from 0.5 to 1.5, in steps coarse enough for bf16 and for the fixpipe's 19 bits to hold."""
    return torch.randint(32, 96, shape) / 64


def _stored(matrices: torch.Tensor, transposed: bool, storage_format: str) -> torch.Tensor:
    """Put them on the device, laid out as the problem says, and without a batch of one."""
    matrices = matrices.squeeze(0)
    stored = (matrices.mT if transposed else matrices).contiguous().npu()
    if storage_format == "nz":
        stored = torch_npu.npu_format_cast(stored, FRACTAL_NZ)
        if not is_nz(stored):
            raise RuntimeError("torch_npu left an operand in ND when asked for NZ")
    return stored.mT if transposed else stored
