"""Time shapecheck beside its peers, each run in a fresh process. With no model given, published ones are fetched."""

from __future__ import annotations

import argparse
import timeit
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from peers import TOOLS, Measure, best, measure
from processes import SHAPECHECK, timed
from published import fetch
from tables import print_header, print_row

import shapecheck
from shapecheck.graph import dtypes
from shapecheck.symbolic import substitute
from shapecheck.symbolic.search import find_sizes

SYMBOLIC_PEERS = ("tract", "ort", "osi")


def command_ms(*arguments: object) -> float:
    return timed(SHAPECHECK, *arguments).seconds * 1000


def preflight_microseconds(report: shapecheck.Report) -> float:
    """For one call on arrays of the smallest sizes that the model takes."""
    facts = {name: report.typed.facts[name] for name in report.inputs}
    wished = {symbol: 2 for fact in facts.values() for dim in fact.shape for symbol in getattr(dim, "symbols", ())}
    sizes = find_sizes(
        [c.formula for c in [*report.requirements, *report.assumptions] if c.formula is not None], wished
    )
    feeds = {
        name: np.ones([substitute(dim, sizes) for dim in fact.shape], dtypes.to_numpy(fact.dtype))
        for name, fact in facts.items()
    }
    timer = timeit.Timer(lambda: report.preflight(feeds))
    timer.timeit(1)  # the first call generates the check
    calls, _ = timer.autorange()
    return min(timer.repeat(3, calls)) / calls * 1e6


def cell(found: Measure | None) -> str:
    return f"{found.ms:,.1f} ({found.mb:,.0f})" if found else "fails"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each tool; the best counts")
    arguments = parser.parse_args()
    models = {path.stem: path for path in arguments.models} or fetch()
    leads, interfaces = [], []
    print_header("ms (MB)", "nodes", *TOOLS, "lead")
    for name, path in models.items():
        rounds = [[measure(tool, path) for tool in TOOLS] for _ in range(arguments.repeats)]
        found = dict(zip(TOOLS, map(best, map(list, zip(*rounds)))))
        ours, peers = found["shapecheck"], [peer.ms for tool in SYMBOLIC_PEERS if (peer := found[tool])]
        lead = min(peers) / ours.ms if ours and peers else None
        leads += [lead] if lead else []
        report = shapecheck.check(path)
        print_row(
            name,
            f"{len(report.typed.source.graph.steps):,}",
            *map(cell, found.values()),
            f"{lead:.1f}x" if lead else "",
        )
        command = min(command_ms(path) for _ in range(arguments.repeats))
        peer = f"{found['osi'].process_ms:,.0f}" if found["osi"] else "fails"
        interfaces.append((name, f"{command:,.0f}", peer, f"{preflight_microseconds(report):.1f}" if ours else ""))
    if leads:
        print(f"\nLead over the fastest symbolic peer, geometric mean of {len(leads)}: {geometric_mean(leads):.2f}x")
    print_header("", "whole command, ms", "osi's whole process, ms", "preflight, µs a call")
    for row in interfaces:
        print_row(*row)
    for flag in ("--help", "--version"):
        print(f"\nshapecheck {flag}: {min(command_ms(flag) for _ in range(5)):.0f} ms", end="")
    print()


if __name__ == "__main__":
    main()
