"""Hold the types of shapecheck and its peers against real runs in ONNX Runtime, and print Markdown tables.

With no model given, it fetches three published ones and exports those of architectures.py.
The exit status is 1 if shapecheck has a wrong type, or if a model could not be compared.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import io
import logging
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean

import attrs
import onnx
import sympy
from peers import TOOLS
from published import fetch
from tables import print_header, print_row

import shapecheck
from shapecheck.analysis.verification import verify
from shapecheck.analysis.verification.sessions import ObservedSession
from shapecheck.contract import samples
from shapecheck.contract.observations import Observed
from shapecheck.symbolic import symbols_of
from shapecheck.typed.model import TypedModel
from shapecheck.typed.symbols import Cause

PEERS = ("ort", "osi", "onnx")
FUNCTIONS = {"floor": sympy.floor, "ceiling": sympy.ceiling, "ceil": sympy.ceiling, "Mod": sympy.Mod, "Abs": sympy.Abs}
FUNCTIONS |= {"Min": sympy.Min, "Max": sympy.Max, "min": sympy.Min, "max": sympy.Max, "sign": sympy.sign}


@attrs.frozen
class Score:
    exact: int
    wrong: int
    total: int

    def __str__(self) -> str:
        return f"{self.exact:,}" + f" ({self.wrong:,} wrong)" * bool(self.wrong)


@attrs.frozen
class Run:
    """The size of each input dim by its name, and the tensors of the main graph."""

    sizes: dict[str, int]
    tensors: dict[str, Observed]


def undeclared(path: Path) -> onnx.ModelProto:
    """Without the shapes of computed tensors, and with input dims named so that any tool's formulas can hold them."""
    model, names = onnx.load(path), {}
    model.graph.ClearField("value_info")
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for value in model.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if not dim.HasField("dim_value") or dim.dim_value < 0:
                dim.dim_param = names.setdefault(dim.dim_param or (value.name, axis), f"size{len(names)}")
    return model


def real_runs(typed: TypedModel, count: int) -> list[Run]:
    runtime, runs = ObservedSession(typed.source, {}), []
    for sizes in samples.choose_sizes(typed, count):
        for filling in samples.FILLINGS:
            with contextlib.suppress(shapecheck.ShapecheckError):  # the model refuses this data
                seen = runtime.run(samples.make_feeds(typed, samples.refilled(typed, sizes, filling), filling))
                tensors = {name: value for name, value in seen.items() if isinstance(value, Observed)}
                runs.append(Run({symbol.label: size for symbol, size in sizes.items()}, tensors))
                break
    return runs


def peer_types(peer: str, path: Path) -> dict[str, onnx.TypeProto.Tensor]:
    """Empty if it fails. Where ONNX Runtime's script gives up, what it had found by then counts."""
    with contextlib.chdir(path.parent), contextlib.redirect_stdout(io.StringIO()):
        try:
            model = TOOLS[peer]()(str(path))
        except Exception:  # their errors share no class
            partial = Path("sym_shape_infer_temp.onnx")
            if peer != "ort" or not partial.exists():
                return {}
            model = onnx.load(partial, load_external_data=False)
    if peer == "osi":
        import onnx_ir

        model = onnx_ir.to_proto(model)
    values = sorted([*model.graph.output, *model.graph.value_info], key=lambda v: v.type.tensor_type.HasField("shape"))
    return {value.name: value.type.tensor_type for value in values}


@functools.cache
def evaluate(formula: str, sizes: frozenset[tuple[str, int]]) -> int | None:
    """None unless it is arithmetic on input sizes alone, which is also all that sympy gets to run."""
    known = FUNCTIONS | {name: sympy.Integer(size) for name, size in sizes}
    if not re.fullmatch(r"[\w +\-*/%(),.]+", formula) or set(re.findall(r"[^\W\d]\w*", formula)) - known.keys():
        return None
    try:
        return int(sympy.parse_expr(formula, known))
    except (SyntaxError, TypeError, ZeroDivisionError):
        return None


