"""Time the `simplify` command beside a process that calls onnxsim. Given no model, it fetches published ones."""

from __future__ import annotations

import argparse
import compileall
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import print_header, print_row
from speed import fetch

import shapecheck
import shapecheck_rules
from shapecheck.graph import Model
from shapecheck.passes.simplification import operator_counts

ONNXSIM = "import sys, onnx, onnxsim; onnx.save(onnxsim.simplify(onnx.load(sys.argv[1]))[0], sys.argv[2])"


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds(command: list[object], *, cpu: bool) -> float:
    clock = children_cpu if cpu else time.perf_counter
    start = clock()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return clock() - start


def nodes(path: Path) -> str:
    return f"{operator_counts(Model(path)).total():,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each tool; the best counts")
    parser.add_argument("--cpu", action="store_true", help="count processor time, as on a busy machine")
    arguments = parser.parse_args()
    for package in shapecheck, shapecheck_rules:  # as pip does for an installed package, such as onnxsim
        compileall.compile_dir(package.__path__[0], quiet=1)
    print_header("", "nodes", "shapecheck", "onnxsim", "shapecheck, s", "onnxsim, s", "lead")
    for name, path in ({path.stem: path for path in arguments.models} or fetch()).items():
        with tempfile.TemporaryDirectory() as folder:
            results = Path(folder, "ours.onnx"), Path(folder, "theirs.onnx")
            commands = (
                [Path(sys.executable).with_name("shapecheck"), "simplify", path, "-o", results[0]],
                [sys.executable, "-c", ONNXSIM, path, results[1]],
            )
            rounds = [[seconds(command, cpu=arguments.cpu) for command in commands] for _ in range(arguments.repeats)]
            ours, theirs = map(min, zip(*rounds))
            print_row(name, *map(nodes, [path, *results]), f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
