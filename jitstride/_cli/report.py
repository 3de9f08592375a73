"""Output for people: a progress line, and the benchmarks' tables and charts."""

import contextlib
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from jitstride._cli.bench import OURS, OURS_OPTIMIZED, Results
from jitstride._optional import require

_CLEAR_LINE = "\r\x1b[K"
_ROW = "  {:21}{:21}{:>10}{:>10}{:>8}{:>11}  {}"
_COLOURS = {OURS: "#5b9bd5", OURS_OPTIMIZED: "#1f4e89"}
_PEER_COLOUR = "#b5b5b5"


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Give a function that rewrites one status line, if standard error is a terminal."""

    def show(status: str) -> None:
        if sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(_CLEAR_LINE + status[:width], end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        show("")


def duration(seconds: float) -> str:
    """Return a time with three digits, in the unit that suits it."""
    unit, scale = (
        ("us", 1e6) if seconds < 0.9995e-3 else ("ms", 1e3) if seconds < 0.9995 else ("s", 1)
    )
    return f"{seconds * scale:.3g} {unit}"


def _operation_lines(operation: Results, bandwidth: float) -> Iterator[str]:
    for number, timing in enumerate(operation["timings"]):
        rate, speedup = timing["gigabytes_per_second"], timing["speedup"]
        yield _ROW.format(
            "" if number else operation["operation"],
            timing["library"],
            duration(timing["seconds"]),
            "-" if speedup is None else f"{speedup:.2f}x",
            f"{rate:.1f}",
            f"{rate / bandwidth:.0%}",
            "ok" if timing["correct"] else "WRONG",
        )
    if setup := operation.get("optimize"):
        products = setup["pays_after_products"]
        verdict = f"pays after {products:,} products" if products else "does not pay here"
        yield f"  optimize() takes {duration(setup['seconds'])} and {verdict}: {setup['format']}"


def table(results: Results) -> str:
    """Return the results as aligned text."""
    bandwidth = results["bandwidth_gigabytes_per_second"]
    lines = [
        f"jitstride {results['version']} on {results['cpu']}, {results['threads']} thread(s); "
        f"memory reads at {bandwidth:.1f} GB/s",
        "Speed-up is against the fastest other library. GB/s counts the plain input and output,",
        "so it passes the bandwidth where they fit in cache or optimize() has shrunk them.",
    ]
    for case in results["cases"]:
        shape = " x ".join(f"{extent:,}" for extent in case["shape"])
        lines += ["", f"{case['name']}: {shape}, {case['entries']:,} entries, {case['dtype']}"]
        lines.append(
            _ROW.format("operation", "library", "time", "speed-up", "GB/s", "bandwidth", "check")
        )
        for operation in case["operations"]:
            lines += _operation_lines(operation, bandwidth)
    return "\n".join(lines)


def chart(results: Results, path: Path) -> None:
    """Save a bar for each timing, with its speed relative to the fastest other library."""
    panels = [(case, operation) for case in results["cases"] for operation in case["operations"]]
    heights = [len(operation["timings"]) + 0.6 for _, operation in panels]
    figure = require("matplotlib.figure", "plot").Figure(
        figsize=(7.5, 0.8 + 0.17 * sum(heights) + 0.3 * len(panels)), layout="constrained"
    )
    axes = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for ax, (case, operation) in zip(axes, panels, strict=True):
        timings = operation["timings"]
        names = [timing["library"] for timing in timings]
        speeds = [t["speedup"] or timings[0]["seconds"] / t["seconds"] for t in timings]
        bars = ax.barh(names, speeds, color=[_COLOURS.get(name, _PEER_COLOUR) for name in names])
        ax.bar_label(bars, [duration(timing["seconds"]) for timing in timings], padding=3, size=8)
        ax.axvline(1, color="black", linewidth=0.6, zorder=0)
        ax.set_title(
            f"{case['name']}: {operation['operation']}", loc="left", size=9, parse_math=False
        )
        ax.invert_yaxis()
        ax.margins(x=0.15)
        ax.tick_params(labelsize=8)
        ax.spines[["top", "right"]].set_visible(False)
    machine = f"{results['cpu']}, {results['threads']} thread(s)"
    axes[-1].set_xlabel(f"speed relative to the fastest other library ({machine})", size=9)
    figure.savefig(path, dpi=130)


def scaling_table(results: Results) -> str:
    """Return a column for each thread count."""

    def line(label: str, first: str, cells: Iterable[str], note: str = "") -> str:
        return f"  {label:22}{first:>10}{''.join(f'{cell:>8}' for cell in cells)}{note}"

    rates = results["gigabytes_per_second"]
    lines = [
        f"jitstride {results['version']} on {results['cpu']}: time on one thread, and speed-up",
        "An operation on large input cannot gain much more than the memory bandwidth does.",
        "",
        line("threads", "", map(str, results["thread_counts"])),
        line("memory reads, GB/s", "", (f"{rate:.1f}" for rate in rates)),
        line("memory reads", "", (f"{rate / rates[0]:.1f}x" for rate in rates)),
    ]
    for case in results["cases"]:
        lines += ["", case["name"]]
        for op in case["operations"]:
            cells = (f"{gain:.1f}x" for gain in op["speedups"])
            note = "" if op["same_bits"] else "  WRONG"
            lines.append(line(op["operation"], duration(op["seconds"][0]), cells, note))
    return "\n".join(lines)


def scaling_chart(results: Results, path: Path) -> None:
    """Save each case's speed-ups, beside the ideal one and that of the memory bandwidth."""
    cases, counts, rates = (
        results[key] for key in ("cases", "thread_counts", "gigabytes_per_second")
    )
    figure = require("matplotlib.figure", "plot").Figure(
        (7.5, 0.5 + 2.4 * len(cases)), layout="constrained"
    )
    axes = figure.subplots(len(cases), sharex=True, squeeze=False)[:, 0]
    for ax, case in zip(axes, cases, strict=True):
        ax.loglog(counts, counts, ":", color=_PEER_COLOUR, label="ideal", base=2)
        ax.plot(counts, [rate / rates[0] for rate in rates], "k--", label="memory bandwidth")
        for op in case["operations"]:
            ax.plot(counts, op["speedups"], "o-", markersize=3, label=op["operation"])
        ax.set_title(case["name"], loc="left", size=9, parse_math=False)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(counts, [*map(str, counts)])
        ax.set_ylabel("speed-up", size=9)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)
        ax.spines[["top", "right"]].set_visible(False)
    axes[-1].set_xlabel(f"threads ({results['cpu']})", size=9)
    figure.savefig(path, dpi=130)
