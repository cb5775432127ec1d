#!/usr/bin/env python3
"""Reruns comparisons, and rewrites the tables and plots of docs/performance.md from the results."""

import argparse
from collections.abc import Callable
from pathlib import Path

from comparison import applications, on_cpu, on_gpu
from comparison.results import ROOT, Results, save
from comparison.running import Setup

# Each with its usual number of passes.
COMPARISONS: dict[str, tuple[Callable[[Setup], Results], int]] = {
    "gpu": (on_gpu.operations, 3),
    "registers": (on_gpu.registers_in_rust, 1),
    "reference-kernels": (on_gpu.reference_kernels, 3),
    "applications": (applications.measure, 3),
    "shared-memory": (on_cpu.shared_memory, 9),
    "tcp": (on_cpu.tcp, 7),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(COMPARISONS))
    parser.add_argument("--built", type=Path, default=ROOT / "target/baselines")
    parser.add_argument("--results", type=Path, default=ROOT / "benches/results")
    parser.add_argument("--pes", type=int, nargs="+", default=[2, 3, 8])
    parser.add_argument("--passes", type=int, help="runs of each side")
    parser.add_argument("--no-report", action="store_true", help="only write the results")
    options = parser.parse_args()
    if unknown := set(options.names) - set(COMPARISONS):
        parser.error(f"there is no comparison {unknown.pop()}")

    for name in options.names:
        measure, passes = COMPARISONS[name]
        setup = Setup(options.built, options.pes, options.passes or passes)
        save(options.results / f"{name}.csv", measure(setup))
    if not options.no_report:
        # A machine that only measures needs no plotting library.
        from comparison import plots, report

        pages = [ROOT / "docs/performance.md", ROOT / "docs/applications.md"]
        report.rewrite(pages, options.results)
        plots.draw_all(ROOT / "docs/plots", options.results)


if __name__ == "__main__":
    main()
