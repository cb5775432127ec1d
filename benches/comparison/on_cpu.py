"""The comparisons with Open MPI."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from .results import Call, Results
from .running import Command, Row, Samples, Setup, verified_rows

# With its memory patcher, every program of Open MPI 4.1.4 crashes as it exits.
OPEN_MPI = [
    *("/usr/bin/oshrun", "--oversubscribe", "--allow-run-as-root"),
    *("--mca", "memory", "^patcher"),
    *("--mca", "oob_tcp_if_include", "lo"),
]
MAPPED = ["--mca", "btl", "vader,self", "-x", "UCX_TLS=sm,self"]
OVER_TCP = ["--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", "lo"]
OVER_LOOPBACK = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo", "FI_PROVIDER": "tcp;ofi_rxm"}

# Calls that only the C program makes, with their rounds.
ONLY_IN_C = {
    **{Call(2, "static", "", op, 8, 0): 5000 for op in ("p", "g", "add", "fetch_add")},
    **{Call(2, "static", "", op, 100_003, 0): 100 for op in ("put", "get")},
    Call(2, "host", "", "collect", 1004, 0): 500,
    Call(2, "host", "", "contended_lock", 8, 0): 500,
    Call(2, "host", "", "malloc_and_free", 61, 0): 500,
    Call(2, "host", "", "malloc_and_free", 1 << 20, 0): 500,
    Call(2, "host", "", "calloc_and_free", 100_003, 0): 100,
}


def bench(setup: Setup, name: str, *options: str) -> Command:
    return [setup.rushmem, "bench", name, "--device=host", "--trials=5", "--json", *options]


def in_c(
    start: Command, environment: Mapping[str, str], *mode: str
) -> Callable[[Path, Path], list[Row]]:
    return lambda _, listing: verified_rows([*start, listing, *mode], environment)


def programs(setup: Setup, pes: int, options: list[str]) -> tuple[Command, Command]:
    """The C program on rushmem and on Open MPI."""
    return (
        [setup.rushmem, "run", "--device=host", f"-n{pes}", setup.built / "openshmem-rushmem"],
        [*OPEN_MPI, *options, "-n", str(pes), setup.built / "openshmem-openmpi"],
    )


def shared_memory(setup: Setup) -> Results:
    samples, environment = Samples(), os.environ
    for pes in setup.pes * setup.passes:
        ours, theirs = programs(setup, pes, MAPPED)
        rows = verified_rows(bench(setup, "operations", f"-n{pes}"), environment)
        rounds = samples.add_bench("Rust", rows) | (ONLY_IN_C if pes == 2 else {})
        samples.add_baseline("C", rounds, in_c(ours, environment))
        samples.add_baseline("Open MPI", rounds, in_c(theirs, environment))
        samples.add_baseline("limit", rounds, in_c(ours, environment, "mapped"))
    return samples.medians()


def tcp(setup: Setup) -> Results:
    samples, environment = Samples(), os.environ | OVER_LOOPBACK
    ours, theirs = programs(setup, 2, OVER_TCP)
    for _ in range(setup.passes):
        for side, transport in (("Rust on UCX", "ucx"), ("Rust on libfabric", "libfabric")):
            rows = verified_rows(bench(setup, "network", f"--transport={transport}"), environment)
            rounds = samples.add_bench(side, rows)
        over_ucx = environment | {"RUSHMEM_TRANSPORT": "ucx"}
        samples.add_baseline("C on UCX", rounds, in_c(ours, over_ucx))
        samples.add_baseline("Open MPI", rounds, in_c(theirs, environment))
        samples.add_baseline("limit", rounds, in_c(ours, environment, "socket"))
    return samples.medians()
