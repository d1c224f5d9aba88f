"""Differences that show at every size: names, order, element types, ranks, fixed sizes and opsets."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from shapecheck.contract.diff.changes import Change, listed
from shapecheck.contract.diff.interfaces import Interface, tensor_in
from shapecheck.contract.diff.versions import Header, Version
from shapecheck.graph import dtypes
from shapecheck.typed import codes
from shapecheck.typed.facts import AnyFact, Fact, MapFact, OptionalFact, describe


def clash(old: AnyFact, new: AnyFact) -> str | None:
    """How two types differ in their kind, element type or rank, where both are known."""
    if isinstance(old, Fact) and isinstance(new, Fact):
        if old.dtype and new.dtype and old.dtype != new.dtype:
            return f"{dtypes.name(old.dtype)} is now {dtypes.name(new.dtype)}"
        if old.shape is None or new.shape is None or len(old.shape) == len(new.shape):
            return None
    elif Fact() in (old, new):
        return None
    elif not isinstance(old, Fact) and not isinstance(new, Fact) and type(old) is type(new):
        keys = {fact.key for fact in (old, new) if isinstance(fact, MapFact) and fact.key}
        if len(keys) < 2 and not clash(old.element, new.element):
            return None
    return f"{describe(old)} is now {describe(new)}"


def refusal(old: AnyFact, new: AnyFact, *, is_element: bool = False) -> str | None:
    """Why an input of the new type cannot take all that the old one did, whatever its dynamic sizes are."""
    if isinstance(new, OptionalFact) and not isinstance(old, OptionalFact):
        return refusal(old, new.element)
    if found := clash(old, new):
        return found
    if not isinstance(old, Fact) and not isinstance(new, Fact):
        return refusal(old.element, new.element, is_element=True)
    if not isinstance(old, Fact) or not isinstance(new, Fact) or new.shape is None:
        return None
    if old.shape is None:
        return f"took any rank, and now only {describe(new)}"
    for axis, (was, now) in enumerate(zip(old.shape, new.shape)):
        if isinstance(now, int) and was != now and (isinstance(was, int) or is_element):
            return f"axis {axis} was {'dynamic' if was is None else was}, and is now {now}"
    return None


def declared_types(version: Version, solved: Interface) -> dict[str, AnyFact]:
    """Of the inputs that are fed, without given sizes. Only a rank that the file leaves open is taken as given."""
    declared = {**version.defaults, **version.plain.inputs}
    return {x: fact if tensor_in(declared[x]).shape is None else declared[x] for x, fact in solved.inputs.items()}


def input_changes(fed: Mapping[str, AnyFact], old: Version, new: Version) -> Iterator[Change]:
    def change(name: str, summary: str, code: codes.Code = codes.CHANGED_INPUT, *notes: str) -> Change:
        return Change(code, summary, "input", (name,), notes=notes)

    had_default, has_default = old.defaults, new.defaults
    before, after = {**had_default, **fed}, {**has_default, **new.plain.inputs}
    added = [name for name in new.plain.inputs if name not in before]
    for name, fact in before.items():
        if name not in after:
            yield change(name, "removed", codes.CHANGED_INPUT, *_renamed(added))
        elif name in had_default and name not in has_default:
            yield change(name, "no longer has a default")
        elif reason := refusal(fact, after[name]):
            yield change(name, reason)
        elif name in has_default and name not in had_default:
            yield change(name, "now has a default", codes.COMPATIBLE_CHANGE)
    for name, fact in after.items():
        if name in before or (name in has_default and not old.header):
            continue
        if name in has_default or isinstance(fact, OptionalFact):
            yield change(name, "new, and may be left out", codes.COMPATIBLE_CHANGE)
        else:
            yield change(name, "new, without a default")
    yield from _moved("input", old.plain.inputs, new.plain.inputs)


def counterparts(before: Collection[str], after: Collection[str]) -> dict[str, str]:
    """For each old output the new one of its name; failing that, one in its place whose name is new."""
    in_place = {was: now for was, now in zip(before, after) if now not in before}
    return {name: name if name in after else in_place[name] for name in before if name in after or name in in_place}


def output_changes(old: Version, new: Version) -> Iterator[Change]:
    before, after = old.plain.outputs, new.plain.outputs
    kept = counterparts(before, after)
    added = [name for name in after if name not in kept.values()]
    removed = [name for name in before if name not in kept]
    if renamed := {was: now for was, now in kept.items() if was != now}:
        summary, note = (
            f"now {listed(list(renamed.values()))}",
            "for callers that go by position, --ignore renamed-output",
        )
        yield Change(codes.RENAMED_OUTPUT, summary, "output", tuple(renamed), notes=(note,))
    if removed:
        yield Change(codes.CHANGED_OUTPUT, "removed", "output", tuple(removed), notes=_renamed(added))
    elif added:
        is_last = list(after)[: len(before)] == list(kept.values())
        summary = "new, after the others" if is_last else "new, before others"
        yield Change(codes.COMPATIBLE_CHANGE if is_last else codes.CHANGED_ORDER, summary, "output", tuple(added))
    yield from _moved("output", before, after)


def _renamed(added: list[str]) -> tuple[str, ...]:
    return (f"the new model has {listed(added)} instead",) if added else ()


def _moved(role: str, before: Collection[str], after: Collection[str]) -> Iterator[Change]:
    pairs = zip([name for name in before if name in after], [name for name in after if name in before])
    if moved := [now for was, now in pairs if was != now]:
        yield Change(codes.CHANGED_ORDER, "now in another order", role, tuple(moved))


def runtime_changes(old: Header, new: Header) -> Iterator[Change]:
    needs = []
    for domain, version in new.opsets.items():
        if version > old.opsets.get(domain, 0):
            was = f"was {old.opsets[domain]}" if domain in old.opsets else "new"
            needs.append(f"opset {version} of {domain or 'ai.onnx'} ({was})")
    if new.ir_version > old.ir_version:
        needs.append(f"IR version {new.ir_version} (was {old.ir_version})")
    if needs:
        yield Change(codes.NEWER_RUNTIME, f"the runtime must now know {', '.join(needs)}")
