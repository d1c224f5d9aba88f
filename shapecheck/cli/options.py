"""Options that subcommands share. Importing this is cheap, as `--help` needs it to be."""

from __future__ import annotations

import argparse
import re
from typing import NoReturn

from shapecheck.cli.settings import Settings, ignorable, suggestion
from shapecheck.errors import UsageError
from shapecheck.report.view import Flags, flag_words


class Parser(argparse.ArgumentParser):
    """Fails with one line, not a page of usage."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def read(self, words: list[str]) -> argparse.Namespace:
        # Intermixed parsing loses track of `--`.
        arguments, extra = self.parse_known_args(words) if "--" in words else self.parse_known_intermixed_args(words)
        if extra:
            word = next((word.partition("=")[0] for word in extra if word.startswith("-")), extra[0])
            message = f"unknown {'option' if word.startswith('-') else 'argument'} {word!r}"
            if hint := suggestion(word, self._option_string_actions):
                raise UsageError(message + hint)
            self.error(message)
        return arguments


class Assign(argparse.Action):
    """Collects a repeated `NAME=VALUE` flag into a dict. It is split at the last `=`, since names may hold one."""

    def __init__(self, option_strings: list[str], dest: str, metavar: str, help: str) -> None:
        super().__init__(option_strings, dest, default={}, metavar=metavar, help=help)

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, text: object, flag: str | None = None
    ) -> None:
        entries = self.entries(text) if isinstance(text, str) else []
        if not entries:
            raise UsageError(f"{flag} takes {self.metavar}, not {text!r}")
        for name, value in entries:
            earlier = getattr(namespace, self.dest)
            if earlier.get(name, value) != value:
                raise UsageError(f"{flag} gives {name or 'the input'!r} both {earlier[name]!r} and {value!r}")
            setattr(namespace, self.dest, earlier | {name: value})

    def entries(self, text: str) -> list[tuple[str, str]]:
        name, _, value = text.rpartition("=")
        return [(name, value)] if name else []


class AssignShapes(Assign):
    """Also takes trtexec's `x:1x3,'y:0':1x2`, and a shape without a name for a model's only input."""

    def entries(self, text: str) -> list[tuple[str, str]]:
        if "=" in text:
            return super().entries(text)
        if ":" not in text:
            return [("", text)] if re.match(r"[-0-9?(\[]|\w+(,|x[0-9]+x)", text) else []
        items = [item.strip().rpartition(":") for item in text.split(",")]
        is_whole = all(name and shape for name, _, shape in items)
        return [(name.strip("'"), shape) for name, _, shape in items] if is_whole else []


def whole(text: str, least: int = 0) -> int:
    """An argument type, as is `positive`."""
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text) >= least):
        raise argparse.ArgumentTypeError(f"expected a {'positive ' if least else ''}whole number, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    return whole(text, 1)


def add_model(parser: argparse.ArgumentParser) -> None:
    """One MODEL, with all that `one_model.checked` needs."""
    parser.add_argument("model", metavar="MODEL", help="an ONNX file, binary or text")
    add_sizes(parser)
    add_setup(parser)


def add_sizes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("sizes (each may be repeated)")
    add = group.add_argument
    shapes = "give tensors a shape: x=1,3,H,W or 'past.*=1x2x0x64'"
    add("--shape", action=AssignShapes, dest="shapes", metavar="NAME=DIMS", help=shapes)
    add("--dim", action=Assign, dest="dims", metavar="SYMBOL=SIZE", help="pin a symbol: batch=4")
    values = "give a small input its elements: sr=16000"
    add("--value", action=Assign, dest="values", metavar="NAME=ELEMENTS", help=values)
    add("--assume", action="append", metavar="CONDITION", help="state a fact: 'seq <= 512'")


def add_setup(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("setup")
    add_rules(group)
    choice = group.add_mutually_exclusive_group()
    choice.add_argument("--config", metavar="FILE", help="use this TOML file, not the nearest one")
    choice.add_argument("--no-config", action="store_true", help="read no configuration")


def add_rules(parser: argparse._ActionsContainer) -> None:
    """Alone, for a subcommand without a model; it then calls `settings.load_rules(arguments.rules or ())`."""
    parser.add_argument("--rules", action="append", metavar="FILE", help="run a Python file that defines rules")


def flag_settings(arguments: argparse.Namespace) -> Settings:
    settings = Settings(**{name: value for name, value in vars(arguments).items() if name in Settings._fields})
    settings = settings._replace(flags=_flags(arguments, settings))
    if settings.ignore is None:
        return settings
    codes = [code.strip() for codes in settings.ignore for code in codes.split(",")]
    return settings._replace(ignore=[ignorable(code) for code in codes if code])


def _flags(arguments: argparse.Namespace, settings: Settings) -> Flags:
    setup = [f"--rules={file}" for file in settings.rules or ()]
    setup += [f"--config={arguments.config}"] if arguments.config else []
    setup += ["--no-config"] if arguments.no_config else []
    tables = {"--shape": settings.shapes, "--dim": settings.dims, "--value": settings.values}
    sizes = [
        (flag, f"{name}={value}" if name else f"{value}") for flag in tables for name, value in tables[flag].items()
    ]
    sizes += [("--assume", condition) for condition in settings.assume or ()]
    return Flags(tuple(setup), tuple([word for flag, value in sizes for word in flag_words(flag, value)]))
