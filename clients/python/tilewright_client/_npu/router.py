"""Decides for each call between a tuned kernel and torch_npu's."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable

import torch
import torch_npu
from torch_npu.npu.utils import get_cann_version

from .build import CompileError, SetupError, StaleError
from .describing import can_write_into, problem_of_call
from .launcher import load_library
from .operands import Operands, is_capturing, is_nz
from .tally import (
    FAILED_LAUNCH,
    MOST_COUNTS,
    NO_LIBRARY,
    NO_WINNER,
    OTHER_CHIP,
    SMALL_GAIN,
    STALE,
    TAKEN,
    UNCHECKED,
    UNSUPPORTED,
    WRONG_RESULT,
    Count,
    Tally,
)
from .tuned_kernel import Former, TunedKernel, is_telling, trial_operands
from .winners import CallProblem, ChipWinners, Winner, Winners


class Router:
    """Touches no device until its first call, since a server makes one before it has chosen its NPU.

    Args:
        winners: What may be launched. None where a service has not answered yet.
        library_of: Gives the path of a winner's library, or raises `SetupError`.
        between: Whether to take the Ms between two measured ones that the same tiling won.
        host_cost_us: What an eager call must gain. None measures it for each kernel.
        on_first_call: Told the chip's name, once in each process.
    """

    def __init__(
        self,
        winners: Winners | None,
        library_of: Callable[[Winner], str],
        between: bool = False,
        host_cost_us: float | None = None,
        on_first_call: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._winners, self._library_of, self._between = winners, library_of, between
        self._host_cost_us, self._on_first_call = host_cost_us, on_first_call
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forget the device and the counts, as a forked child must."""
        self.tally = Tally()
        self.passed_on: dict[Hashable, Count] = {}
        """The calls that are known to fall back, by a signature that is quick to take."""
        self._kernels: dict[Hashable, TunedKernel] = {}
        self._chip: tuple[str, int] | None = None
        self._first_use_lock = threading.RLock()

    def use(self, winners: Winners) -> None:
        """Go on with these winners, and look again for missing libraries. Any thread may call it."""
        self._winners = winners
        kernels = self._kernels.copy().items()
        self._kernels = {key: each for key, each in kernels if each.fault not in (NO_LIBRARY, STALE)}
        self.passed_on = {}

    def run(
        self,
        signature: Hashable,
        operands: Operands | None,
        out_dtype: torch.dtype,
        former: Former,
        out: torch.Tensor | None = None,
    ) -> torch.Tensor | None:
        """Give the product from a tuned kernel, or None if the caller has to fall back."""
        # In this order: `use` changes them in the other, so an old verdict never enters the new table.
        passed_on = self.passed_on
        in_formats = _with_formats(signature, operands)
        count = passed_on.get(in_formats)
        if count is not None and (count.is_final or not is_capturing()):
            count.calls += 1
            return None
        chip = self._chip_winners()
        problem = operands and problem_of_call(operands, out_dtype)
        if operands is None or problem is None:
            return self._pass_on(passed_on, signature, None, UNSUPPORTED)
        if isinstance(chip, str):
            return self._pass_on(passed_on, signature, problem, chip)
        if out is not None and not can_write_into(out, operands, out_dtype):
            return self._pass_on(passed_on, None, None, UNSUPPORTED)
        reason = NO_WINNER
        for winner in chip.of(problem, self._between):
            kernel = self._kernel(winner, operands)
            if not (kernel.is_checked or kernel.fault or is_capturing()):
                self._first_use(kernel, problem, operands, out_dtype, former)
            if objection := self._objection(kernel, winner):
                reason = objection if reason in (NO_WINNER, NO_LIBRARY) or not kernel.fault else reason
                continue
            try:
                product = kernel.run(problem, operands, out_dtype, former, out)
            except RuntimeError as error:
                reason = self._bar(kernel, FAILED_LAUNCH, f"failed: {error}")
            else:
                self.tally.count_of(problem, TAKEN).calls += 1
                return product
        if reason == UNCHECKED:
            signature = None
        elif signature and self._has_winner_in_other_format(chip, problem):
            signature = in_formats
        return self._pass_on(passed_on, signature, problem, reason)

    def _pass_on(
        self, passed_on: dict[Hashable, Count], signature: Hashable, problem: CallProblem | None, reason: str
    ) -> torch.Tensor | None:
        count = self.tally.count_of(problem, reason)
        count.calls += 1
        if signature is not None:
            passed_on[signature] = count
        if max(len(passed_on), len(self.tally.counts)) > MOST_COUNTS:
            self.passed_on = {}
            self.tally.forget_problems()
        return None

    def _chip_winners(self) -> ChipWinners | str:
        """Give the winners for this host's chip, or the reason that there are none."""
        (name, cores), chips = self._chip or self._meet_chip(), self._winners.chips if self._winners else {}
        if not chips:
            return NO_WINNER
        if name not in chips:
            self.tally.warn_once(
                OTHER_CHIP, f"these kernels were tuned on {', '.join(chips)}, so {name} gets torch_npu's"
            )
            return OTHER_CHIP
        if 0 < cores < chips[name].cores:
            # A kernel that waits for more cores than there are never ends.
            text = (
                f"these kernels were tuned on {chips[name].cores} cube cores, and the device offers {cores}"
            )
            self.tally.warn_once(OTHER_CHIP, f"{text}, so it gets torch_npu's")
            return OTHER_CHIP
        return chips[name]

    def _meet_chip(self) -> tuple[str, int]:
        """Read the chip's name and cube cores, once however many threads make their first call together."""
        with self._first_use_lock:
            if self._chip is None:
                properties = torch.npu.get_device_properties(torch.npu.current_device())
                self._chip = torch.npu.get_device_name(), getattr(properties, "cube_core_num", 0)
                self._on_first_call(self._chip[0])
            return self._chip

    def _has_winner_in_other_format(self, chip: ChipWinners, problem: CallProblem) -> bool:
        """Say whether a signature, which does not show the formats, also stands for a call with a winner."""
        formats = {(a, b) for a in ("nd", "nz") for b in ("nd", "nz")} - {
            (problem.format_a, problem.format_b)
        }
        return any(chip.of(problem._replace(format_a=a, format_b=b), self._between) for a, b in formats)

    def _kernel(self, winner: Winner, operands: Operands) -> TunedKernel:
        """Give the winner's state. Each device, and each way to pass the small tensors, is checked apart."""
        key = winner.identity, operands.a.device, *[None if each is None else each.dtype for each in operands]
        return self._kernels.get(key) or self._kernels.setdefault(key, TunedKernel(winner))

    def _objection(self, kernel: TunedKernel, winner: Winner) -> str | None:
        if kernel.fault or not kernel.is_checked:
            return kernel.fault or UNCHECKED
        cost_us = kernel.host_cost_us if self._host_cost_us is None else self._host_cost_us
        # A graph's replay runs no Python, so there any gain counts.
        return None if winner.gain_us > cost_us or is_capturing() else SMALL_GAIN

    def _first_use(
        self,
        kernel: TunedKernel,
        problem: CallProblem,
        operands: Operands,
        dtype: torch.dtype,
        former: Former,
    ) -> None:
        """Load the kernel and compare it with the former one. Only this waits for the device."""
        # Under autocast, the exported module's `former` would give another type than the kernel writes.
        with self._first_use_lock, torch.no_grad(), torch._C._DisableAutocast():
            kernel.unchecked_calls += 1
            # Where the check cannot be made or proves nothing, it is tried again at calls 2, 4, 8 and so on.
            is_due = kernel.unchecked_calls & (kernel.unchecked_calls - 1) == 0
            if kernel.is_checked or kernel.fault or not is_due or not self._load(kernel):
                return
            try:
                trial = trial_operands(problem, operands)
                expected = former(trial)
                if expected.dtype != dtype or not is_telling(expected):
                    return
            except RuntimeError:
                return  # The trial needs memory that the call itself does not, so that may still work.
            try:
                is_right = kernel.gives(expected, problem, trial, former)
                kernel.measure_host_cost(problem, trial, dtype, former)
            except RuntimeError as error:
                self._bar(kernel, FAILED_LAUNCH, f"failed: {error}")
                return
            if not is_right:
                shape = f"{problem.m}x{problem.n}x{problem.k}"
                self._bar(kernel, WRONG_RESULT, f"gave other numbers than torch_npu for {shape}")
            kernel.is_checked = True

    def _load(self, kernel: TunedKernel) -> bool:
        try:
            _require_toolchain(kernel.winner)
            if kernel.winner.program:
                kernel.library = self._library_of(kernel.winner)
                load_library(kernel.library)
        except StaleError as error:
            self._bar(kernel, STALE, f"has to be measured again: {error}")
        except (SetupError, CompileError, OSError, AttributeError) as error:
            self._bar(kernel, NO_LIBRARY, f"has no library here: {str(error)[:400]}")
        return kernel.fault is None

    def _bar(self, kernel: TunedKernel, reason: str, text: str) -> str:
        kernel.fault = reason
        self.tally.warn_once(reason, f"{kernel.winner.kernel} {text}. Such calls go to torch_npu.")
        return reason


def _with_formats(signature: Hashable, operands: Operands | None) -> Hashable:
    """Add the operands' formats, which are too slow to read for every call that falls back."""
    if signature is None or operands is None or not (operands.a.is_npu and operands.b.is_npu):
        return None
    return signature, is_nz(operands.a), is_nz(operands.b)


def _require_toolchain(winner: Winner) -> None:
    present = {"CANN": get_cann_version() or "unknown", "torch_npu": torch_npu.__version__}
    for part, version in present.items():
        measured = winner.toolchain.get(part.lower(), "unknown")
        if "unknown" not in (measured, version) and measured != version.lower():
            raise StaleError(f"it was measured with {part} {measured}, and this host has {version}")
