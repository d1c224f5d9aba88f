"""`shapecheck.diff`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import attrs

from shapecheck.contract.diff.changes import Change
from shapecheck.contract.diff.comparing import compare
from shapecheck.contract.diff.opening import OldSource, open_model, open_old
from shapecheck.graph import ModelSource
from shapecheck.report.check import collector_paused, read_given
from shapecheck.report.report import Report
from shapecheck.typed.model import TypedModel


@attrs.frozen(eq=False, repr=False)
class Diff:
    """How the `new` model differs from the `old` one for its callers. `typed` is the new one."""

    old: str
    new: str
    changes: list[Change]
    typed: TypedModel

    @property
    def breaking(self) -> list[Change]:
        """The changes that break a request, and those that may."""
        return [change for change in self.changes if change.code.severity == "error"]

    @property
    def ok(self) -> bool:
        return not self.breaking

    def __repr__(self) -> str:
        from shapecheck.report.formats import diffs
        from shapecheck.report.view import View

        return diffs.as_text(diffs.judged(self), View()).rstrip("\n")


def diff(
    old: OldSource,
    new: ModelSource,
    *,
    shapes: Mapping[str, Iterable[object] | str] | None = None,
    dims: Mapping[str, object] | None = None,
    assume: Iterable[object] | str = (),
    values: Mapping[str, object] | None = None,
    runtime: str | None = None,
) -> Diff:
    """Whether `new` accepts every request that `old` did, with the same output types.

    Each is a path, bytes or a ModelProto; `old` may also be a JSON report, as a path or as a dict. The other arguments
    are those of `check`, and limit the requests that matter. ShapecheckError means that they could not be compared.
    """
    given = read_given(shapes, dims, assume, values, runtime)
    with collector_paused():
        after = open_model(new, "<new>", runtime)
        before = open_old(old, after.name, runtime)
    changes = compare(before, after, given, _simplified)
    return Diff(before.name, after.name, changes, after.typed)


def _simplified(typed: TypedModel) -> TypedModel:
    """Few comparisons need the passes, which take long to import."""
    return Report(typed).simplify().typed
