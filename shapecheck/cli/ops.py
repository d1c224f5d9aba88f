"""List the operators that have a rule, and how `shapecheck run` executes each."""

from __future__ import annotations

import argparse
from fnmatch import fnmatchcase
from itertools import groupby
from typing import NamedTuple

from shapecheck.cli import options, settings, terminal
from shapecheck.errors import UsageError
from shapecheck.report.view import PASSED

DEFAULT_DOMAIN = "ai.onnx"


class Operator(NamedTuple):  # `--help` imports this module, and so must not need attrs
    domain: str
    op_type: str
    since: int  # the first opset in which it is checked
    rule: str  # "built-in" or "custom"
    runs: str | None  # "kernel" or "reference"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("patterns", nargs="*", metavar="GLOB", help="only these operators or domains: 'QLinear*', com.microsoft")
    add("--format", choices=["text", "json"], default="text", metavar="FORMAT", help="text, json")
    options.add_rules(parser)


def execute(arguments: argparse.Namespace) -> int:
    from shapecheck.report.formats import json

    settings.load_rules(arguments.rules or ())
    listed = operators(arguments.patterns or ["*"])
    if not listed:
        raise UsageError(f"no operator with a rule matches {' or '.join(map(repr, arguments.patterns))}")
    content = {"schema_version": json.SCHEMA_VERSION, "operators": [operator._asdict() for operator in listed]}
    terminal.write(json.dumps(content) if arguments.format == "json" else _as_text(listed))
    return PASSED


def operators(patterns: list[str]) -> list[Operator]:
    from onnx import defs

    from shapecheck.kernels import support
    from shapecheck.solver.registry import all_rules

    schemas = sorted(defs.get_all_schemas_with_history(), key=lambda schema: -schema.since_version)
    introduced = {(schema.domain, schema.name): schema.since_version for schema in schemas}
    found = []
    for key, rules in all_rules().items():
        domain, op_type = key[0] or DEFAULT_DOMAIN, key[1]
        names = domain.lower(), op_type.lower(), f"{domain}.{op_type}".lower()
        if any(fnmatchcase(name, pattern.lower()) for name in names for pattern in patterns):
            since = max(min(rule.since for rule in rules), introduced.get(key, 1))
            is_ours = all(rule.is_built_in for rule in rules)
            found.append(Operator(domain, op_type, since, "built-in" if is_ours else "custom", support(*key) or None))
    return sorted(found)


def _as_text(listed: list[Operator]) -> str:
    from shapecheck.report.wording.pages import Page, counted

    page = Page(terminal.view())
    for domain, group in groupby(listed, lambda operator: operator.domain):
        members = list(group)
        runnable = sum(operator.runs is not None for operator in members)
        page.gap()
        page.paragraph(domain, f": {counted(len(members), 'operator')} checked, {runnable} run", "bold")
        rows = [(each.op_type, str(each.since), each.rule, each.runs or "-") for each in members]
        page.table([("operator", "since", "rule", "runs"), *rows], right=[1])
    return str(page)
