"""Errors and warnings, each with its place in the model."""

from __future__ import annotations

import attrs

from shapecheck.graph import Node
from shapecheck.typed.codes import Code, Severity


@attrs.frozen
class DetachedNode:
    """What is shown of a node, without its model."""

    name: str
    source: str | None
    position: int


@attrs.frozen
class Place:
    """A node, after the nodes whose subgraphs or functions contain it."""

    nodes: tuple[Node, ...]

    @property
    def node(self) -> Node:
        return self.nodes[-1]

    def __str__(self) -> str:
        return " > ".join([node.name for node in self.nodes])

    def __reduce__(self) -> tuple[object, ...]:
        """A pickled condition should not drag its model's weights along."""
        return Place, (tuple([DetachedNode(node.name, node.source, node.position) for node in self.nodes]),)


@attrs.frozen
class Phrase:
    """Text with `{}` for sizes and shapes, worded only if someone reads it."""

    template: str
    args: tuple[object, ...] = ()

    def __str__(self) -> str:
        return self.template.format(*map(_word, self.args)) if self.args else self.template

    def __reduce__(self) -> tuple[object, ...]:
        return Phrase, (str(self),)


@attrs.frozen
class Elements:
    """In a phrase, any element of a tensor. `name` is how a condition spells it, and `words` how people are told."""

    name: str
    words: str

    def __str__(self) -> str:
        return self.words


def _word(x: object) -> str:
    return f"[{', '.join(map(_word, x))}]" if isinstance(x, (list, tuple)) else str(x)


@attrs.frozen
class Operand:
    """A tensor that takes part in a clash, with the origin of its clashing size."""

    role: str
    tensor: str
    type: str
    origin: str = ""


@attrs.frozen
class Diagnostic:
    code: Code
    message: str
    place: Place | None = None
    operands: tuple[Operand, ...] = ()
    notes: tuple[str, ...] = ()
    tensor: str | None = None  # the one it is about, if any
    also_at: tuple[Place, ...] = ()  # the other nodes that fail for the same cause
    axis: int | None = None  # of the `tensor`, if it is about just one

    @property
    def severity(self) -> Severity:
        return self.code.severity

    @property
    def node(self) -> str | None:
        return self.place.node.name if self.place else None
