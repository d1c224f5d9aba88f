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
from shapecheck.typed.symbols import is_obscure

_SYMBOLS_EXPLAINED = 3
_LONGEST_FOLDER = 40  # characters that a command may spell twice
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
        """For every size."""
        return _quoted(self._path, "-o", self._new_file("typed"), *self.setup)

    def unfreeze(self) -> str:
        return _quoted("unfreeze", self._path, "-o", self._new_file("batched"), *self.setup, *self.sizes)

    def _new_file(self, kind: str) -> str:
        """One that does not exist yet: beside the model, or here if that folder is read-only or its path is long."""
        folder, name = os.path.split(os.path.splitext(self._path)[0])
        is_beside = len(folder) <= _LONGEST_FOLDER and os.access(folder or ".", os.W_OK)
        stem = os.path.join(folder if is_beside else ".", name)
        names = (f"{stem}.{kind}{number if number > 1 else ''}.onnx" for number in count(1))
        return next(name for name in names if not os.path.lexists(name))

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
        obscure = list(filter(is_obscure, symbols_named(typed, said)))
        if meanings := [f"{symbol.name} {meaning(typed, symbol)}" for symbol in obscure[:_SYMBOLS_EXPLAINED]]:
            notes.append("; ".join(meanings))
    if found.code.stage is codes.Stage.DECLARATION and typed.runs:
        notes.append(f"{commands.repair()} writes the model with the inferred types")
    elif found.code == codes.UNEXPECTED_TYPE and found.tensor:
        notes.append(f"{commands.explain(found.tensor)} traces its sizes")
    elif found.code == codes.FROZEN_AXIS and typed.runs and found.axis == 0:
        notes.append(f"if it is the batch, {commands.unfreeze()} writes a model that takes any size")
    return attrs.evolve(found, notes=(*found.notes, *notes)) if notes else found
