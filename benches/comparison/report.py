"""The tables of the docs. Each stands between `<!-- NAME -->` and `<!-- end -->`."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple, TypeVar

from . import causes
from .goals import EVERYWHERE, KERNELS, ON_A_GPU, Goal
from .results import Call, Results, load

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


class Row(NamedTuple):
    """One call through one of rushmem's interfaces."""

    call: Call
    side: str
    times: float
    share: float

    def misses(self, goals: Iterable[Goal]) -> list[Goal]:
        return [it for it in goals if it.applies(self.call) and not it.is_met(*self[2:])]


def rows_of(results: Results, sides: Sequence[str], peer: str) -> list[Row]:
    return [
        Row(call, side, figures[peer] / figures[side], figures["limit"] / figures[side])
        for side in sides
        for call, figures in results.items()
        if side in figures
    ]


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def span(values: Iterable[float], digits: int = 3) -> str:
    """The least and the greatest."""
    ordered = [f"{float(f'{value:.{digits}g}'):g}" for value in sorted(values)]
    return " to ".join(dict.fromkeys(ordered[:1] + ordered[-1:]))


def table(heads: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    return "\n".join(
        f"| {' | '.join(map(str, line))} |" for line in [heads, ["---"] * len(heads), *lines]
    )


def size(call: Call) -> str:
    for unit, shift in (("M", 20), ("K", 10), ("", 0)):
        if call.bytes % (1 << shift) == 0 and (call.bytes or not unit):
            break
    return f"{call.bytes >> shift}{unit}{f'+{call.skew}' if call.skew else ''}"


def interface(row: Row) -> str:
    return f"{row.side}, {'kernel' if row.call.caller in KERNELS else row.call.caller}"


def means(rows: list[Row], peer: str) -> str:
    def mean(rows: list[Row]) -> str:
        return f"{geometric_mean(row.times for row in rows):.2f} ({len(rows)})" if rows else ""

    counts = sorted({row.call.pes for row in rows})
    lines = (
        [title, *(mean([row for row in group if row.call.pes == n]) for n in counts), mean(group)]
        for title, group in (grouped(rows, interface) | {"All": rows}).items()
    )
    return table(
        [f"Times {peer}: geometric mean (rows)", *(f"{n} PEs" for n in counts), "All"], lines
    )


def goals_met(rows: list[Row], goals: list[Goal], peer: str) -> str:
    def line(goal: Goal) -> list[str]:
        own = [row for row in rows if goal.applies(row.call)]
        met = sum(not row.misses([goal]) for row in own)
        return [goal.title, str(goal), f"{met} of {len(own)}", span(row.times for row in own)]

    return table(["Rows", "Goal", "Met by", f"Times {peer}"], map(line, goals))


def misses(rows: list[Row], goals: list[Goal], peer: str, cause: causes.Cause) -> str:
    """A line has the rows of one call that miss a goal for one cause."""

    def line(title: str, why: str, group: list[Row]) -> list[str]:
        sizes = [
            f"{label} ({', '.join(sorted({str(row.call.pes) for row in same}))})"
            for label, same in grouped(group, lambda row: size(row.call)).items()
        ]
        sides = ", ".join(grouped(group, lambda row: row.side))
        times, shares = span(row.times for row in group), span((row.share for row in group), 2)
        return [title, "; ".join(sizes), sides, times, shares, why]

    def kind(row: Row) -> tuple[str, str]:
        title = " ".join(filter(None, (row.call.caller, row.call.shape, row.call.op)))
        return title, cause(row.call, row.share)

    groups = grouped((row for row in rows if row.misses(goals)), kind)
    heads = ["Call", "Bytes (PEs)", "In", f"Times {peer}", "Share of the limit", "Cause"]
    return table(heads, (line(*key, group) for key, group in groups.items()))


def registers(gpu: Results, in_rust: Results) -> str:
    counts: dict[str, list[str]] = {}
    for call, figures in gpu.items():
        if rust := in_rust.get(Call(2, call.caller, "", call.op, 0, 0)):
            others = (figures[f"{side} registers"] for side in ("CUDA C++", "NVSHMEM"))
            counts[f"{call.caller} {call.op}"] = [f"{it:g}" for it in (rust["Rust"], *others)]
    alike = grouped(counts, lambda title: tuple(counts[title]))
    lines = ([", ".join(titles), *figures] for figures, titles in alike.items())
    return table(["Registers of a thread", "Rust", "CUDA C++", "NVSHMEM"], lines)


def reference_kernels(results: Results) -> str:
    def kind(call: Call) -> str:
        if call.caller == "atomic-bw":
            return "atomic-bw, 8 B to 64 KiB" if call.bytes < 65536 else "atomic-bw, 64 KiB"
        return " ".join([call.caller, *call.op.split()[:2]])

    ratios = [("NVSHMEM", "Rust"), ("limit", "Rust"), ("NVSHMEM", "CUDA C++"), ("Rust", "CUDA C++")]
    lines = (
        [title, *(span(results[it][a] / results[it][b] for it in calls) for a, b in ratios)]
        for title, calls in grouped(results, kind).items()
    )
    return table(["Kernel", *(f"{ours}, times {other}" for other, ours in ratios)], lines)


def applications(results: Results) -> str:
    def cell(call: Call) -> str:
        ours, theirs = results[call]["Rust"], results[call]["NVSHMEM"]
        return f"{span([ours])} / {span([theirs])} ({theirs / ours:.2f}x)"

    heads = [f"{pes} PEs" for pes in grouped(results, lambda call: call.pes)]
    cases = grouped(results, lambda call: call.op)
    lines = ([title, *map(cell, calls)] for title, calls in cases.items())
    return table(["µs a round: rushmem / NVSHMEM", *heads], lines)


def all_tables(directory: Path) -> dict[str, str]:
    results = {path.stem: load(path) for path in directory.glob("*.csv")}
    tables = {
        "registers": registers(results["gpu"], results["registers"]),
        "reference-kernels": reference_kernels(results["reference-kernels"]),
        "applications": applications(results["applications"]),
    }
    for name, sides, peer, goals, cause in (
        ("gpu", ["Rust", "CUDA C++"], "NVSHMEM", ON_A_GPU, causes.on_a_gpu),
        ("shared-memory", ["Rust", "C"], "Open MPI", EVERYWHERE, causes.on_shared_memory),
        (
            "tcp",
            ["Rust on UCX", "C on UCX", "Rust on libfabric"],
            "Open MPI",
            EVERYWHERE,
            causes.over_tcp,
        ),
    ):
        rows = rows_of(results[name], sides, peer)
        tables[f"{name} means"] = means(rows, peer)
        tables[f"{name} goals"] = goals_met(rows, goals, peer)
        tables[f"{name} misses"] = misses(rows, goals, peer, cause)
    return tables


def rewrite(pages: Iterable[Path], results: Path) -> None:
    tables = all_tables(results)
    marked = re.compile(r"<!-- ([\w -]+) -->\n.*?<!-- end -->", re.DOTALL)
    for page in pages:
        text = marked.sub(
            lambda it: f"<!-- {it[1]} -->\n{tables[it[1]]}\n<!-- end -->", page.read_text()
        )
        page.write_text(text)
