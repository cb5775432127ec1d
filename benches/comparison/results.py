"""The figures of a comparison, and their files."""

import csv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Call(NamedTuple):
    """What a row times."""

    pes: int
    caller: str
    shape: str
    op: str
    bytes: int
    skew: int


# Each side's microseconds for a call, and its registers for a thread.
Figures = dict[str, float]
Results = dict[Call, Figures]


def save(path: Path, results: Results) -> None:
    columns = dict.fromkeys(column for figures in results.values() for column in figures)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, [*Call._fields, *columns], lineterminator="\n")
        writer.writeheader()
        for call, figures in results.items():
            writer.writerow(call._asdict() | {side: f"{figures[side]:.4g}" for side in figures})


def load(path: Path) -> Results:
    results = {}
    for row in csv.DictReader(path.read_text().splitlines()):
        pes, caller, shape, op, size, skew = (row.pop(field) for field in Call._fields)
        call = Call(int(pes), caller, shape, op, int(size), int(skew))
        results[call] = {column: float(text) for column, text in row.items() if text}
    return results
