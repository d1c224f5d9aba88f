"""`[tool.shapecheck]` in pyproject.toml, or shapecheck.toml."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from shapecheck.cli.discovery import files_under
from shapecheck.cli.settings import Settings, ignorable, suggestion
from shapecheck.errors import UsageError

FILE_NAMES = ("shapecheck.toml", "pyproject.toml")


def _is_size(value: object) -> bool:
    return type(value) in (int, str)


def _is_list(value: object, holds: Callable[[object], bool]) -> bool:
    return isinstance(value, list) and all(map(holds, value))


def _is_texts(value: object) -> bool:
    return _is_list(value, lambda item: isinstance(item, str))


def _is_element(value: object) -> bool:
    return isinstance(value, (str, int, float))


def _is_range(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and list(map(type, value)) == [int, int])


# Each key's test and an example. In a table, they apply to each entry.
_TABLES: dict[str, tuple[Callable[[object], bool], str]] = {
    "shapes": (lambda value: isinstance(value, str) or _is_list(value, _is_size), '"1,3,H,W" or [1, 3, "H", "W"]'),
    "dims": (_is_size, '4 or "2 * batch"'),
    "values": (lambda value: _is_element(value) or _is_list(value, _is_element), "16000, true or [1, 3]"),
    "supports": (_is_range, '"1..512" or [1, 512]'),
    "expect": (lambda value: isinstance(value, str), '"batch,384:float32"'),
}
_VALUES: dict[str, tuple[Callable[[object], bool], str]] = {
    "assume": (_is_texts, '["seq <= 512"]'),
    "ignore": (_is_texts, '["unknown-operator"]'),
    "strict": (lambda value: isinstance(value, bool), "true or false"),
    "runtime": (lambda value: value == "onnxruntime", '"onnxruntime"'),
    "optional": (lambda value: isinstance(value, bool), "true or false"),
    "exclude": (_is_texts, '["drafts/*"]'),
    "rules": (_is_texts, '["rules.py"]'),
    "models": (lambda value: isinstance(value, dict), 'a table for each glob, [models."*.onnx"]'),
}
_SHARED_KEYS = (*_TABLES, "assume", "ignore", "strict", "runtime")
_TOP_KEYS = (*_SHARED_KEYS, "exclude", "rules", "models")
_MODEL_KEYS = (*_SHARED_KEYS, "optional")


def _read_table(table: object, keys: Sequence[str]) -> Settings:
    if not isinstance(table, dict):
        raise UsageError(f"expected a table of settings, not {table!r}")
    for key, value in table.items():
        if key not in keys:
            hint = suggestion(key, keys) or f"; the keys are {', '.join(keys)}"
            raise UsageError(f"unknown key {key!r}{hint}")
        if key in _TABLES and not isinstance(value, dict):
            raise UsageError(f"{key} must be a table by name, with values such as {_TABLES[key][1]}")
        is_valid, example = (_TABLES | _VALUES)[key]
        entries = {f"{key}.{name}": entry for name, entry in value.items()} if key in _TABLES else {key: value}
        for name, entry in entries.items():
            if not is_valid(entry):
                hint = "; a name with a dot needs quotes" * (key in _TABLES and isinstance(entry, dict))
                raise UsageError(f"{name} must be like {example}, not {entry!r}{hint}")
    for code in table.get("ignore", ()):
        ignorable(code)
    return Settings(**{key: value for key, value in table.items() if key in _SHARED_KEYS})


def _matches(pattern: Sequence[str], path: Sequence[str]) -> bool:
    """Part by part; `**` stands for any number of folders."""
    ends = {0}
    for part in pattern:
        if part == "**":
            ends = set(range(min(ends, default=len(path) + 1), len(path) + 1))
        else:
            ends = {at + 1 for at in ends if at < len(path) and (path[at] == part or fnmatchcase(path[at], part))}
    return len(path) in ends


def _glob(pattern: str) -> tuple[str, ...]:
    """As in .gitignore, a pattern without a slash matches in any folder."""
    parts = PurePosixPath(pattern).parts
    if not parts or pattern.startswith("/") or ".." in parts:
        raise UsageError(f"the pattern {pattern!r} must be a path inside this file's folder")
    return parts if "/" in pattern.rstrip("/") else ("**", *parts)


class Configuration:
    """One file. Only one that the user named is `trusted` to list rules, which are code."""

    def __init__(self, path: Path, table: object, *, trusted: bool) -> None:
        self.path = path
        self._common = _read_table(table, _TOP_KEYS)
        assert isinstance(table, dict)  # it has just been read as one
        if "rules" in table:
            if not trusted:
                raise UsageError("`rules` runs code, so it is obeyed only in a file that is named with --config")
            self._common = self._common._replace(rules=[str(path.parent / file) for file in table["rules"]])
        self._excluded = [(*_glob(pattern), "**") for pattern in table.get("exclude", ())]
        self._models: list[tuple[tuple[str, ...], Settings]] = []
        for pattern, entry in table.get("models", {}).items():
            try:
                self._models.append((_glob(pattern), _read_table(entry, _MODEL_KEYS)))
            except UsageError as error:
                quotes = "; a pattern needs quotes" * (isinstance(entry, dict) and "onnx" in entry)
                raise UsageError(f'models."{pattern}": {error}{quotes}') from None
        self._require_matches(
            [pattern for pattern, entry in table.get("models", {}).items() if not entry.get("optional")]
        )

    def _parts(self, model: str) -> tuple[str, ...]:
        """Folders are resolved, but not the file: a model may be a link into a cache."""
        folder, name = os.path.split(model)
        path = Path(os.path.realpath(folder), name)
        return path.relative_to(self.path.parent).parts if path.is_relative_to(self.path.parent) else path.parts

    def _require_matches(self, patterns: list[str]) -> None:
        """A misspelt pattern would turn its checks off."""
        unmatched = {pattern: _glob(pattern) for pattern in patterns if not (self.path.parent / pattern).is_file()}
        seen: list[str] = []
        for file in files_under(str(self.path.parent)) if unmatched else ():
            parts = Path(file).relative_to(self.path.parent).parts
            unmatched = {pattern: glob for pattern, glob in unmatched.items() if not _matches(glob, parts)}
            if not unmatched:
                return
            seen.append("/".join(parts))
        for pattern in unmatched:
            hint = suggestion(pattern, seen if "/" in pattern else {file.rpartition("/")[2] for file in seen})
            advice = hint or "; set `optional = true` there if its models are not always present"
            raise UsageError(f'models."{pattern}" matches no file{advice}')

    def settings(self, model: str) -> Settings:
        """Each table that matches, a later one over an earlier."""
        settings, parts = self._common, self._parts(model)
        for glob, later in self._models:
            if _matches(glob, parts):
                settings = settings.under(later)
        return settings._replace(origin=self.path.name) if settings.names_sizes else settings

    def excludes(self, model: str) -> bool:
        return any(_matches(glob, self._parts(model)) for glob in self._excluded)


def read_configuration(path: Path, *, trusted: bool) -> Configuration | None:
    """None for a pyproject.toml that has no part for us."""
    import tomllib

    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        tools = table.get("tool")
        tools = tools if isinstance(tools, dict) else {}
        if path.name == "pyproject.toml" or (list(table) == ["tool"] and "shapecheck" in tools):
            if "shapecheck" not in tools:
                if misspelt := [name for name in tools if _is_our_name(name)]:
                    raise UsageError(f"unknown table [tool.{misspelt[0]}]; did you mean [tool.shapecheck]?")
                return None
            table = tools["shapecheck"]
        return Configuration(Path(os.path.realpath(path.parent), path.name), table, trusted=trusted)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: the file is not UTF-8 text, as TOML must be") from None
    except (ValueError, RecursionError) as error:  # ours and tomllib's
        raise UsageError(f"{path}: {error}") from None


def _is_our_name(name: str) -> bool:
    from difflib import get_close_matches

    return bool(get_close_matches(name.lower(), ["shapecheck", "shapecheck-onnx"], cutoff=0.85))


class Configurations:
    """Finds each model's configuration: the nearest above it, or else the nearest above the working folder."""

    def __init__(self, named: str | None = None, disabled: bool = False) -> None:
        self._is_fixed = disabled or named is not None
        self._fixed = None if named is None else read_configuration(Path(named), trusted=True)
        if named is not None and self._fixed is None:
            raise UsageError(f"{named} has no [tool.shapecheck] table")
        self._nearest: dict[Path, Configuration | None] = {}
        self._files = [] if named is None else [named]

    def _search(self, folder: Path) -> Configuration | None:
        """Up to the root of the repository, if there is one."""
        if folder not in self._nearest:
            files = [folder / name for name in FILE_NAMES if os.path.isfile(folder / name)]
            self._files += map(str, files)
            found = list(filter(None, [read_configuration(file, trusted=False) for file in files]))
            if len(found) > 1:
                raise UsageError(f"both {files[0]} and {files[1].name} configure shapecheck; keep one")
            is_last = folder.parent == folder or os.path.exists(folder / ".git")
            self._nearest[folder] = found[0] if found else None if is_last else self._search(folder.parent)
        return self._nearest[folder]

    def of(self, model: str) -> Configuration | None:
        if self._is_fixed:
            return self._fixed
        return self._search(Path(os.path.realpath(os.path.dirname(model)))) or self._search(Path.cwd())

    def settings(self, model: str) -> Settings:
        configuration = self.of(model)
        settings = configuration.settings(model) if configuration else Settings()
        return settings._replace(configuration_files=self._files)

    def excludes(self, model: str) -> bool:
        configuration = self.of(model)
        return configuration is not None and configuration.excludes(model)
