"""Time each whole command on a few models: by default the encoder in examples/, and the published MiniLM and Piper."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from processes import SHAPECHECK, compile_bytecode, read_arguments, timed
from published import fetch
from speed import preflight_microseconds
from tables import print_header, print_row

import shapecheck
from shapecheck.report.formats import FORMATS
from shapecheck.symbolic import Symbol

ENCODER = Path(__file__).parent.parent / "examples" / "encoder.onnx"
FOLDER_SIZE = 500
RANGE = "1..64"  # that `--supports` is asked for


def command_lines(model: Path, report: shapecheck.Report, scratch: Path) -> Iterator[tuple[str, list[object]]]:
    """Each with its label. `diff` takes the result of `simplify` as the new version."""
    written, simplified = scratch / "written.onnx", scratch / "simplified.onnx"
    shapes = [report.typed.facts[name].shape or () for name in report.inputs]
    labels = dict.fromkeys([size.label for shape in shapes for size in shape if isinstance(size, Symbol)])
    batch = [f"--dim={size.label}=1" for size in shapes[0][:1] if isinstance(size, Symbol)]
    yield "check", [model]
    for name in FORMATS[1:]:
        yield f"`--format {name}`", [model, "--format", name]
    yield "`--all`", [model, "--all"]
    yield "`-o`", [model, "-o", written]
    yield "`--supports`", [model, *[f"--supports={label}={RANGE}" for label in labels]]
    yield "`explain`", ["explain", model, report.outputs[0]]
    yield "`cost`", ["cost", model]
    yield "`simplify`", ["simplify", model, "-o", simplified]
    yield "`diff`", ["diff", model, simplified]
    yield "`unfreeze`", ["unfreeze", model, *batch, "-o", written]


def milliseconds(words: list[object], repeats: int, *, cpu: bool) -> str:
    """A command that says no is timed too, and marked."""
    run = min([timed(SHAPECHECK, *words, "--no-config", cpu=cpu) for _ in range(repeats)])
    return {0: "{:,.0f}", 1: "{:,.0f} (no)"}.get(run.status, "fails").format(run.seconds * 1000)


def column(model: Path, repeats: int, *, cpu: bool) -> dict[str, str]:
    report = shapecheck.check(model)
    cells = {"nodes": f"{len(report.typed.source.graph.steps):,}", "MB": f"{model.stat().st_size / 1e6:,.1f}"}
    with tempfile.TemporaryDirectory() as scratch:
        for label, words in command_lines(model, report, Path(scratch)):
            cells[label] = milliseconds(words, repeats, cpu=cpu)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(FOLDER_SIZE):
            Path(folder, f"{number}.onnx").symlink_to(model.absolute())
        cells[f"a folder of {FOLDER_SIZE}"] = milliseconds([folder], 1, cpu=cpu)
    cells["`preflight` with values, µs a call"] = f"{preflight_microseconds(report):,.1f}"
    return cells


def main() -> None:
    arguments = read_arguments(__doc__)
    compile_bytecode()
    models = {path.stem: path for path in arguments.models} or {"encoder": ENCODER, **fetch("minilm", "piper")}
    columns = [column(model, arguments.repeats, cpu=arguments.cpu) for model in models.values()]
    print_header("ms", *models)
    for label in columns[0]:
        print_row(label, *[cells[label] for cells in columns])


if __name__ == "__main__":
    main()
