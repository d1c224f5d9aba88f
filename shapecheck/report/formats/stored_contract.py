"""The part of a JSON report that only `shapecheck diff` needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from shapecheck.contract.diff.fingerprints import Fingerprints
from shapecheck.contract.diff.versions import Header
from shapecheck.graph.operations import text
from shapecheck.symbolic import Kind, Symbol, symbols_of, to_text
from shapecheck.typed.conditions import Proviso
from shapecheck.typed.facts import AnyFact, Fact, is_resolved, symbols_in
from shapecheck.typed.model import TypedModel

if TYPE_CHECKING:
    from shapecheck.report.formats.json import Object


def contract_of(typed: TypedModel, describe: Callable[[AnyFact], Object]) -> Object:
    header, listed = Header.of(typed.source), typed.conditions
    outputs = [typed.graph.facts.get(name, Fact()) for name in typed.outputs]
    shown = symbols_in(tuple([fact.shape if isinstance(fact, Fact) else fact for fact in outputs]))
    named = {*shown, *symbols_in(tuple([typed.graph.facts[name] for name in typed.inputs]))}
    named.update(*[r.formula.symbols for r in listed.required], *[symbols_of(p.enough) for p in listed.provisos])
    named.update(*[c.symbols for c in (*listed.assumed, *listed.stated)], *typed.symbols.extremes.values())
    bounds = [c for c in listed.definitions if c.symbols & shown and c.symbols <= named]
    origins = typed.symbols.origins
    is_in_formulas = (
        not listed.unchecked
        and all([proviso.is_exact for proviso in listed.provisos])
        and not any([origins[symbol].place for symbol in named])
        and all([isinstance(fact, Fact) and is_resolved(fact) for fact in outputs])
    )
    return {
        "ir_version": header.ir_version,
        "opsets": header.opsets,
        "defaults": {text(name): describe(fact) for name, fact in header.defaults.items()},
        "made_up": [text(name) for name in typed.outputs if name in header.made_up],
        "symbols": {symbol.name: _symbol(typed, symbol) for symbol in origins if symbol in named},
        "stated": list(map(to_text, listed.stated)),
        # JSON has no infinity or NaN. Without a value, the old model only seems to accept more.
        "values": {text(name): array.tolist() for name, array in typed.values.items() if np.isfinite(array).all()},
        "bounds": list(map(to_text, bounds)),
        "fingerprints": None if is_in_formulas and len(header.made_up) < 2 else _fingerprints(typed),
    }


def limits(proviso: Proviso) -> Object:
    return {"enough": to_text(proviso.enough) if proviso.enough is not False else None, "exact": proviso.is_exact}


def _symbol(typed: TypedModel, symbol: Symbol) -> Object:
    origin = typed.symbols.origins[symbol]
    entry: Object = {"label": symbol.label}
    if symbol.is_input:
        return entry | {"kind": "size"}
    if origin.place:
        return entry | {"kind": "lost" if origin.is_lost else "number" if symbol.kind is Kind.VALUE else "count"}
    if symbol in (ends := typed.symbols.extremes.get(origin.tensor, ())):
        return entry | {"kind": ("least", "greatest")[ends.index(symbol)], "tensor": origin.tensor}
    return entry | {"kind": "element", "tensor": origin.tensor, "position": origin.axis}


def _fingerprints(typed: TypedModel) -> Object:
    """Of the whole graph, its outputs, and the nodes whose conditions no formula on the inputs states."""
    found, listed = Fingerprints(typed.source, typed.inputs), typed.conditions
    doubts = *listed.provisos, *listed.unchecked, *[r for r in listed.required if not r.on_inputs]
    nodes = sorted({digest for doubt in doubts if (digest := found.of_place(doubt.place))})
    return {"whole": found.whole, "nodes": nodes, "outputs": {text(name): x for name, x in found.outputs.items()}}
