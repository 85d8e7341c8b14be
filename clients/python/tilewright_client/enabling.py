"""Sends a running model's matmuls to tuned kernels, with no edited call. Only `enable` imports torch."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tilewright_client._npu.tally import TAKEN

if TYPE_CHECKING:
    from tilewright_client._following import Follower
    from tilewright_client._npu.router import Router

_FLAGS = {"0": False, "false": False, "1": True, "true": True}
_VARIABLES: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("bundle", "token", "l2", "kernel"), str),
    "between": lambda text: _FLAGS[text.lower()],
    "host_cost_us": float,
    "max_cores": int,
}
"""How to read the options of `enable` that have a variable, TILEWRIGHT_ENABLE_ and the name in capitals."""


class _Process:
    """What `enable` has set up. The router outlives `disable`, for its counts."""

    lock = threading.RLock()
    router: Router | None = None
    follower: Follower | None = None
    replacements: list[Any] = []
    exit_arranged_pid = 0


def enable(
    source: str | os.PathLike[str],
    *,
    between: bool = False,
    bundle: str | os.PathLike[str] | None = None,
    host_cost_us: float | None = None,
    token: str | None = None,
    l2: str = "cold",
    max_cores: int | None = None,
    kernel: str | None = None,
    refresh_s: float = 5.0,
) -> bool:
    """Send torch_npu's matmuls to a tuned kernel wherever one was measured faster, until `disable()`.

    Every other call goes to the former kernel. Calling it again replaces the first call's settings.

    Args:
        source: A folder from `tilewright export bundle`, or a service's URL.
        between: Also take the Ms between two measured ones that the same tiling won.
        bundle: With a URL, the bundle to take libraries from. Its winners serve until the service answers.
        host_cost_us: What an eager call must gain to be taken. By default it is measured for each kernel.
        token: With a URL, the token of a private service.
        l2: With a URL, `cold` or `warm`: whose winners to take.
        max_cores: With a URL, the limit on cube cores that the winners were tuned under.
        kernel: With a URL, the kernel or family that demand asks for. By default it is one that needs no new
            library, where one takes the problem.
        refresh_s: With a URL, the time between two exchanges with the service.

    Returns:
        Whether the operators were replaced. On a host with no NPU they are not, and a warning says so.

    Raises:
        ValueError: For a source that is neither a bundle nor a URL, or an option that is out of range.
    """
    from tilewright_client._following import SERVICE_FAULTS, Follower
    from tilewright_client._libraries import Libraries, read_bundle

    url = _url_of(source)
    _check_options(url, token, bundle, host_cost_us, l2, max_cores, refresh_s)
    folder = bundle if url else source
    # Unlike `Path.expanduser`, this leaves an unknown user to `read_bundle`, which names the path.
    path = None if folder is None else Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111
    winners = read_bundle(path) if path else None
    if obstacle := _obstacle():
        warnings.warn(f"Tilewright: {obstacle}, so no call is changed", RuntimeWarning, stacklevel=2)
        return False
    from tilewright_client._npu.operators import replace_kernels
    from tilewright_client._npu.router import Router

    libraries, follower, fault = Libraries(path), None, None
    if url:
        follower = Follower(
            url, libraries, token=token, l2=l2, max_cores=max_cores, kernel=kernel, refresh_s=refresh_s
        )
        try:
            winners = follower.first_winners()
        except SERVICE_FAULTS as error:
            fault = error
    if winners and (fault or not url):
        libraries.prepare(winners)

    def on_first_call(soc: str) -> None:
        _arrange_exit()
        if follower:
            follower.start(soc, router.tally, router.use)

    router = Router(winners, libraries.path_of, between, host_cost_us, on_first_call)
    with _Process.lock:
        disable()
        _Process.router, _Process.follower, _Process.replacements = router, follower, replace_kernels(router)
    _arrange_exit()
    if follower and fault:
        follower.warn(router.tally, fault)
    return True


def disable() -> None:
    """Put the former kernels back. A graph that was captured meanwhile goes on with its own."""
    with _Process.lock:
        while _Process.replacements:
            _Process.replacements.pop()._destroy()
        if _Process.follower:
            _Process.follower.stop()


def stats() -> dict[str, Any]:
    """Count this process's calls since the last `enable()`. A graph's replays are not calls.

    Returns:
        `enabled`; the calls `taken` and `passed` on; the latter by their `reasons`; and `problems`, a list
        with each problem's fields, `outcome` and `calls`, the most called first.
    """
    router = _Process.router
    reasons = dict(router.tally.totals().most_common()) if router else {}
    counts = router.tally.counts.copy() if router else {}
    problems = [
        {**problem._asdict(), "outcome": outcome, "calls": count.calls}
        for (problem, outcome), count in counts.items()
        if problem is not None
    ]
    return {
        "enabled": bool(_Process.replacements),
        "taken": reasons.pop(TAKEN, 0),
        "passed": sum(reasons.values()),
        "reasons": reasons,
        "problems": sorted(problems, key=lambda line: -line["calls"]),
    }


def enable_from_environment() -> None:
    """Enable what TILEWRIGHT_ENABLE names, if it is set. vLLM calls this in each of its processes."""
    source = os.environ.get("TILEWRIGHT_ENABLE")
    if not source:
        return
    try:
        enable(source, **_options_in_environment())
    except ValueError as error:
        # A mistake here must not keep a server from starting.
        warnings.warn(f"Tilewright: {error}, so no call is changed", RuntimeWarning, stacklevel=2)


def _options_in_environment() -> dict[str, Any]:
    options = {}
    for name, read in _VARIABLES.items():
        variable = f"TILEWRIGHT_ENABLE_{name.upper()}"
        try:
            if text := os.environ.get(variable):
                options[name] = read(text)
        except (KeyError, ValueError):
            raise ValueError(f"{variable} cannot be {text!r}") from None
    return options


def _url_of(source: str | os.PathLike[str]) -> str | None:
    if not source:
        raise ValueError("source: give a folder from `tilewright export bundle`, or a service's URL")
    if not isinstance(source, str) or "://" not in source:
        return None
    parts = urlsplit(source)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("source: a service's URL starts with http:// or https://, and names a host")
    return source


def _check_options(
    url: str | None,
    token: str | None,
    bundle: object,
    host_cost_us: float | None,
    l2: str,
    max_cores: int | None,
    refresh_s: float,
) -> None:
    if bundle is not None and not url:
        raise ValueError("bundle: goes only with a service's URL")
    if token and not token.isprintable():
        # The HTTP library's own complaint would quote it, in the server's log.
        raise ValueError("token: has a line break or another control character")
    if l2 not in ("cold", "warm"):
        raise ValueError(f"l2: {l2!r} is not one of cold, warm")
    if host_cost_us is not None and not host_cost_us >= 0:
        raise ValueError("host_cost_us: must be 0 or more")
    if max_cores is not None and max_cores < 1:
        raise ValueError("max_cores: must be 1 or more")
    if not 0 < refresh_s <= threading.TIMEOUT_MAX:
        raise ValueError("refresh_s: must be a number of seconds above 0")


def _obstacle() -> str | None:
    """Say why this process cannot have its kernels replaced. It opens no device."""
    try:
        import torch
        import torch_npu  # noqa: F401

        count = torch.npu.device_count()
    except (ImportError, OSError, RuntimeError) as error:
        return f"there is no NPU to use ({error})"
    if not count:
        return "there is no NPU to use (torch_npu sees none)"
    if not hasattr(torch.library, "get_kernel"):
        return f"PyTorch {torch.__version__} cannot keep a kernel to fall back on, which 2.9 can"
    return None


def _arrange_exit() -> None:
    # Unlike `atexit`, this also runs in the workers that multiprocessing starts, as vLLM's are.
    from multiprocessing.util import Finalize

    if _Process.exit_arranged_pid != os.getpid():
        _Process.exit_arranged_pid = os.getpid()
        Finalize(None, _at_exit, exitpriority=0)


def _at_exit() -> None:
    """Send the last demand, and print the counts."""
    if _Process.follower:
        _Process.follower.stop()
    counts = stats()
    if counts["taken"] or counts["passed"]:
        reasons = ", ".join(f"{calls:,} {reason}" for reason, calls in counts["reasons"].items())
        line = f"Tilewright: {counts['taken']:,} calls taken, {counts['passed']:,} passed on"
        with contextlib.suppress(OSError, ValueError):
            print(f"{line} ({reasons})" if reasons else line, file=sys.stderr)


def _after_fork() -> None:
    _Process.lock = threading.RLock()
    if _Process.router:
        _Process.router.start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
