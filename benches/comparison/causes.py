"""Why a row misses a goal. docs/performance.md explains each name."""

from collections.abc import Callable

from .goals import COLLECTIVES, KERNELS
from .results import Call

# From a call, and the share of the limit that it reaches.
Cause = Callable[[Call, float], str]

ATOMICS = ("add", "fetch_add", "swap", "compare_swap")


def on_a_gpu(call: Call, share: float) -> str:
    if call.op.startswith("contended"):
        return "Uniform"
    if share >= 0.9:
        return "Limit"
    if call.op in ATOMICS:
        return "Vote"
    if call.op in COLLECTIVES:
        if call.caller in KERNELS:
            return "Meetings"
        return "Launch" if call.bytes < 4096 else "Grid"
    if call.caller not in KERNELS:
        return "Launch"
    if call.op in ("put_signal", "barrier", "p_and_quiet"):
        return "Fence"
    return "Skew" if call.skew else "Instructions"


def on_shared_memory(call: Call, share: float) -> str:
    if share >= 0.9:
        return "Limit"
    if call.pes > 2:
        return "Crowded"
    if call.op.endswith("_and_free"):
        return "Agreement"
    return "Copy" if call.bytes >= 4096 else "Hops"


def over_tcp(call: Call, share: float) -> str:
    if call.op == "broadcast" and call.bytes < 1 << 20:
        return "Lead"
    return "Staging" if call.bytes > 4096 else "Round trip"
