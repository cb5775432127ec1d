"""What each row is meant to reach."""

from collections.abc import Callable
from typing import NamedTuple

from .results import Call

MIB = 1 << 20
KERNELS = ("thread", "wave", "workgroup")
COLLECTIVES = ("broadcast", "fcollect", "alltoall", "reduce_scatter", "sum", "max")
REDUCTIONS = ("reduce_scatter", "sum", "max")


class Goal(NamedTuple):
    """A row meets it at so many times the peer's speed, or else at this share of the limit."""

    title: str
    applies: Callable[[Call], bool]
    times: float | None
    share: float | None = None

    def is_met(self, times: float, share: float) -> bool:
        by_times = self.times is not None and times >= self.times
        return by_times or (self.share is not None and share >= self.share)

    def __str__(self) -> str:
        ways = (self.times and f"{self.times:g}x", self.share and f"{self.share:.0%} of the limit")
        return ", or ".join(way for way in ways if way)


EVERYWHERE = [
    Goal("No row slower", lambda _: True, 1),
    Goal("Each row", lambda _: True, 2, 0.9),
]

ON_A_GPU = [
    *EVERYWHERE,
    Goal("Barriers in kernels", lambda it: it.caller in KERNELS and it.op == "barrier", 2),
    Goal(
        "Collectives of up to 1000 B in kernels",
        lambda it: it.caller in KERNELS and it.op in COLLECTIVES and it.bytes <= 1000,
        2,
    ),
    Goal(
        "Put with signal of 16 B in kernels",
        lambda it: it.caller in KERNELS and it.op == "put_signal" and it.bytes == 16,
        2,
    ),
    Goal("Reductions from 1 MiB", lambda it: it.op in REDUCTIONS and it.bytes >= MIB, 5),
    Goal(
        "Misaligned copies in kernels",
        lambda it: it.caller in KERNELS and it.op in ("put", "get") and it.skew > 0,
        10,
    ),
    Goal("Contended atomics", lambda it: it.op.startswith("contended"), 10),
    Goal("Puts by 32 x 256 threads", lambda it: (it.shape, it.op) == ("32x256", "put"), 3),
    Goal(
        "Sums from 8 MiB on a stream",
        lambda it: (it.caller, it.op) == ("stream", "sum") and it.bytes >= 8 * MIB,
        None,
        0.7,
    ),
]
