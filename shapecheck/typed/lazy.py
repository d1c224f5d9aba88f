"""Collections whose items are made when asked for: most callers want a few of many thousands."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeVar, overload

V = TypeVar("V")


class ByName(Mapping[str, V]):
    def __init__(self, names: Collection[str], make: Callable[[str], V]) -> None:
        self._names, self._make = names, make

    def __getitem__(self, name: str) -> V:
        if name not in self._names:
            raise KeyError(name)
        return self._make(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (list(self.items()),)


class Deferred(Sequence[V]):
    """Its length is known; its items are made together, when the first is needed."""

    def __init__(self, length: int, make: Callable[[], Iterable[V]]) -> None:
        self._length, self._make = length, make

    @cached_property
    def _items(self) -> tuple[V, ...]:
        return tuple(self._make())

    @overload
    def __getitem__(self, index: int) -> V: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[V]: ...
    def __getitem__(self, index: int | slice) -> V | Sequence[V]:
        return self._items[index]

    def __iter__(self) -> Iterator[V]:
        return iter(self._items)

    def __len__(self) -> int:
        return self._length
