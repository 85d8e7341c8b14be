"""The yardstick for speed: how long `nvidia-matmul-heuristics` takes to pick a kernel. It needs no GPU."""

import time
from collections.abc import Sequence

import nvMatmulHeuristics as peer

_ROUNDS = 5


def peer_pick_s(shapes: Sequence[tuple[int, int, int]]) -> float:
    """Give the mean CPU seconds for its one best fp16 kernel on an H100, for these M, N and K."""
    heuristics = peer.NvMatmulHeuristicsInterface(peer.NvMatmulHeuristicsTarget.CUTLASS3, precision="HSH")
    layout = peer.NvMatmulHeuristicsMatmulLayout.NN_ROW_MAJOR
    gpu = heuristics.createHardwareDescriptor()
    try:
        heuristics.setHardwarePredefinedGpu(gpu, peer.NvMatmulHeuristicsNvidiaGpu.H100_SXM)
        heuristics.loadInternalDiscoverySet(layout, gpu)
        heuristics.get_with_mnk(*shapes[0], layout, 1, gpu)
        start = time.process_time()
        for shape in list(shapes) * _ROUNDS:
            heuristics.get_with_mnk(*shape, layout, 1, gpu)
        return (time.process_time() - start) / (len(shapes) * _ROUNDS)
    finally:
        # A process that leaves it alive crashes at exit.
        heuristics.destroyHardwareDescriptor(gpu)
        heuristics.handle = None  # Else its `__del__` frees the handle, which crashes.
