"""What a model is checked with, from flags and configuration."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from shapecheck.errors import UsageError
from shapecheck.report.view import INTERNAL, Flags

if TYPE_CHECKING:
    from shapecheck.report.report import Report

Value = TypeVar("Value")

_loaded_rules: set[str] = set()


def suggestion(word: str, known: Iterable[str]) -> str:
    """`; did you mean ...?`, or nothing if none is close."""
    from difflib import get_close_matches

    return "".join(f"; did you mean {close!r}?" for close in get_close_matches(word, list(known), 1))


def known_code(code: str) -> str:
    from shapecheck.typed.codes import CODES

    if code not in CODES:
        hint = suggestion(code, CODES) or "; `shapecheck explain` lists them"
        raise UsageError(f"there is no diagnostic code {code!r}{hint}")
    return code


def ignorable(code: str) -> str:
    if code == INTERNAL:
        raise UsageError(f"{INTERNAL} cannot be ignored: it means that part of the model was not checked")
    return known_code(code)


class Settings(NamedTuple):
    """None means not set, so that an earlier layer shows through. No attrs class, since `--help` imports it."""

    shapes: Mapping[str, Iterable[object] | str] = {}
    dims: Mapping[str, object] = {}
    values: Mapping[str, object] = {}
    supports: Mapping[str, object] = {}
    expect: Mapping[str, object] = {}
    assume: list[str] | None = None
    ignore: list[str] | None = None
    rules: list[str] | None = None
    strict: bool | None = None
    runtime: str | None = None
    origin: str | None = None  # the file that sizes or checks came from
    flags: Flags = Flags()
    configuration_files: list[str] | None = None  # all that were read to find these settings

    @property
    def names_sizes(self) -> bool:
        return any([self.shapes, self.dims, self.values, self.supports, self.expect, self.assume])

    def under(self, later: Settings) -> Settings:
        """Tables are overridden name by name, the rest whole. A symbol's size and its range override each other."""
        kept = self._replace(
            shapes=_not_matched(self.shapes, later.shapes),
            expect=_not_matched(self.expect, later.expect),
            dims={name: size for name, size in self.dims.items() if name not in later.supports},
            supports={name: limits for name, limits in self.supports.items() if name not in later.dims},
        )
        merged = [
            {**old, **new} if isinstance(old, Mapping) and isinstance(new, Mapping) else old if new is None else new
            for old, new in zip(kept, later)
        ]
        return Settings._make(merged)

    def under_flags(self, flags: Settings) -> Settings:
        """A shape on the command line asks about other sizes than those configured."""
        merged = (self._replace(dims={}, supports={}) if flags.shapes else self).under(flags)
        return merged._replace(origin=None) if flags.names_sizes else merged

    def check(self, model: str) -> Report:
        from shapecheck.report.check import check

        load_rules(self.rules or ())
        try:
            report = check(
                model,
                shapes=self.shapes,
                dims=self.dims,
                assume=self.assume or (),
                values=self.values,
                supports=self.supports,
                expect=self.expect,
                runtime=self.runtime,
            )
        except UsageError as error:
            if self.origin is None:
                raise
            advice = f"update {self.origin}, or export the model again to match it"
            raise UsageError(f"{error} ({advice})") from None
        report.typed.source.file.companions.extend(
            map(os.path.abspath, [*(self.rules or ()), *(self.configuration_files or ())])
        )
        return report


def _not_matched(table: Mapping[str, Value], later: Iterable[str]) -> dict[str, Value]:
    """The entries that no later glob overrides."""
    globs = [key for key in later if "*" in key or "?" in key]
    return {name: value for name, value in table.items() if not any(fnmatchcase(name, glob) for glob in globs)}


def load_rules(files: Iterable[str]) -> None:
    """Run Python files that register rules, each once."""
    for file in files:
        if file not in _loaded_rules:
            import runpy

            try:
                runpy.run_path(file, run_name=f"user_rules_{len(_loaded_rules)}")
            except OSError as error:
                raise UsageError(f"cannot load the rules in {file}: {error.strerror}") from None
            except (Exception, SystemExit) as error:
                raise UsageError(f"cannot load the rules in {file}: {type(error).__name__}: {error}") from None
            _loaded_rules.add(file)
