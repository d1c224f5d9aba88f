"""Time the `simplify` command beside a process that calls onnxsim. Given no model, it fetches published ones."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from processes import SHAPECHECK, compile_bytecode, read_arguments, timed
from published import fetch
from tables import print_header, print_row

from shapecheck.analysis.operator_counts import operator_counts
from shapecheck.graph import Model

ONNXSIM = "import sys, onnx, onnxsim; onnx.save(onnxsim.simplify(onnx.load(sys.argv[1]))[0], sys.argv[2])"


def nodes(path: Path) -> str:
    return f"{operator_counts(Model(path)).total():,}" if path.exists() else "fails"


def main() -> None:
    arguments = read_arguments(__doc__)
    compile_bytecode()
    leads = []
    print_header("", "nodes", "shapecheck", "onnxsim", "shapecheck, s", "onnxsim, s", "lead")
    for name, path in ({path.stem: path for path in arguments.models} or fetch()).items():
        with tempfile.TemporaryDirectory() as folder:
            results = Path(folder, "ours.onnx"), Path(folder, "theirs.onnx")
            commands = (
                [SHAPECHECK, "simplify", path, "-o", results[0]],
                [sys.executable, "-c", ONNXSIM, path, results[1]],
            )
            rounds = [[timed(*command, cpu=arguments.cpu) for command in commands] for _ in range(arguments.repeats)]
            ours, theirs = map(min, zip(*rounds))
            lead = [] if ours.status or theirs.status else [theirs.seconds / ours.seconds]
            times = f"{ours.seconds:.2f}", f"{theirs.seconds:.2f}", f"{lead[0]:.1f}x" if lead else ""
            print_row(name, *map(nodes, [path, *results]), *times)
            leads += lead
    if leads:
        print(f"\nLead, geometric mean of {len(leads)}: {geometric_mean(leads):.2f}x")


if __name__ == "__main__":
    main()
