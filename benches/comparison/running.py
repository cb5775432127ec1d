"""Runs the sides of a comparison in turn."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .results import Call, Figures

Row = dict[str, Any]
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Setup:
    """What has been built, and how much to run."""

    built: Path
    pes: list[int]
    passes: int

    @property
    def rushmem(self) -> Path:
        return self.built / "rushmem/bin/rushmem"


def verified_rows(command: Command, environment: Mapping[str, str]) -> list[Row]:
    """Runs one side, and ends the comparison if it gives a wrong result."""
    output = subprocess.check_output(command, env=environment, text=True, timeout=600)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    for row in rows:
        if not row["verified"]:
            sys.exit(f"{command} gave a wrong result: {row}")
    return rows


class Samples:
    """The figures of all passes."""

    def __init__(self) -> None:
        self.values: dict[Call, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, call: Call, column: str, value: float) -> None:
        self.values[call][column].append(value)

    def add_bench(self, side: str, rows: Iterable[Row]) -> dict[Call, int]:
        """Takes the rows of `rushmem bench`, and returns their calls with the rounds of each."""
        rounds = {}
        for row in rows:
            call = Call(*(row[field] for field in Call._fields))
            self.add(call, side, row["value"])
            rounds[call] = row["rounds"]
        return rounds

    def add_baseline(
        self, side: str, rounds: Mapping[Call, int], run: Callable[[Path, Path], list[Row]]
    ) -> None:
        """Has a baseline make these calls. `run` gets an empty directory, and their list."""
        with tempfile.TemporaryDirectory() as directory:
            listing = Path(directory) / "calls"
            listing.write_text("".join(line(call, count) for call, count in rounds.items()))
            for call, row in zip(rounds, run(Path(directory), listing), strict=True):
                self.add(call, side, row["value"])
                if row.get("registers"):
                    self.add(call, f"{side} registers", row["registers"])

    def medians(self) -> dict[Call, Figures]:
        return {
            call: {column: statistics.median(values) for column, values in columns.items()}
            for call, columns in self.values.items()
        }


def line(call: Call, rounds: int) -> str:
    """The form that baselines/operations.h reads."""
    shape = (call.shape or "1x1").replace("x", " ")
    return f"{call.caller} {shape} {call.op} {call.bytes} {call.skew} {rounds}\n"
