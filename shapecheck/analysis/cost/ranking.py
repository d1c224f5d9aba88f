"""The nodes, at any depth, with the most multiply-adds or the largest outputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from shapecheck.analysis.cost.tally import Tally
from shapecheck.symbolic import Dim
from shapecheck.typed.diagnostics import Place


def ranked(tally: Tally, count: int, estimate: Callable[[Dim], int], *, by_work: bool) -> list[tuple[Dim, Place]]:
    """A node in a loop has the work of all turns, and the bytes of its greatest."""

    @cache
    def candidates(tally: Tally) -> dict[Dim, list[Place]]:
        """The first few nodes with each amount. Which amount is greater shows only outside every loop."""
        found: dict[Dim, list[Place]] = {}

        def add(amount: Dim, places: list[Place]) -> None:
            if amount != 0:
                kept = found.setdefault(amount, [])
                kept += places[: count - len(kept)]

        for index, (node, amount) in enumerate(zip(tally.graph.nodes, tally.multiply_adds if by_work else tally.made)):
            hands_on = node.is_call or node.operation.op_type == "If"  # its outputs are those of nodes inside
            if index not in tally.inner or not (by_work or hands_on):
                add(amount, [Place((node.source,))])
            for inner in tally.inner.get(index, ()):
                for inside, places in candidates(inner.tally).items():
                    outside = inner.work(inside) if by_work else inner.memory(inside)
                    add(outside, [Place((node.source, *place.nodes)) for place in places])
        return found

    ordered = sorted(candidates(tally).items(), key=lambda item: -estimate(item[0]))
    return [(amount, place) for amount, places in ordered[:count] for place in places][:count]
