"""A comparison of two models, in each format. Its changes are the diagnostics of the new model."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import attrs

from shapecheck.report.formats import Part, json, load, text
from shapecheck.report.outcome import Outcome
from shapecheck.report.view import PASSED, View
from shapecheck.report.wording.pages import Page, counted
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic

if TYPE_CHECKING:
    from shapecheck.contract.diff.changes import Change
    from shapecheck.report.diff import Diff

_NOTE = "note"  # the level of a change that never fails the comparison


@attrs.frozen(slots=False)
class Judgement(Outcome):
    """`changes` go with the `diagnostics`, one for one."""

    old: str = ""
    changes: tuple[Change, ...] = ()

    def level(self, diagnostic: Diagnostic) -> str:
        return _NOTE if diagnostic.code == codes.COMPATIBLE_CHANGE else diagnostic.severity

    def ci_level(self, diagnostic: Diagnostic) -> str | None:
        return None if self.level(diagnostic) == _NOTE else super().ci_level(diagnostic)

    @property
    def summary(self) -> str:
        if self.typed is None:
            return self.cause or ""
        undecided = sum([d.code == codes.UNDECIDED_CHANGE for d in self.diagnostics])
        levels = list(map(self.level, self.diagnostics))
        breaking, ignored = levels.count("error") - undecided, len(self.typed.diagnostics) - len(levels)
        parts = [counted(breaking, "breaking change")] * (breaking > 0 or not undecided)
        parts += [f"{undecided:,} undecided"] * (undecided > 0)
        parts += [counted(levels.count("warning"), "warning") + " (strict)" * self.strict] * ("warning" in levels)
        parts += [f"{ignored:,} ignored"] * (ignored > 0)
        return f"{', '.join(parts)} since {self.old}"


def judged(diff: Diff, ignore: Collection[str] = (), *, strict: bool = False) -> Judgement:
    typed = attrs.evolve(diff.typed, diagnostics=tuple([change.diagnostic for change in diff.changes]))
    kept = tuple([change for change in diff.changes if change.code not in ignore])
    return Judgement(diff.new, typed, None, ignore, strict, old=diff.old, changes=kept)


def render(judgement: Judgement, form: str, view: View) -> str:
    if form == "text":
        return as_text(judgement, view)
    if form == "json":
        return json.dumps(_as_json(judgement))
    module = load(form)
    part = Part(judgement.model, judgement.status, judgement.failure, module.render(judgement, view))
    return "".join(module.document([part], view))


def as_text(judgement: Judgement, view: View) -> str:
    page = Page(view._replace(several=True))
    if judgement.typed is not None:
        for diagnostic in judgement.diagnostics:
            text.add_diagnostic(page, diagnostic, judgement.level(diagnostic))
        text.add_verdict(page, judgement)
    return str(page)


def _as_json(judgement: Judgement) -> json.Object:
    return {
        "schema_version": json.SCHEMA_VERSION,
        "old": judgement.old,
        "new": judgement.model,
        "ok": judgement.status == PASSED,
        "status": judgement.status,
        "failure": judgement.failure,
        "changes": [
            {
                "code": change.code,
                "severity": judgement.level(diagnostic),
                "breaking": diagnostic.severity == "error",
                "message": change.message,
                "tensors": change.tensors,
                "node": diagnostic.node,
                "notes": change.notes,
                "example": change.example and attrs.asdict(change.example),
            }
            for change, diagnostic in zip(judgement.changes, judgement.diagnostics)
        ],
    }
