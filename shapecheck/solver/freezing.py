"""From the solver's state to typed graphs."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache

from shapecheck.solver.graph_solver import GraphSolver
from shapecheck.solver.tensors import UNREAD
from shapecheck.symbolic import Constraints, Symbol, Term
from shapecheck.typed.facts import AnyFact, Change, Element, Fact, map_terms, symbols_in
from shapecheck.typed.graphs import TypedGraph, TypedNode, Verdict
from shapecheck.typed.lazy import ByName, Deferred
from shapecheck.typed.types import Speller


def _finisher(known: Constraints, then: Change | None = None) -> Change:
    """What puts a formula in its simplest and shortest form."""

    @cache
    def finish(x: Element) -> Element:
        short = known.compact(known.simplify(x))
        return then(short) if then and isinstance(short, Term) else short

    return finish


class Freezer:
    """Each fact is put in its final form when it is first asked for."""

    def __init__(self, main: GraphSolver, fed: Collection[str], declared: frozenset[str]) -> None:
        self._main, self._fed, self._declared = main, fed, declared
        self._finish = _finisher(main.scope.constraints)
        self._spell = Speller(frozenset(main.scope.symbols.by_label))
        self._frozen: dict[GraphSolver, TypedGraph] = {}  # like calls share a body

    def visible_symbols(self) -> frozenset[Symbol]:
        """Those in the shapes of the main graph's tensors."""
        facts = map(self._main.shared.facts.__getitem__, set(self._main.ids.values()))
        dims = {dim for fact in facts for dim in (fact.shape or () if isinstance(fact, Fact) else symbols_in(fact))}
        return symbols_in(tuple([self._finish(dim) for dim in dims if isinstance(dim, Term)]))

    def main_graph(self) -> TypedGraph:
        return self._freeze(self._main, self._finish, self._fed, self._declared)

    def _body(self, body: GraphSolver, holder: GraphSolver, outer: Change) -> TypedGraph:
        if body not in self._frozen:
            finish = outer if body.scope is holder.scope else _finisher(body.scope.constraints, outer)
            self._frozen[body] = self._freeze(body, finish)
        return self._frozen[body]

    def _freeze(
        self, host: GraphSolver, finish: Change, unchanged: Collection[str] = (), declared: frozenset[str] = frozenset()
    ) -> TypedGraph:
        """The `unchanged` tensors keep their own symbols."""
        graph, facts, ids = host.graph, host.shared.facts, host.ids.copy()
        del ids[""]

        def found(number: int) -> AnyFact:
            fact = facts[number]
            return fact._replace(value=None) if isinstance(fact, Fact) and fact.value is UNREAD else fact

        @cache
        def finished(number: int) -> AnyFact:
            return map_terms(found(number), finish)

        def nodes() -> Iterator[TypedNode]:
            for source in graph.nodes:
                index = source.index
                bodies = {key: self._body(body, host, finish) for key, body in host.bodies.get(index, {}).items()}
                verdict = Verdict.FAILED if index in host.failed else Verdict.CHECKED
                verdict = Verdict.NO_RULE if index in host.unruled else verdict
                yield TypedNode(source.operation, tuple(source.inputs), tuple(source.outputs), source, bodies, verdict)

        return TypedGraph(
            source=graph,
            inputs=tuple(graph.inputs),
            outputs=tuple(graph.outputs),
            captures=tuple(graph.captures),
            constants={name: weight for name, weight in graph.initializers.items() if name not in host.fed},
            nodes=Deferred(len(graph.steps), nodes),
            facts=ByName(ids, lambda name: facts[ids[name]] if name in unchanged else finished(ids[name])),
            known=host.scope.constraints,
            guard=host.guard,
            completes=host.completes and self._main.scope.constraints.decide(host.guard) is not False,
            trips=host.trips,
            is_flat=not host.bodies,
            declared=declared,
            spell=self._spell,
            as_found=ByName(ids, lambda name: found(ids[name])),
        )
