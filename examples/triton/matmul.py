"""A Triton-Ascend matmul with the knobs of `triton.matmul`. It has not run on an NPU."""

import torch
import triton
import triton.language as tl


@triton.jit
def matmul_kernel(
    a, b, c, m, n, k, a_row_step, a_depth_step, b_depth_step, b_column_step,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    CORES: tl.constexpr, SWIZZLE_GROUP: tl.constexpr, SWIZZLE_DIRECTION: tl.constexpr,
):  # fmt: skip
    blocks_m, blocks_n = tl.cdiv(m, BLOCK_M), tl.cdiv(n, BLOCK_N)
    # One program runs on each cube core, and takes every CORES-th block of the output.
    for block in range(tl.program_id(0), blocks_m * blocks_n, CORES):
        if SWIZZLE_DIRECTION == 0:
            i, j = tl.swizzle2d(block // blocks_n, block % blocks_n, blocks_m, blocks_n, SWIZZLE_GROUP)
        else:
            j, i = tl.swizzle2d(block // blocks_m, block % blocks_m, blocks_n, blocks_m, SWIZZLE_GROUP)
        rows = (i * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
        columns = (j * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
        total = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
        for start in range(0, k, BLOCK_K):
            depths = start + tl.arange(0, BLOCK_K)
            across, down = depths[None, :], depths[:, None]
            left = tl.load(a + rows * a_row_step + across * a_depth_step, (rows < m) & (across < k), 0.0)
            right = tl.load(
                b + down * b_depth_step + columns * b_column_step, (down < k) & (columns < n), 0.0
            )
            total = tl.dot(left, right, total)
        tl.store(c + rows * n + columns, total.to(c.dtype.element_ty), (rows < m) & (columns < n))


def prepare(problem, knobs):
    """Give Tilewright the call to check and time for one tiling."""
    m, n, k = problem["m"], problem["n"], problem["k"]
    constants = {name.upper(): value for name, value in knobs.items()}

    def multiply(a, b):
        c = a.new_empty((m, n), dtype=torch.float32 if problem["out_dtype"] == "fp32" else a.dtype)
        matmul_kernel[(knobs["cores"],)](a, b, c, m, n, k, *a.stride(), *b.stride(), **constants)
        return c

    return multiply
