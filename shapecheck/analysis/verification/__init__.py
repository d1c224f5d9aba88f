"""Holding a report's types against real runs in ONNX Runtime."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from shapecheck.analysis.verification.runtime import Refusal, Runtime
from shapecheck.contract import samples
from shapecheck.contract.comparison import Comparison
from shapecheck.symbolic import Symbol

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel


@attrs.frozen
class Run:
    """One set of input sizes. `problem` says why it proves nothing, if so."""

    sizes: dict[str, int]
    problem: str | None = None


@attrs.frozen
class Verification:
    """Each node output of the main graph is `right` in every run, `wrong` in one, or else `unresolved`."""

    runs: list[Run]
    right: list[str]
    unresolved: list[str]
    wrong: dict[str, str]

    @property
    def ok(self) -> bool:
        return not self.wrong and not any(run.problem for run in self.runs)


def verify(typed: TypedModel, runs: int = 4) -> Verification:
    """Run the model at up to this many sizes that meet its requirements and assumptions."""
    runtime = Runtime(typed.source, _type_hints(typed))
    done: list[Run] = []
    comparisons: list[Comparison] = []
    for sizes in samples.choose_sizes(typed, runs):
        run, comparison = _run(typed, runtime, sizes)
        done.append(run)
        comparisons += [comparison] if comparison else []
    wrong = {name: fault for comparison in reversed(comparisons) for name, fault in comparison.wrong.items()}
    confirmed = set.intersection(*[comparison.confirmed for comparison in comparisons]) if comparisons else set()
    others = [name for name in typed.graph.computed if name not in wrong]
    right, unresolved = [name for name in others if name in confirmed], [n for n in others if n not in confirmed]
    return Verification(done, right, unresolved, {name: wrong[name] for name in typed.graph.computed if name in wrong})


def _type_hints(typed: TypedModel) -> dict[str, int]:
    """Some of ONNX Runtime's own operators leave an output's type to the model. It refuses a hint that is false."""
    steps = typed.source.graph.steps
    names = [name for operation, _, outputs in steps if operation.domain == "com.microsoft" for name in outputs if name]
    return {name: dtype for name in names if (dtype := getattr(typed.facts[name], "dtype", 0))}


def _run(typed: TypedModel, runtime: Runtime, wished: dict[Symbol, int]) -> tuple[Run, Comparison | None]:
    """A model may refuse data for reasons that no type shows, so several kinds are tried."""
    failures = []
    for filling in samples.FILLINGS:
        sizes = samples.refilled(typed, wished, filling)
        labelled = {symbol.label: size for symbol, size in sizes.items()}
        try:
            comparison = Comparison(typed, sizes, runtime.run(samples.make_feeds(typed, sizes, filling)))
        except Refusal as refusal:
            failures.append(Run(labelled, f"ONNX Runtime refuses: {refusal}"))
            continue
        if comparison.broken_assumption is None:
            return Run(labelled), comparison
        failures.append(Run(labelled, f"the data breaks the assumption {comparison.broken_assumption}"))
    return failures[0], None
