"""Differences that show at every size: names, order, element types, ranks, fixed sizes and opsets."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from shapecheck.contract.diff.changes import Change, listed
from shapecheck.contract.diff.interfaces import Interface, tensor_in
from shapecheck.contract.diff.output_names import counterparts
from shapecheck.contract.diff.versions import Header, Version
from shapecheck.graph import dtypes
from shapecheck.typed import codes
from shapecheck.typed.facts import AnyFact, Fact, MapFact, OptionalFact, describe

_BY_NAME = "if all callers ask for outputs by name, add `--ignore moved-output`"
_BY_POSITION = "if all callers take outputs by position, add `--ignore renamed-output`"
_MADE_UP = "a name that the exporter made up changes with each export, so callers are taken to go by position"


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


def narrowing(old: AnyFact, new: AnyFact, *, is_element: bool = False) -> str | None:
    """Why an input of the new type cannot take all that the old one did, whatever its dynamic sizes are."""
    if isinstance(new, OptionalFact) and not isinstance(old, OptionalFact):
        return narrowing(old, new.element)
    if found := clash(old, new):
        return found
    if not isinstance(old, Fact) and not isinstance(new, Fact):
        return narrowing(old.element, new.element, is_element=True)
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
        elif reason := narrowing(fact, after[name]):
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
    if moved := _moved(old.plain.inputs, new.plain.inputs):
        yield Change(codes.MOVED_INPUT, "now in another order", "input", moved)


def output_changes(old: Version, new: Version) -> Iterator[Change]:
    before, after = old.plain.outputs, new.plain.outputs
    kept = counterparts(before, after, old.made_up)
    added = [name for name in after if name not in kept.values()]
    if removed := [name for name in before if name not in kept]:
        yield Change(codes.CHANGED_OUTPUT, "removed", "output", tuple(removed), notes=_renamed(added))
    elif added and list(after)[: len(before)] == list(kept.values()):
        yield Change(codes.COMPATIBLE_CHANGE, "new, after the others", "output", tuple(added))
    elif added:
        yield Change(codes.MOVED_OUTPUT, "new, before others", "output", tuple(added), notes=(_BY_NAME,))
    if moved := _moved_outputs(old, new, kept):
        yield Change(codes.MOVED_OUTPUT, "now in another order", "output", moved, notes=(_BY_NAME,))
    renamed = [was for was, now in kept.items() if was != now and was not in moved]
    for code, names, note in (
        (codes.RENAMED_OUTPUT, [name for name in renamed if name not in old.made_up], _BY_POSITION),
        (codes.MADE_UP_NAME, [name for name in renamed if name in old.made_up], _MADE_UP),
    ):
        if names:
            yield Change(code, f"now {listed([kept[name] for name in names])}", "output", tuple(names), notes=(note,))


def _renamed(added: list[str]) -> tuple[str, ...]:
    return (f"the new model has {listed(added)} instead",) if added else ()


def _moved(before: Collection[str], after: Collection[str]) -> tuple[str, ...]:
    pairs = zip([name for name in before if name in after], [name for name in after if name in before])
    return tuple([now for was, now in pairs if was != now])


def _moved_outputs(old: Version, new: Version, kept: Mapping[str, str]) -> tuple[str, ...]:
    """By their names; or, where those are made up, by what they are computed from."""
    moved = _moved(old.plain.outputs, new.plain.outputs)
    if moved or not old.made_up:
        return moved
    was, now = old.landmarks(old.plain.inputs).outputs, new.landmarks(new.plain.inputs).outputs
    digests = {name: was.get(name) for name in kept if name in old.made_up}
    return tuple([name for name, digest in digests.items() if digest != now[kept[name]] and digest in now.values()])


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
