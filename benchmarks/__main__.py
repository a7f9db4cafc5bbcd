"""python -m benchmarks [PATTERN] [--json OUT]. Each case runs in a process of its own."""

import argparse
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import run

MODULES = (
    "absorbed",
    "constraints",
    "core",
    "devices",
    "files",
    "groups",
    "inference",
    "matched",
    "mixed",
    "ordinal",
    "penalties",
    "scale",
    "smooths",
    "surface",
    "zeros",
    "estimators",
)


def case_names() -> list[str]:
    return [f"{module}/{case}" for module in MODULES for case in importlib.import_module(f"benchmarks.{module}").CASES]


def describe(name: str, result: dict) -> str:
    verdict = "no accurate peer" if result["ratio"] is None else f"{result['ratio']:.2f}x {result['best']}"
    if result["target"] and result["ratio"]:
        verdict += f" (target {result['target']:g}x: {'met' if result['ratio'] >= result['target'] else 'MISSED'})"
    lines = [f"{name}: {verdict}{'' if result['accurate'] else '; GALTON IS NOT ACCURATE'}"]
    for contender, entry in result["entries"].items():
        if "failure" in entry:
            lines.append(f"  {contender:34} {entry['failure']}")
            continue
        error = f"  error {entry['error']:.1e} {result['error_unit']}" if result["error_unit"] else ""
        memory = "" if entry["megabytes"] is None else f"  peak {entry['megabytes']:,.0f} MB"
        lines.append(f"  {contender:34}{1000 * entry['seconds']:11,.2f} ms{error}{memory}")
    return "\n".join(lines + [f"  {result['remark']}"] * bool(result["remark"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression, searched for in module/case")
    parser.add_argument("--json", type=Path, help="add the results to this file")
    parser.add_argument("--case", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        module, case = options.case.split("/", 1)
        print("\n" + json.dumps(run(importlib.import_module(f"benchmarks.{module}").CASES[case]())))
        return
    for name in filter(re.compile(options.pattern).search, case_names()):
        child = subprocess.run([sys.executable, "-m", "benchmarks", "--case", name], capture_output=True, text=True)
        if child.returncode:
            print(f"{name}: failed\n{child.stderr[-2000:]}")
            continue
        result = json.loads(child.stdout.splitlines()[-1])
        print(describe(name, result), flush=True)
        if options.json:
            earlier = json.loads(options.json.read_text()) if options.json.exists() else {}
            options.json.write_text(json.dumps(earlier | {name: result}, indent=1) + "\n")


if __name__ == "__main__":
    main()
