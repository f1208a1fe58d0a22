"""Times the stages against the hardware's limits, and whole jobs beside their peers."""

import argparse
import json
import math
import statistics
import tempfile
from pathlib import Path
from typing import Any

from cases import CASES, Case
from contestants import Measurement, benchmarks

Row = dict[str, Any]
UNITS = ("flop", "bytes", "normals", "steps", "entries", "solves")


def unit_of(entry: Row) -> str:
    return next(unit for unit in UNITS if unit in entry)


def is_limit(name: str) -> bool:
    return name.split("/")[1] in ("peak", "bandwidth")


def stage_entries(repeats: int) -> dict[str, Row]:
    """Each stage's median run, and each limit's fastest."""
    runs: dict[str, list[Row]] = {}
    for _ in range(repeats):
        for entry in benchmarks(".")["benchmarks"]:
            runs.setdefault(entry["name"].removesuffix("/real_time"), []).append(entry)
    entries = {}
    for name, turns in runs.items():
        turns.sort(key=lambda entry: -entry[unit_of(entry)])
        entries[name] = turns[0 if is_limit(name) else len(turns) // 2]
    return entries


def stage_rows(repeats: int) -> list[Row]:
    entries = stage_entries(repeats)
    rows = []
    for name, entry in entries.items():
        device, stage = name.split("/", 1)
        unit = unit_of(entry)
        limits = [
            other[unit]
            for key, other in entries.items()
            if key.startswith(f"{device}/")
            and is_limit(key)
            and unit in other
            and other.get("label") == entry.get("label")
        ]
        on_cpu = entries.get(f"cpu/{stage}") if device != "cpu" else None
        row = {"name": name, "ms": entry["real_time"], "unit": unit, "rate": entry[unit]}
        row["share_of_limit"] = entry[unit] / max(limits) if limits else None
        row["times_the_cpu"] = on_cpu and entry[unit] / on_cpu[unit]
        share = f"{row['share_of_limit']:4.0%} of the limit" if limits else ""
        gain = f", {row['times_the_cpu']:.1f} times the CPU" if on_cpu else ""
        rate = f"{row['rate']:9.3g} {unit + '/s':10}{entry.get('label', ''):7}"
        print(f"{name:36} {row['ms']:9.2f} ms {rate}{share}{gain}", flush=True)
        rows.append(row)
    return rows


def job_rows(name: str, case: Case, repeats: int) -> list[Row]:
    runs: dict[str, list[Measurement]] = {who: [] for who in case.contestants}
    for _ in range(repeats):
        for who, contestant in case.contestants.items():
            runs[who].append(contestant())
    rows: list[Row] = []
    for who, measurements in runs.items():
        times = [measurement.seconds for measurement in measurements]
        seconds, peak = statistics.median(times), max(each.peak_mib for each in measurements)
        ratio = seconds / rows[0]["seconds"] if rows else 1
        row = {"job": name, "by": who, "seconds": seconds, "runs": times, "ratio": ratio}
        rows.append(
            row | {"peak_mib": None if math.isnan(peak) else peak, "error": case.errors.get(who)}
        )
        memory = "" if math.isnan(peak) else f" {peak:7.0f} MiB"
        error = f"  error {case.errors[who]:.1e}" if who in case.errors else ""
        timing = f"{seconds:8.3f} s ({min(times):7.3f} to {max(times):7.3f})"
        print(f"{name:12} {who:20} {timing} {ratio:7.2f}x{memory}{error}", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", action="append", choices=["stages", *CASES], help="default: all")
    parser.add_argument("--without", action="append", default=[], metavar="PEER")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    machine = benchmarks("^cpu/bandwidth")["context"]
    print(
        f"On {machine['cpu']} and {machine['cuda']}"
        if "cuda" in machine
        else f"On {machine['cpu']}. There is no usable GPU, so there are no GPU stages."
    )
    report: Row = {"format_version": 1, "machine": machine, "stages": [], "jobs": []}
    for name in arguments.job or ["stages", *CASES]:
        if name == "stages":
            report["stages"] = stage_rows(arguments.repeats)
        else:
            with tempfile.TemporaryDirectory() as folder:
                if case := CASES[name](Path(folder)):
                    for who in arguments.without:
                        case.contestants.pop(who, None)
                    report["jobs"] += job_rows(name, case, arguments.repeats)
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
