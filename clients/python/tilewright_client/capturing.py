"""Records the matmuls of any PyTorch code as a workload."""

from __future__ import annotations

import csv
import os
import threading
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_DEFAULTS = {
    **dict.fromkeys(("m", "n", "k", "batch"), 1),
    **dict.fromkeys(("dtype", "out_dtype"), ""),
    **dict.fromkeys(("trans_a", "trans_b"), False),
    **dict.fromkeys(("format_a", "format_b"), "nd"),
    "bias": False,
    "groups": 1,
    "quant": "none",
}


class Workload:
    """What `capture` has seen so far."""

    def __init__(self) -> None:
        self._calls: Counter[tuple[object, ...]] = Counter()
        self._skipped: Counter[str] = Counter()
        self._lock = threading.Lock()  # Autograd runs a device's backward pass on a thread of its own.

    @property
    def problems(self) -> list[dict[str, Any]]:
        """Each distinct problem's fields and its `calls`, in the order of their first call."""
        with self._lock:
            return [dict(zip(_DEFAULTS, values), calls=calls) for values, calls in self._calls.items()]

    @property
    def skipped(self) -> dict[str, int]:
        """The calls of each matmul that is no tunable problem, by its description."""
        with self._lock:
            return dict(self._skipped)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a CSV for `tilewright tune`, and warns of any matmuls that it leaves out."""
        with Path(path).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, [*_DEFAULTS, "calls"], lineterminator="\n")
            writer.writeheader()
            writer.writerows(self.problems)
        if self.skipped:
            left_out = ", ".join(f"{name} ({calls} calls)" for name, calls in self.skipped.items())
            warnings.warn(f"not tunable, and left out of {path}: {left_out}", stacklevel=2)

    def _record(self, call: Mapping[str, object] | str) -> None:
        with self._lock:
            if isinstance(call, str):
                self._skipped[call] += 1
            else:
                self._calls[tuple({**_DEFAULTS, **call}.values())] += 1


@contextmanager
def capture() -> Iterator[Workload]:
    """Records this thread's matmuls, and their backward passes, on CPU, meta or NPU tensors."""
    from tilewright_client._torch_modes import watching

    workload = Workload()
    with watching(workload._record):
        yield workload
