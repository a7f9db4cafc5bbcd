"""Rewrite the tables and the chart of docs/benchmarks.md from the last `make bench`: python -m benchmarks.page"""

import json
import re
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.__main__ import case_names
from benchmarks.surface import SIZES, studies

ROOT = Path(__file__).parent.parent


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def cells(result: dict, name: str | None) -> tuple[str, str]:
    entry = result["entries"].get(name, {})
    megabytes = entry.get("megabytes")
    return duration(entry["seconds"]) if entry else "", "" if megabytes is None else f"{megabytes:,.0f}"


def targets(results: dict) -> list[str]:
    lines = ["| Work | galton | Fastest accurate peer | Its time | Ratio | Target | Peak MB: galton, peer |"]
    lines.append("|" + " --- |" * 7)
    for name, result in results.items():
        (ours, our_peak), (theirs, their_peak) = cells(result, "galton"), cells(result, result["best"])
        ratio, target = result["ratio"], result["target"]
        goal = "" if target is None else f"{target:.2g}" + " **missed**" * (ratio < target)
        peaks = f"{our_peak}, {their_peak or '?'}" if our_peak and "process" not in name else ""
        row = [name.split("/")[1], ours, result["best"] or "", theirs, f"{ratio:.2f}" if ratio else "", goal, peaks]
        lines.append("| " + " | ".join(row) + " |")
    return lines


def brief(result: dict) -> str:
    ratio = f"{result['ratio']:.1f}" if result["ratio"] >= 1 else f"**{result['ratio']:.2f}**"
    return f"{ratio} ({cells(result, 'galton')[0]}; {result['best'].split()[0].rstrip(',')})"


def by_size(results: dict, sizes: dict[str, int]) -> list[str]:
    """Ranked by the worst ratio. A case that wasn't run, or that no peer got right, is blank."""
    rows: dict[str, dict] = {}
    for name, result in results.items():
        feature, _, size = name.removeprefix("surface/").partition(" @ ")
        if size in sizes and result["ratio"]:
            rows.setdefault(feature, {})[size] = result
    run = [size for size in sizes if any(size in row for row in rows.values())]
    lines = ["| Work | " + " | ".join(f"{size} rows" for size in run) + " |", "|" + " --- |" * (1 + len(run))]
    for name, row in sorted(rows.items(), key=lambda item: min(result["ratio"] for result in item[1].values())):
        lines.append(f"| {name} | {' | '.join(brief(row[size]) if size in row else '' for size in run)} |")
    return lines


def surface(results: dict) -> list[str]:
    lines = [*by_size(results, SIZES), "", *by_size(results, studies.SIZES)]
    shapes = sorted(
        (result["ratio"], name) for name, result in results.items() if "shape: " in name and result["ratio"]
    )
    lines += ["", "| Shape | Ratio |", "| --- | --- |"] * bool(shapes)
    return lines + [f"| {name.split('shape: ')[1]} | {brief(results[name])} |" for _, name in shapes]


def chart(results: dict, path: Path) -> None:
    shown = sorted((result["ratio"], result["target"], name) for name, result in results.items() if result["target"])
    ratios, goals, names = zip(*shown, strict=True)
    axes = (figure := Figure((8, 0.27 * len(shown) + 1.1), layout="constrained")).subplots()
    rows, colours = range(len(shown)), ["#1f6fb2" if ratio >= goal else "#d9730d" for ratio, goal, _ in shown]
    axes.hlines(rows, 1, ratios, colours, lw=7)
    axes.plot(goals, rows, "|", color="#1d2733", ms=13, mew=1.6, label="target")
    for row, (ratio, goal, _) in enumerate(shown):
        axes.text(max(ratio, goal, 1) * 1.07, row, f"{ratio:.3g}×", va="center", fontsize=9)
    axes.axvline(1, color="#65727f", lw=1)
    axes.set(xscale="log", xlim=(0.2, 2 * max(ratios)), xlabel="The fastest accurate peer's time over galton's")
    axes.set_xticks(ticks := [0.25, 0.5, 1, 2, 5, 10, 20, 50, 100], map(str, ticks))
    axes.set_yticks(rows, [name.split("/")[1] for name in names], fontsize=9)
    axes.tick_params(which="both", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    found = json.loads((ROOT / "benchmarks" / "results.json").read_text())
    main = {name: found[name] for name in case_names() if name in found and not name.startswith("surface/")}
    page = ROOT / "docs" / "benchmarks.md"
    text = page.read_text(encoding="utf-8")
    for marker, lines in {"targets": targets(main), "surface": surface(found)}.items():
        text = re.sub(
            rf"(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)", "\n".join(["", *lines, "", ""]), text, count=1, flags=re.S
        )
    page.write_text(text, encoding="utf-8")
    chart(main, ROOT / "docs" / "figures" / "benchmarks.png")
