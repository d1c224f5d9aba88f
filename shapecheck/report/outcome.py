"""A report, judged by the caller's policy."""

from __future__ import annotations

from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import attrs

from shapecheck.report.view import FAILED, INTERNAL, PASSED, UNCHECKED, Flags
from shapecheck.report.wording.escaping import printable
from shapecheck.report.wording.hints import Commands, with_hints
from shapecheck.report.wording.pages import counted
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.model import TypedModel

REPAIRED = "repaired"  # the level of a false declaration that the written model no longer has


@attrs.frozen(slots=False)
class Outcome:
    """Without a `typed` model, `cause` says why there is none. `output` is written if the model runs."""

    model: str
    typed: TypedModel | None
    cause: str | None = None
    ignore: Collection[str] = ()
    strict: bool = False
    output: str | None = None
    flags: Flags = Flags()  # noqa: RUF009 (a tuple)

    @property
    def commands(self) -> Commands:
        return Commands(self.model, *self.flags)

    @property
    def written(self) -> str | None:
        return self.output if self.typed and self.typed.runs else None

    @property
    def path(self) -> Path:
        """Relative to the working folder where it lies inside, which is how CI services find a file."""
        path, here = Path(self.model), Path.cwd()
        return path.relative_to(here) if path.is_relative_to(here) else path

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """Those that are not ignored, with their hints."""
        if self.typed is None:
            return []
        kept = [d for d in self.typed.diagnostics if d.code == INTERNAL or d.code not in self.ignore]
        return [with_hints(diagnostic, self.typed, self.commands) for diagnostic in kept]

    def level(self, diagnostic: Diagnostic) -> str:
        """Its severity, unless it is repaired."""
        return REPAIRED if self.written and diagnostic.code.stage is codes.Stage.DECLARATION else diagnostic.severity

    def ci_level(self, diagnostic: Diagnostic) -> str | None:
        """An "error" if it fails the check, else a "warning"; None if it is repaired."""
        level = self.level(diagnostic)
        return None if level == REPAIRED else "error" if self.strict else level

    @property
    def failure(self) -> str | None:
        """Why there is no verdict on the model."""
        ours = next((d for d in self.diagnostics if d.code == INTERNAL), None)
        return f"a fault in shapecheck or a rule, at {ours.place or 'no node'}: {ours.message}" if ours else self.cause

    @property
    def status(self) -> int:
        if self.failure:
            return UNCHECKED
        return FAILED if "error" in map(self.ci_level, self.diagnostics) or self.output != self.written else PASSED

    @property
    def verdict(self) -> str:
        return ("ok", "failed", "not checked")[self.status]

    @property
    def summary(self) -> str:
        """Such as "637 of 637 tensors resolved, 1 warning"."""
        if self.typed is None:
            return self.cause or ""
        levels = [self.level(diagnostic) for diagnostic in self.diagnostics]
        parts = [counted(levels.count("error"), "error")] * ("error" in levels)
        if "warning" in levels:
            parts.append(counted(levels.count("warning"), "warning") + " (strict)" * self.strict)
        if REPAIRED in levels:
            parts.append(f"{levels.count(REPAIRED):,} repaired")
        if ignored := len(self.typed.diagnostics) - len(levels):
            parts.append(f"{ignored:,} ignored")
        if self.status == PASSED:
            total = self.typed.count(lambda graph: len(graph.computed))
            unresolved = self.typed.count(lambda graph: len(graph.unresolved))
            parts.insert(0, f"{total - unresolved:,} of {counted(total, 'tensor')} resolved")
        if self.output:
            parts.append(f"wrote {self.output}" if self.written else f"{self.output} not written")
        return ", ".join(parts)


def matching(typed: TypedModel, filters: Collection[str]) -> list[str]:
    """A filter is a glob, or a name as it stands: names often hold brackets. It may be an own or a full name."""

    def matches(*names: str) -> bool:
        return any(name in filters or any(fnmatchcase(printable(name), f) for f in filters) for name in names)

    inner = [name for name, tensor in typed.inner.items() if matches(name, tensor.name, tensor.full_name)]
    return [*filter(matches, typed.graph.facts), *inner]
