#!/usr/bin/env python3
"""Runs one C program on rushmem and Open MPI over shared memory, and prints Markdown tables."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from compare import ROOT, span, verified_rows

SOURCE = ROOT / "benches/baselines/openshmem.c"

# With its memory patcher, every program of Open MPI 4.1.4 crashes as it exits.
OPEN_MPI = [
    *("--oversubscribe", "--allow-run-as-root"),
    *("--mca", "memory", "^patcher"),
    *("--mca", "oob_tcp_if_include", "lo"),
]
NO_NETWORK = ["--mca", "btl", "vader,self", "-x", "UCX_TLS=sm,self"]

CROWD = 8
GROUPS = ("transfers", "atomics", "collectives", "locks", "allocation")


class Sample(NamedTuple):
    microseconds: float
    # A bare round trip between the two cores at that time, or 0.
    distance: float = 0


class Side(NamedTuple):
    name: str
    launcher: list[str]
    program: Path

    def command(self, pes: int, mode: str) -> list[str]:
        return [*self.launcher, "-n", str(pes), str(self.program), mode]


def build(name: str, prefix: Path, options: list[str], directory: Path) -> Side:
    program = directory / name
    subprocess.run([prefix / "bin/oshcc", "-O2", SOURCE, "-o", program], check=True)
    return Side(name, [str(prefix / "bin/oshrun"), *options], program)


def one_pass(side: Side) -> Iterator[tuple[str, str, Sample]]:
    """Each row's group, label and time."""
    environment = dict(os.environ)
    for row in verified_rows(side.name, side.command(2, "memory"), environment):
        size = f", {row['bytes']} B" if row["bytes"] else ""
        place = ", static" if row["place"] == "static" else ""
        yield row["group"], row["op"] + size + place, Sample(row["value"], row["distance"])
    for row in verified_rows(side.name, side.command(CROWD, "crowd"), environment):
        yield "other", f"{row['op']}, {CROWD} PEs", Sample(row["value"])
    start = time.perf_counter()
    verified_rows(side.name, side.command(2, "hello"), environment)
    yield "other", "start and end a job", Sample((time.perf_counter() - start) * 1e6)


def comparable_medians(label: str, sides: list[list[Sample]]) -> list[float]:
    """Each side's median at the distance between the cores that both have met most often."""

    def near(distance: float) -> list[list[float]]:
        low, high = distance / 1.5, distance * 1.5
        return [[s.microseconds for s in side if low <= s.distance <= high] for side in sides]

    best = max((near(s.distance) for s in sides[0]), key=lambda kept: min(map(len, kept)))
    if not all(best):
        sys.exit(f"{label}: the sides never ran at one distance between the cores; add passes")
    return [statistics.median(times) for times in best]


def report(times: dict[tuple[str, str], dict[str, list[Sample]]]) -> None:
    print("| µs a call | rushmem | Open MPI | Times Open MPI |\n|---|---|---|---|")
    speedups: dict[str, list[float]] = defaultdict(list)
    for (group, label), sides in times.items():
        ours, theirs = comparable_medians(label, [sides["rushmem"], sides["openmpi"]])
        speedups[group].append(theirs / ours)
        print("|", " | ".join([label, *(span([x]) for x in (ours, theirs, theirs / ours))]), "|")
    print("\n| Times Open MPI | Rows | Geometric mean | Range |\n|---|---|---|---|")
    speedups["all five"] = [speedup for group in GROUPS for speedup in speedups[group]]
    for group in (*GROUPS, "all five"):
        ratios = speedups[group]
        mean = statistics.geometric_mean(ratios)
        print(f"| {group} | {len(ratios)} | {span([mean])} | {span(ratios)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where `cargo xtask install` put rushmem")
    parser.add_argument("--openmpi", type=Path, default=Path("/usr"), help="Open MPI's prefix")
    parser.add_argument("--passes", type=int, default=21, help="runs of each side")
    options = parser.parse_args()

    times: dict[tuple[str, str], dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as directory:
        sides = [
            build("rushmem", options.prefix, [], Path(directory)),
            build("openmpi", options.openmpi, OPEN_MPI + NO_NETWORK, Path(directory)),
        ]
        for side in sides * options.passes:
            for group, label, sample in one_pass(side):
                times[group, label][side.name].append(sample)
    report(times)


if __name__ == "__main__":
    main()
