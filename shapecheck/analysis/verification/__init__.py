"""Holding a report's types against real runs in ONNX Runtime."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

import attrs

from shapecheck.analysis.verification import logs
from shapecheck.analysis.verification.probes import LOG, Probes
from shapecheck.analysis.verification.sessions import ObservedSession, Refusal
from shapecheck.contract import samples
from shapecheck.contract.binding import Sizes
from shapecheck.contract.observations import Comparison, Observed
from shapecheck.graph.operations import MICROSOFT
from shapecheck.typed.model import TypedModel


@attrs.frozen
class Run:
    """One set of input sizes. `problem` says why it proves nothing, if so."""

    sizes: dict[str, int]
    problem: str | None = None


@attrs.frozen
class Verification:
    """Each node output is `right` whenever it was computed, `wrong` once, `not_reached`, or else `unresolved`."""

    runs: list[Run]
    right: list[str]
    unresolved: list[str]
    wrong: dict[str, str]
    not_reached: list[str]

    @property
    def ok(self) -> bool:
        return not self.wrong and not any(run.problem for run in self.runs)


@attrs.define
class _Findings:
    """`doubted` are the tensors that were computed, but not confirmed, in some run or turn."""

    wrong: dict[str, str] = attrs.Factory(dict)
    confirmed: set[str] = attrs.Factory(set)
    doubted: set[str] = attrs.Factory(set)

    def add(self, other: _Findings) -> None:
        self.wrong |= {name: fault for name, fault in other.wrong.items() if name not in self.wrong}
        self.confirmed |= other.confirmed
        self.doubted |= other.doubted


@attrs.frozen
class _Bench:
    """A loaded model, with the plan of its log if it has one, and what loading it has shown."""

    session: ObservedSession
    plan: logs.Plan | None = None
    findings: _Findings = attrs.Factory(_Findings)

    def visit(self, feeds: dict[str, samples.Feed]) -> logs.Visit:
        visit = logs.Visit(self.session.run(feeds))
        log = visit.values.pop(LOG, None)
        if self.plan is not None and isinstance(log, Observed) and log.data is not None:
            logs.read(self.plan, log.data, visit)
        return visit


def verify(typed: TypedModel, runs: int = 4) -> Verification:
    """Run the model at up to this many sizes that it accepts, and at more if those miss a flag's value or a body."""
    bench = _load(typed)
    found = bench.findings
    done = [_run(typed, bench, sizes, found) for sizes in samples.covering(typed, samples.choose_sizes(typed, runs))]
    others = [name for name in typed.computed if name not in found.wrong]
    reached = {*typed.graph.computed, *found.confirmed, *found.doubted}
    right = found.confirmed - found.doubted
    return Verification(
        done,
        right=[name for name in others if name in right],
        unresolved=[name for name in others if name in reached and name not in right],
        wrong={name: found.wrong[name] for name in [*typed.computed, *found.wrong] if name in found.wrong},
        not_reached=[name for name in others if name not in reached],
    )


def _load(typed: TypedModel) -> _Bench:
    hints = _type_hints(typed)
    if not typed.inner:
        return _Bench(ObservedSession(typed.source, hints))

    def loaded(probes: Probes) -> ObservedSession | None:
        try:
            return ObservedSession(typed.source, hints, probes.proto)
        except Refusal:
            return None

    if session := loaded(probes := Probes(typed)):
        return _Bench(session, probes.plan)
    if (session := loaded(Probes(typed, 0))) is None:  # it refuses the model itself, or else a probe
        return _Bench(ObservedSession(typed.source, hints), None, _Findings(doubted=set(typed.inner)))
    # The first false element type; those after it stay in doubt.
    names = probes.typed_tensors
    first = bisect_left(range(1, len(names)), True, key=lambda declared: loaded(Probes(typed, declared)) is None)
    fault = f"{typed.types[names[first]]}: ONNX Runtime gives it another element type"
    return _Bench(session, probes.plan, _Findings({names[first]: fault}, doubted=set(names[first:])))


def _type_hints(typed: TypedModel) -> dict[str, int]:
    """Some of ONNX Runtime's own operators leave an output's type to the model. It refuses a hint that is false."""
    graph = typed.graph
    names = [name for node in graph.nodes if node.operation.domain == MICROSOFT for name in node.outputs if name]
    return {name: dtype for name in names if (dtype := getattr(graph.facts[name], "dtype", 0))}


def _comparisons(typed: TypedModel, sizes: Sizes, visit: logs.Visit) -> Iterator[tuple[logs.Visit, Comparison]]:
    """Each turn binds the symbols of its body afresh."""
    yield visit, (comparison := Comparison(typed, sizes, visit.values))
    for turn in visit.turns:
        yield from _comparisons(typed, comparison.shown, turn)


def _run(typed: TypedModel, bench: _Bench, wished: Sizes, found: _Findings) -> Run:
    """A model may refuse data for reasons that no type shows, so several kinds are tried."""
    failures = []
    for filling in samples.FILLINGS:
        sizes = samples.refilled(typed, wished, filling)
        labelled = {symbol.label: size for symbol, size in sizes.items()}
        try:
            whole = bench.visit(samples.make_feeds(typed, sizes, filling))
        except Refusal as refusal:
            failures.append(Run(labelled, f"ONNX Runtime refuses: {refusal}"))
            continue
        here = _Findings()
        for visit, comparison in _comparisons(typed, sizes, whole):
            if comparison.broken_assumption is not None:
                failures.append(Run(labelled, f"the data breaks the assumption {comparison.broken_assumption}"))
                break
            here.add(_Findings(comparison.wrong, comparison.confirmed, visit.values.keys() - comparison.confirmed))
        else:
            found.add(here)
            return Run(labelled)
    return failures[0]
