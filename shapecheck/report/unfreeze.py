"""`shapecheck.unfreeze`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from shapecheck.graph import ModelSource
from shapecheck.passes.unfreezing import unfrozen
from shapecheck.report.check import check, table
from shapecheck.report.report import Report


def unfreeze(
    model: ModelSource,
    *,
    shapes: Mapping[str, Iterable[object] | str] | None = None,
    dims: Mapping[str, object] | None = None,
    assume: Iterable[object] | str = (),
    values: Mapping[str, object] | None = None,
) -> Report:
    """The report on a model that takes any batch size and gives each sample the result that it had, to `save`.

    The batch is axis 0 of each input, unless `shapes` name another: `{"x": "4,batch,8"}`. The other arguments are
    those of `check`. Raises CannotUnfreeze where samples mix, or may.
    """
    frozen = check(model, dims=dims, assume=assume, values=values)
    return Report(unfrozen(frozen.typed, table("shapes", shapes)).result)
