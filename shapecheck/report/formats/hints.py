"""What to do next, as commands that work when pasted into a shell."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from itertools import count

import attrs

from shapecheck.analysis.meanings import meaning
from shapecheck.symbolic import Symbol
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.model import TypedModel

_SYMBOLS_EXPLAINED = 3
_RANGE_CODES = codes.UNSUPPORTED_RANGE, codes.UNPROVEN_RANGE
_WORD = re.compile(r"(?<![\w/.'])\w+(?![\w/']|\.\w)")  # outside the names of nodes and tensors


@attrs.frozen
class Commands:
    """About one model. `setup` and `sizes` are the flags that it was checked with."""

    model: str
    setup: Sequence[str] = ()
    sizes: Sequence[str] = ()

    def explain(self, tensor: str, *more: str) -> str:
        flags = *self.setup, *self.sizes, *more
        if tensor.startswith("-"):
            return _quoted("explain", *flags, "--", self._path, tensor)
        return _quoted("explain", self._path, tensor, *flags)

    def listing(self) -> str:
        return _quoted(self._path, "--all", *self.setup, *self.sizes)

    def repair(self) -> str:
        """To a file that does not exist yet, and for every size."""
        stem = os.path.splitext(self._path)[0]
        names = (f"{stem}.typed{number if number > 1 else ''}.onnx" for number in count(1))
        return _quoted(self._path, "-o", next(name for name in names if not os.path.lexists(name)), *self.setup)

    @property
    def _path(self) -> str:
        """One that is taken for neither a flag nor a command."""
        return os.path.join(".", self.model) if re.match(r"-|\w+$", self.model) else self.model


def _quoted(*words: str) -> str:
    return f"`{shlex.join(['shapecheck', *words])}`"


def symbols_named(typed: TypedModel, text: str) -> list[Symbol]:
    """Those that occur in a message or a formula."""
    return [symbol for word in dict.fromkeys(_WORD.findall(text)) if (symbol := typed.symbols.by_name.get(word))]


def with_hints(found: Diagnostic, typed: TypedModel, commands: Commands) -> Diagnostic:
    """With the meaning of each name that no person chose, and with the command that helps."""
    notes = []
    if found.severity == "error" and (found.code.stage is codes.Stage.RUN or found.code in _RANGE_CODES):
        said = found.message.removeprefix(f"{found.place.node.operation.op_type} ") if found.place else found.message
        obscure = [x for x in symbols_named(typed, said) if not x.is_input or re.search(r"\d|\W", x.label)]
        if meanings := [f"{symbol.name} {meaning(typed, symbol)}" for symbol in obscure[:_SYMBOLS_EXPLAINED]]:
            notes.append("; ".join(meanings))
    if found.code.stage is codes.Stage.DECLARATION and typed.runs:
        notes.append(f"{commands.repair()} writes the model with the inferred types")
    elif found.code == codes.UNEXPECTED_TYPE and found.tensor:
        notes.append(f"{commands.explain(found.tensor)} traces its sizes")
    return attrs.evolve(found, notes=(*found.notes, *notes)) if notes else found
