"""Benchmark results for people: a progress line, a table and a chart."""

import contextlib
import shutil
import sys
from collections.abc import Callable, Iterator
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
