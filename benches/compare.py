#!/usr/bin/env python3
"""Runs the reference kernels on rushmem, NVSHMEM and raw CUDA, and prints Markdown tables."""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TITLES = {"rushmem": "rushmem", "nvshmem": "NVSHMEM", "raw": "raw", "cxx": "CUDA C++"}
KEY_FIELDS = ("name", "interface", "addressing", "op", "type", "bytes")

Key = tuple[str, ...]
Figures = dict[str, float]
Row = dict[str, Any]


def commands(options: argparse.Namespace, meeting: str) -> list[tuple[str, list[str]]]:
    """Each side's command, with the one that the others are compared to first."""
    size = str(options.max_size)
    names, program = ["ping-pong", "amo", "atomic-bw"], "reference"
    if options.operations:
        names, program = ["operations"], "operations"
    if options.cxx:
        sides = ["cxx", "rushmem", "nvshmem"]
    else:
        sides = ["rushmem", "nvshmem"] + ([] if options.operations else ["raw"])
    bench = [options.rushmem, "bench", *names, "--device", "cuda", "--json", "--max-size", size]

    def baseline(side: str) -> list[str]:
        path = f"{options.baselines}/{program}-{side}"
        return [options.rushmem, "run", "-n", "2", path, meeting, size]

    return [(side, bench if side == "rushmem" else baseline(side)) for side in sides]


def nvshmem_environment(nvshmem: str) -> dict[str, str]:
    """Two PEs on one machine need no network transport, and meet over loopback."""
    libraries = filter(None, [f"{nvshmem}/lib", os.environ.get("LD_LIBRARY_PATH")])
    return os.environ | {
        "LD_LIBRARY_PATH": ":".join(libraries),
        "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME": "lo",
        "NVSHMEM_REMOTE_TRANSPORT": "none",
        "NVSHMEM_DISABLE_NCCL": "1",
        "RUSHMEM_INTERFACE": "lo",
    }


def verified_rows(side: str, command: list[str], environment: dict[str, str]) -> list[Row]:
    """Runs one side, and ends the comparison if it gives a wrong result."""
    output = subprocess.check_output(command, env=environment, text=True, timeout=600)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    for row in rows:
        if not row["verified"]:
            sys.exit(f"{side} gave a wrong result: {row}")
    return rows


def measure(options: argparse.Namespace) -> dict[Key, Figures]:
    """Alternates the sides, and returns each row's median for each."""
    values: dict[Key, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    environment = nvshmem_environment(options.nvshmem)
    with tempfile.TemporaryDirectory() as meeting:
        for side, command in commands(options, meeting) * options.passes:
            for row in verified_rows(side, command, environment):
                values[tuple(str(row.get(f, "")) for f in KEY_FIELDS)][side].append(row["value"])
    return {key: {s: statistics.median(row[s]) for s in row} for key, row in values.items()}


def speedup(key: Key, row: Figures, other: str) -> float:
    ratio = next(iter(row.values())) / row[other]
    return 1 / ratio if key[0] in ("ping-pong", "operations") else ratio


def span(values: Iterable[float]) -> str:
    """The least and the greatest, to three digits."""
    ordered = [f"{float(f'{value:.3g}'):g}" for value in sorted(values)]
    return ordered[0] if ordered[0] == ordered[-1] else f"{ordered[0]} to {ordered[-1]}"


def table(title: str, rows: dict[Key, Figures], name: str, by: tuple[str, ...]) -> None:
    groups: dict[str, dict[Key, Figures]] = defaultdict(dict)
    for key, row in rows.items():
        if key[0] == name:
            groups[" ".join(key[KEY_FIELDS.index(field)] for field in by)][key] = row
    sides = list(next(iter(rows.values())))
    heads = [title, *(TITLES[s] for s in sides), *(f"Times {TITLES[s]}" for s in sides[1:])]
    print("\n|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    for label, group in groups.items():
        figures = [span(row[side] for row in group.values()) for side in sides]
        ratios = [span(speedup(*item, s) for item in group.items()) for s in sides[1:]]
        print("|", " | ".join([label, *figures, *ratios]), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rushmem", default=str(ROOT / "target/release/rushmem"))
    parser.add_argument("--baselines", default=str(ROOT / "target/baselines"))
    parser.add_argument("--nvshmem", help="directory with lib/ (default: the Python package's)")
    parser.add_argument("--max-size", type=int, default=65536, help="for atomic-bw, in bytes")
    parser.add_argument("--operations", action="store_true", help="time single calls instead")
    parser.add_argument("--cxx", action="store_true", help="compare rushmem's nvshmem.h instead")
    parser.add_argument("--passes", type=int, default=3, help="runs of each side")
    parser.add_argument("--json", type=Path, help="also write every row here")
    options = parser.parse_args()
    options.nvshmem = options.nvshmem or importlib.import_module("nvidia.nvshmem").__path__[0]

    rows = measure(options)
    if options.json:
        lines = (json.dumps(dict(zip(KEY_FIELDS, key, strict=True)) | rows[key]) for key in rows)
        options.json.write_text("\n".join(lines) + "\n")
    if options.operations:
        table("µs a call", rows, "operations", ("interface", "op", "bytes"))
        return
    table("Round trip, µs", rows, "ping-pong", ("name",))
    table("amo, Gop/s, over six types", rows, "amo", ("addressing", "op"))
    table("atomic-bw, GB/s, by bytes, over 13 operations", rows, "atomic-bw", ("bytes",))
    largest = {key: row for key, row in rows.items() if key[-1] == str(options.max_size)}
    table(f"atomic-bw, GB/s, at {options.max_size} bytes", largest, "atomic-bw", ("op",))


if __name__ == "__main__":
    main()
