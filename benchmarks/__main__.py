"""The CPU benchmark: `python -m benchmarks [SECTION ...]`."""

import argparse
import json
import statistics
from contextlib import nullcontext
from pathlib import Path

import torch
from rich.console import Console
from rich.table import Table

import torch_impl
from benchmarks.cpu import Row, sections
from benchmarks.timing import cpu_name


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"


def _memory(row: Row) -> str:
    if row.our_memory is None or row.peer_memory is None:
        return ""
    return f"{row.our_memory / 1e6:.0f} / {row.peer_memory / 1e6:.0f}"


def by_group(rows: list[Row]) -> dict[str, list[Row]]:
    return {
        group: [row for row in rows if row.group == group]
        for group in dict.fromkeys(row.group for row in rows)
    }


def table(group: str, rows: list[Row]) -> Table:
    mean = statistics.geometric_mean(row.speedup for row in rows)
    result = Table(
        "workload", title=f"{group}: {mean:.2f}x as a geometric mean", title_justify="left", box=None
    )
    for heading in ("ours", "peer", "speed-up", "peak MB, ours / peer"):
        result.add_column(heading, justify="right")
    for row in rows:
        result.add_row(
            row.workload, _duration(row.ours), _duration(row.peer), f"{row.speedup:.2f}x", _memory(row)
        )
    return result


def chart(rows: list[Row], machine: str, path: Path) -> None:
    """One dot per workload, for each comparison with PyTorch."""
    from matplotlib.figure import Figure

    groups = {name: group for name, group in sorted(by_group(rows).items()) if name[1] == "D"}
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for line, group in enumerate(groups.values()):
        speedups = [row.speedup for row in group]
        axes.plot(speedups, [line] * len(group), "o", color="tab:blue", alpha=0.45)
        axes.plot(
            statistics.geometric_mean(speedups), line, "|", color="black", markersize=14, markeredgewidth=2
        )
    axes.axvline(1, color="tab:red", linewidth=1)
    axes.set_xscale("log")
    axes.minorticks_off()
    axes.set_xticks([1, 2, 3, 4, 6, 8, 12], ["1x", "2x", "3x", "4x", "6x", "8x", "12x"])
    axes.set_yticks(range(len(groups)), list(groups))
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    axes.set_xlabel("speed-up: a dot per workload, a bar at the geometric mean")
    axes.set_title(machine, fontsize=9)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(sections(0))}; all by default")
    parser.add_argument("--seconds", type=float, default=0.3, help="the least time spent on each comparison")
    parser.add_argument("--instruction-set", choices=torch_impl.instruction_sets())
    parser.add_argument("--json", type=Path, help="write the rows here")
    parser.add_argument("--chart", type=Path, help="draw the comparison with PyTorch here")
    options = parser.parse_args()
    available = sections(options.seconds)
    if unknown := set(options.sections) - set(available):
        parser.error(f"sections must be of {', '.join(available)}; got {', '.join(sorted(unknown))}")
    if "cpu" not in torch_impl.backends():
        parser.error("the cpu backend is not built, so there is nothing to measure")

    torch.set_num_threads(1)
    instruction_set = options.instruction_set or torch_impl.instruction_sets()[-1]
    machine = f"{cpu_name()}, {instruction_set}, torch {torch.__version__}, float32, one thread"
    console, rows = Console(width=110, highlight=False), []
    console.print(machine, end="\n\n")
    forced = torch_impl.use_backend("cpu", instruction_set) if options.instruction_set else nullcontext()
    with forced:
        for name in options.sections or available:
            with console.status(f"measuring {name}"):
                measured = list(available[name]())
            for group, group_rows in by_group(measured).items():
                console.print(table(group, group_rows), "")
            rows += measured
    if options.json:
        report = {"format_version": 1, "machine": machine, "rows": [row._asdict() for row in rows]}
        options.json.write_text(json.dumps(report, indent=1))
    if options.chart:
        chart(rows, machine, options.chart)


if __name__ == "__main__":
    main()
