"""The applications beside their twins for NVSHMEM."""

import tempfile

from .on_gpu import baseline
from .results import Call, Results
from .running import Samples, Setup


def cases(pes: int) -> dict[str, str]:
    """Each case's title, and the arguments that all sides get. The shapes suit an H100."""
    moe = "moe --tokens 128 --hidden 7168 --experts 256 --rounds 100 --threads 128"
    jacobi = "jacobi --tolerance 1e-6 --workgroups 14 --threads 512"
    small, large = "--rows 14 --columns 512 --rounds 2000", "--rows 126 --columns 1024 --rounds 600"
    full = f"--rounds 100 --workgroups {128 // pes} --threads 1024"
    table = f"table --updates {1 << 20} {full}"
    histogram = f"histogram --bins 65536 --keys {1 << 19} --skew 1.2 {full}"
    return {
        "Experts": f"{moe} --workgroups {448 // pes}",
        "Experts, a quarter of the threads": f"{moe} --workgroups {112 // pes}",
        "Jacobi, 14 x 512": f"{jacobi} {small} --test-every 1",
        "Jacobi, 14 x 512, tested every 100": f"{jacobi} {small} --test-every 100",
        "Jacobi, 126 x 1024": f"{jacobi} {large} --test-every 1",
        "Table, 2 MiB": f"{table} --words {1 << 18}",
        "Table, 32 MiB": f"{table} --words {1 << 22}",
        "Histogram": histogram,
        "Histogram, sorted": f"{histogram} --sorted",
        "Histogram, merged by hand for NVSHMEM": f"{histogram} --merge",
        "Histogram, sorted and merged by hand": f"{histogram} --sorted --merge",
    }


def measure(setup: Setup) -> Results:
    samples = Samples()
    for pes in setup.pes * setup.passes:
        arguments = " + ".join(f"{case} --trials 3" for case in cases(pes).values()).split()
        with tempfile.TemporaryDirectory() as meeting:
            # rushmem does the merging for its program.
            own = [argument for argument in arguments if argument != "--merge"]
            sides = {
                "Rust": baseline(setup, pes, "applications", "--json", *own),
                "NVSHMEM": baseline(setup, pes, "applications-nvshmem", meeting, *arguments),
            }
        for side, rows in sides.items():
            for title, row in zip(cases(pes), rows, strict=True):
                samples.add(Call(pes, row["name"], "", title, 0, 0), side, row["value"])
    return samples.medians()
