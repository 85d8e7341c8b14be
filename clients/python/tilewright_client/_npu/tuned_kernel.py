"""One winner in a running process: its launch, the check of its first use, and its cost on the host."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

import torch

from .describing import problem_of_call
from .launcher import Launcher, kernel_operands
from .operands import Operands
from .winners import CallProblem, Winner

Former = Callable[..., torch.Tensor]
"""torch_npu's way to make a call. It takes the `Operands`, and by keyword the numbers of a winner that
has no library."""

_REHEARSALS = 5
_UNREHEARSED_US = 5.0
"""An allowance for what a rehearsal leaves out: the dispatcher's call into Python, and the launch itself."""
_COMPARED_AT_ONCE = 1 << 22
_INT8_BOUND = 127
_PRIME = 32749


class TunedKernel:
    def __init__(self, winner: Winner) -> None:
        self.winner = winner
        self.library = ""
        self.is_checked = False
        self.fault: str | None = None
        """Why it may never be used, as a reason of `stats()`."""
        self.host_cost_us = 0.0
        self.unchecked_calls = 0
        self._launchers: dict[int, Launcher] = {}

    def run(
        self,
        problem: CallProblem,
        operands: Operands,
        out_dtype: torch.dtype,
        former: Former,
        out: torch.Tensor | None = None,
        rehearse: bool = False,
    ) -> torch.Tensor:
        """Queue the kernel on the current stream. It never waits for the device or copies from the host."""
        a = operands.a
        if not self.winner.program:
            return a if rehearse else former(operands, **self.winner.numbers)
        with torch.npu.device(a.device):
            launcher = self._launchers.get(problem.m) or self._new_launcher(problem)
            if out is None:
                out = a.new_empty((*a.shape[:-1], problem.n), dtype=out_dtype)
            launcher(kernel_operands(operands), out, launcher.new_workspace(out), rehearse)
        return out

    def gives(self, expected: torch.Tensor, problem: CallProblem, operands: Operands, former: Former) -> bool:
        """Run once, into an output that starts out wrong, and compare every element."""
        poison = math.nan if expected.is_floating_point() else torch.iinfo(expected.dtype).min
        out = operands.a.new_full(expected.shape, poison, dtype=expected.dtype)
        return _agree(self.run(problem, operands, expected.dtype, former, out), expected, problem.k)

    def measure_host_cost(
        self, problem: CallProblem, operands: Operands, out_dtype: torch.dtype, former: Former
    ) -> None:
        times_s = []
        for _ in range(_REHEARSALS):
            started = time.perf_counter()
            problem_of_call(operands, out_dtype)
            self.run(problem, operands, out_dtype, former, rehearse=True)
            times_s.append(time.perf_counter() - started)
        self.host_cost_us = 1e6 * min(times_s) + _UNREHEARSED_US

    def _new_launcher(self, problem: CallProblem) -> Launcher:
        # The sizes are always the call's own, so no list of winners can send a kernel past a tensor's end.
        sizes = {name: getattr(problem, name) for name in ("m", "n", "k", "batch", "groups")}
        launcher = self._launchers[problem.m] = Launcher(self.library, {**self.winner.numbers, **sizes})
        return launcher


def trial_operands(problem: CallProblem, operands: Operands) -> Operands:
    """Keep the call's weights, and put scattered activations and an even load in place of its own.

    A server's first calls are warm-ups, whose activations are zeros or rubbish and would prove nothing.
    """
    a = operands.a
    if problem.format_a == "nd":
        values = _noise(a, 2 if a.is_floating_point() else 2 * _INT8_BOUND, centre=0)
        a = values.as_strided(a.shape, a.stride())
    trial = operands._replace(a=a)
    if operands.token_scale is not None:
        trial = trial._replace(token_scale=_noise(operands.token_scale, 1, centre=1) / _INT8_BOUND)
    if operands.group_list is None:
        return trial
    bounds = torch.arange(problem.groups + 1, device=a.device) * problem.m // problem.groups
    if operands.group_rows is None:
        return trial._replace(group_ends=bounds[1:].clone())
    return trial._replace(group_rows=bounds[1:] - bounds[:-1])


def _noise(like: torch.Tensor, width: float, centre: float) -> torch.Tensor:
    """Give as many scattered numbers as a tensor has, and draw none of the program's random numbers."""
    steps = torch.arange(_PRIME, dtype=torch.int32, device=like.device)
    pattern = (((steps * steps % _PRIME) / _PRIME - 0.5) * width + centre).to(like.dtype)
    return pattern.repeat(like.numel() // _PRIME + 2)[_PRIME // 3 :][: like.numel()].clone()


def is_telling(expected: torch.Tensor) -> bool:
    """Say whether a wrong kernel would differ from this product. With weights of zero it might not."""
    return 0 < float(expected.abs().max()) < math.inf


def _agree(got: torch.Tensor, expected: torch.Tensor, k: int) -> bool:
    """Allow a few roundings to the output type, and the drift of K fp32 additions in another order."""
    if not expected.is_floating_point():
        return bool(torch.equal(got, expected))
    slack = 2 * torch.finfo(expected.dtype).eps + 16 * math.sqrt(k) * torch.finfo(torch.float32).eps
    for got_part, part in zip(*(each.flatten().split(_COMPARED_AT_ONCE) for each in (got, expected))):
        size = part.float().abs()
        if not ((got_part.float() - part.float()).abs() <= slack * (size + size.mean())).all():
            return False
    return True
