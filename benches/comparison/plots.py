"""Latency and bandwidth against size."""

from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from .results import Results, load


class Series(NamedTuple):
    """The aligned calls of two PEs that differ only in their size."""

    caller: str
    shape: str
    op: str


PLOTS = {
    "gpu-transfers": (
        "gpu",
        [
            Series("workgroup", "1x256", "put"),
            Series("workgroup", "32x256", "put"),
            Series("workgroup", "1x256", "put_signal"),
            Series("stream", "", "put"),
        ],
    ),
    "gpu-collectives": (
        "gpu",
        [
            Series("workgroup", "1x256", "fcollect"),
            Series("workgroup", "1x256", "sum"),
            Series("stream", "", "alltoall"),
            Series("stream", "", "sum"),
        ],
    ),
    "shared-memory": (
        "shared-memory",
        [Series("host", "", op) for op in ("put", "broadcast", "alltoall", "sum")],
    ),
    "tcp": ("tcp", [Series("host", "", op) for op in ("put", "get", "broadcast", "sum")]),
}

STYLES = {"limit": "k:", "NVSHMEM": "C3s-", "Open MPI": "C3s-"}


def draw(results: Results, all_series: list[Series]) -> Figure:
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    columns = figure.subplots(2, len(all_series), sharex="col").T
    for series, (latency, bandwidth) in zip(all_series, columns, strict=True):
        points = {
            call.bytes: figures
            for call, figures in results.items()
            if (call.pes, call.skew, call.caller, call.shape, call.op) == (2, 0, *series)
        }
        for side in (side for side in points[min(points)] if not side.endswith("registers")):
            style = STYLES.get(side, "o-")
            latency.loglog(list(points), [it[side] for it in points.values()], style, label=side)
            rates = [size / it[side] / 1e3 for size, it in points.items()]
            bandwidth.loglog(list(points), rates, style)
        latency.set_title(" ".join(filter(None, series)))
        bandwidth.set_xlabel("bytes")
        for axes in (latency, bandwidth):
            axes.minorticks_off()
            axes.grid(alpha=0.3)
    columns[0][0].set_ylabel("µs a call")
    columns[0][1].set_ylabel("GB/s")
    columns[0][0].legend()
    return figure


def draw_all(directory: Path, results: Path) -> None:
    directory.mkdir(exist_ok=True)
    # The same results give the same files.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "lines.markersize": 4}):
        for name, (comparison, all_series) in PLOTS.items():
            figure = draw(load(results / f"{comparison}.csv"), all_series)
            figure.savefig(directory / f"{name}.svg", metadata={"Date": None, "Creator": None})
