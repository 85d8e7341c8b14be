"""Compiles a batch of candidates on the host's cores while the device measures those that are done."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait

from db import Status
from search_spaces import Target, Tiling
from tilewright_client._npu.build import CompileError, Compiler
from tuner.runners.npu.session import Launch, Result
from tuner.runners.processes import usable_cores

_MOST_COMPILES = 16
"""Each takes about a gigabyte, and a host has a runner for each of its devices."""
_DETAIL_CHARACTERS = 4000


def built(
    compiler: Callable[[], Compiler], target: Target, tilings: Sequence[Tiling]
) -> Iterator[tuple[Tiling, Launch | Result]]:
    """Give each tiling as soon as it can be launched, or with its compile error. Closing ends the compiles.

    `compiler` is called only if there is something to compile, so other kernels need no CATLASS.
    """
    sharing = defaultdict(list)
    for tiling in tilings:
        program = target.kernel.device_program(target.problem, target.soc, tiling)
        if not program.source:
            yield tiling, Launch(numbers=program.numbers)
        elif program.language == "python":
            yield tiling, Launch(script=program.source)
        else:
            sharing[program.source].append((tiling, program.numbers))
    if sharing:
        yield from _compiled(compiler(), sharing)


def _compiled(
    compiler: Compiler, sharing: Mapping[str, list[tuple[Tiling, dict[str, int]]]]
) -> Iterator[tuple[Tiling, Launch | Result]]:
    # One core is left for the child, whose launches must stay ahead of the device.
    with ThreadPoolExecutor(min(max(usable_cores() - 1, 2), _MOST_COMPILES)) as pool:
        compiles = {pool.submit(compiler.build, source): users for source, users in sharing.items()}
        try:
            for done in as_completed(compiles):
                for tiling, numbers in compiles[done]:
                    try:
                        yield tiling, Launch(str(done.result()), numbers)
                    except CompileError as error:
                        yield tiling, Result(Status.COMPILE_ERROR, detail=str(error)[:_DETAIL_CHARACTERS])
        finally:
            running = [future for future in compiles if not future.cancel()]
            while wait(running, timeout=0.05).not_done:
                compiler.interrupt()