def judge(claimed: onnx.TypeProto.Tensor | None, name: str, runs: list[Run], data_axes: set[int]) -> str:
    """Any symbol will do on `data_axes`, which the input sizes do not decide."""
    if claimed is None or not claimed.HasField("shape"):
        return "open"
    mark = "exact" if claimed.elem_type else "open"
    for run in runs:
        real, sizes = run.tensors[name], frozenset(run.sizes.items())
        if claimed.elem_type not in (0, real.dtype) or len(claimed.shape.dim) != len(real.shape):
            return "wrong"
        for axis, (dim, size) in enumerate(zip(claimed.shape.dim, real.shape)):
            stated = dim.dim_value if dim.HasField("dim_value") else evaluate(dim.dim_param, sizes)
            if stated not in (None, size):
                return "wrong"
            if stated is None and not (axis in data_axes and dim.dim_param):
                mark = "open"
    return mark


def axis_causes(typed: TypedModel, name: str) -> dict[int, Cause]:
    """What decides each axis that is no formula in the inputs. `Cause.SIZES` means that we have lost track of it."""
    causes = {}
    for axis, dim in enumerate(typed.facts[name].shape or ()):
        if new := [symbol for symbol in symbols_of(dim) if not symbol.is_input]:
            causes[axis] = min(typed.symbols.origins[symbol].cause for symbol in new)
    return causes


def score(path: Path, count: int) -> dict[str, Score]:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(undeclared(path), bare := Path(folder, "model.onnx"))
        report = shapecheck.check(bare)
        if not report.runs:
            raise shapecheck.ShapecheckError(report.errors[0].message)
        typed = report.typed
        ours, runs = verify(typed, count), real_runs(typed, count)
        if not runs:
            raise shapecheck.ShapecheckError("ONNX Runtime refuses every run")
        names = set(runs[0].tensors)
        causes = {name: axis_causes(typed, name) for name in names}
        exact = [name for name in names.intersection(ours.right) if Cause.SIZES not in causes[name].values()]
        scores = {"shapecheck": Score(len(exact), len(ours.wrong), len(names))}
        data_axes = {name: {axis for axis, cause in causes[name].items() if cause > Cause.SIZES} for name in names}
        for peer in PEERS:
            types = peer_types(peer, bare)
            marks = Counter(judge(types.get(name), name, runs, data_axes[name]) for name in names)
            scores[peer] = Score(marks["exact"], marks["wrong"], len(names))
    return scores


def default_models(folder: Path) -> dict[str, Path]:
    subprocess.run([sys.executable, "-W", "ignore", Path(__file__).with_name("architectures.py"), folder], check=True)
    return fetch() | {path.stem: path for path in sorted(folder.glob("*.onnx"))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, help=".onnx files, or folders of them")
    parser.add_argument("--runs", type=int, default=4, help="sets of sizes for each model")
    parser.add_argument("--exports", type=Path, default=Path(tempfile.gettempdir(), "shapecheck-accuracy"))
    arguments = parser.parse_args()
    files = [file for path in arguments.models for file in (sorted(path.rglob("*.onnx")) if path.is_dir() else [path])]
    if arguments.models and not files:
        parser.error("no model found")
    models = {str(file): file for file in files} or default_models(arguments.exports)
    logging.disable(logging.CRITICAL)

    results = []
    print_header("Exact tensors", "of", "shapecheck", *PEERS)
    for name, path in models.items():
        try:
            results.append(scores := score(path, arguments.runs))
        except shapecheck.ShapecheckError as error:
            print_row(name, f"not compared: {error}")
        else:
            print_row(name, f"{scores['shapecheck'].total:,}", *scores.values())
    print_header(f"{len(results)} models", "Exact, mean over models", "Models wholly exact", "Wrong tensors")
    for tool in results[0] if results else ():
        column = [scores[tool] for scores in results]
        share, whole = mean(s.exact / s.total for s in column), sum(s.exact == s.total for s in column)
        print_row(tool, f"{share:.1%}", whole, f"{sum(s.wrong for s in column):,}")
    return int(len(results) < len(models) or any(scores["shapecheck"].wrong for scores in results))


if __name__ == "__main__":
    sys.exit(main())
