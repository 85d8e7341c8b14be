"""Compiles a batch of candidates on the host's cores while the device measures those that are done."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait

from db import Status
from search_spaces import Target, Tiling
from tuner.runners.npu.on_device.build import CompileError, Compiler
from tuner.runners.npu.session import Launch, Result
from tuner.runners.processes import usable_cores

_MOST_COMPILES = 16
"""Each takes about a gigabyte, and a host has a runner for each of its devices."""
_DETAIL_CHARACTERS = 4000


def built(
    compiler: Compiler, target: Target, tilings: Sequence[Tiling]
) -> Iterator[tuple[Tiling, Launch | Result]]:
    """Each tiling as soon as it can be launched, or with its compile error. Closing it ends the compiles."""
    sharing = defaultdict(list)
    for tiling in tilings:
        generated = target.kernel.device_program(target.problem, target.soc, tiling)
        sharing[generated.source].append((tiling, generated.numbers))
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
