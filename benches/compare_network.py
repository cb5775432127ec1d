#!/usr/bin/env python3
"""Runs host operations over TCP on rushmem, Open MPI and a bare socket, and prints a table."""

import argparse
import os
import statistics
from collections import defaultdict

from compare import ROOT, span, verified_rows
from compare_openshmem import OPEN_MPI

OVER_TCP = ["--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", "lo"]
OVER_LOOPBACK = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo", "FI_PROVIDER": "tcp;ofi_rxm"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rushmem", default=str(ROOT / "target/release/rushmem"))
    parser.add_argument("--baseline", default=str(ROOT / "target/baselines/openshmem-openmpi"))
    parser.add_argument("--passes", type=int, default=9, help="runs of each side")
    options = parser.parse_args()
    bench = [options.rushmem, "bench", "network", "--device", "host", "--json", "--transport"]
    commands = {side: [*bench, side] for side in ("ucx", "libfabric")}
    commands["openmpi"] = ["oshrun", "-n", "2", *OPEN_MPI, *OVER_TCP, options.baseline, "network"]

    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for side, command in [*commands.items()] * options.passes:
        for row in verified_rows(side, command, os.environ | OVER_LOOPBACK):
            column = "raw" if row.get("group") == "raw" else side
            values[f"{row['op']} {row['bytes']}"][column].append(row["value"])

    print("| µs a call, bytes | ucx | libfabric | Open MPI | Socket | ucx, times Open MPI |")
    print("|---" * 6 + "|")
    speedups: dict[str, list[float]] = defaultdict(list)
    for label, sides in values.items():
        medians = {side: statistics.median(times) for side, times in sides.items()}
        for side in ("ucx", "libfabric"):
            speedups[side].append(medians["openmpi"] / medians[side])
        figures = [span([medians[s]]) if s in medians else "" for s in (*commands, "raw")]
        print("|", " | ".join([label, *figures, span(speedups["ucx"][-1:])]), "|")
    for side, ratios in speedups.items():
        print(f"Geometric mean, {side}: {statistics.geometric_mean(ratios):.2f} times Open MPI")


if __name__ == "__main__":
    main()
