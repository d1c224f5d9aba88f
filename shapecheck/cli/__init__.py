"""The `shapecheck` command."""

from __future__ import annotations

import argparse
import json
import sys

from shapecheck.errors import ShapecheckError


def main() -> int:
    parser = argparse.ArgumentParser(prog="shapecheck")
    parser.add_argument("model")
    parser.add_argument("--shape", action="append", default=[])
    parser.add_argument("--format", choices=["json"])
    parser.add_argument("-o", "--output")
    arguments = parser.parse_args()
    from shapecheck.report.checking import check
    from shapecheck.report.json_format import to_json

    try:
        report = check(arguments.model, shapes=dict(shape.rsplit("=", 1) for shape in arguments.shape))
        if arguments.output and report.runs:
            report.save(arguments.output)
    except ShapecheckError as error:
        print(f"shapecheck: {error}", file=sys.stderr)
        return 2
    print(json.dumps(to_json(report)))
    return int(not report.ok)
