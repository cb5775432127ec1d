"""The comparisons with NVSHMEM."""

import importlib
import math
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .results import Call, Results
from .running import Row, Samples, Setup, verified_rows

# Each side, and the end of its program's name.
BASELINES = {"CUDA C++": "cxx", "NVSHMEM": "nvshmem", "limit": "raw"}
REFERENCE_KERNELS = ("ping-pong", "amo", "atomic-bw")
ROOMY = "NVSHMEM with more scratch memory"


def environment() -> dict[str, str]:
    """PEs on one machine need no network transport, and meet over loopback."""
    nvshmem = importlib.import_module("nvidia.nvshmem").__path__[0]
    libraries = filter(None, [f"{nvshmem}/lib", os.environ.get("LD_LIBRARY_PATH")])
    return os.environ | {
        "LD_LIBRARY_PATH": ":".join(libraries),
        "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo",
        "NVSHMEM_REMOTE_TRANSPORT": "none",
        "NVSHMEM_DISABLE_NCCL": "1",
        "RUSHMEM_DEVICE": "cuda",
        "RUSHMEM_INTERFACE": "lo",
    }


def bench(setup: Setup, pes: int, *names: str) -> list[Row]:
    return verified_rows([setup.rushmem, "bench", "--json", f"-n{pes}", *names], environment())


def baseline(
    setup: Setup, pes: int, program: str, *arguments: str | Path, **settings: str
) -> list[Row]:
    command = [setup.rushmem, "run", f"-n{pes}", setup.built / program, *arguments]
    return verified_rows(command, environment() | settings)


def operations(setup: Setup) -> Results:
    samples = Samples()
    for pes in setup.pes * setup.passes:
        rounds = samples.add_bench("Rust", bench(setup, pes, "operations"))
        samples.add_baseline("CUDA C++", rounds, partial(baseline, setup, pes, "operations-cxx"))
        add_nvshmem(samples, rounds, partial(baseline, setup, pes, "operations-nvshmem"), pes)
        samples.add_baseline("limit", rounds, partial(baseline, setup, pes, "operations-raw"))
    results = samples.medians()
    for figures in results.values():
        figures["NVSHMEM"] = min(figures.pop(side, math.inf) for side in ("NVSHMEM", ROOMY))
        if registers := figures.pop(f"{ROOMY} registers", 0):
            figures["NVSHMEM registers"] = registers
    return results


def add_nvshmem(
    samples: Samples, rounds: dict[Call, int], run: Callable[..., list[Row]], pes: int
) -> None:
    """Its reductions run again with more scratch memory, and the better time counts."""
    # With the default of 512 KiB, a larger reduce-scatter ends the job.
    too_large = {it for it in rounds if it.op == "reduce_scatter" and it.bytes * pes > 256 << 10}
    samples.add_baseline("NVSHMEM", {it: rounds[it] for it in rounds if it not in too_large}, run)
    reductions = {it: rounds[it] for it in rounds if it.op in ("reduce_scatter", "sum", "max")}
    roomy = partial(run, NVSHMEM_REDUCE_SCRATCH_SIZE=f"{16 * pes}M", NVSHMEM_MAX_TEAMS="32")
    samples.add_baseline(ROOMY, reductions, roomy)


def reference_kernels(setup: Setup) -> Results:
    """Rates become the time for an atomic, or for a byte of them."""
    samples = Samples()
    for side in ["Rust", *BASELINES] * setup.passes:
        with tempfile.TemporaryDirectory() as meeting:
            if side == "Rust":
                rows = bench(setup, 2, *REFERENCE_KERNELS)
            else:
                rows = baseline(setup, 2, f"reference-{BASELINES[side]}", meeting, "65536")
        for row in (row for row in rows if row["name"] in REFERENCE_KERNELS):
            op = " ".join(row[field] for field in ("addressing", "op", "type") if field in row)
            call = Call(2, row["name"], "", op, row.get("bytes", 0), 0)
            samples.add(call, side, row["value"] if row["unit"] == "us" else 1e-3 / row["value"])
    return samples.medians()


def registers_in_rust(setup: Setup) -> Results:
    """From NVIDIA's assembler, with the options that the driver gets. It needs no GPU."""
    ptxas = Path(importlib.import_module("nvidia.cu13").__path__[0]) / "bin/ptxas"
    with tempfile.NamedTemporaryFile(suffix=".ptx") as ptx:
        subprocess.run([setup.rushmem, "bench", "--save-ptx", ptx.name], check=True)
        command = [str(ptxas), "-v", "-arch=sm_90", "-maxrregcount=64", ptx.name, "-o", os.devnull]
        log = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    pattern = r"entry function '(thread|wave|workgroup)_(\w+)'.*?Used (\d+) registers"
    found = re.findall(pattern, log, re.DOTALL)
    return {Call(2, caller, "", op, 0, 0): {"Rust": int(count)} for caller, op, count in found}
