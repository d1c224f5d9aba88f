"""One SARIF 2.1.0 log for all models."""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import cast
from urllib.parse import quote

import attrs

from shapecheck import __version__
from shapecheck.report.formats import Part
from shapecheck.report.formats.json import Object, dumps
from shapecheck.report.formats.text import whole_message
from shapecheck.report.outcome import Outcome
from shapecheck.report.view import PASSED, UNCHECKED, View
from shapecheck.report.wording.escaping import printable
from shapecheck.typed.codes import CODES
from shapecheck.typed.diagnostics import Diagnostic

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_FINGERPRINT = "shapecheckPlace/v1"  # `primaryLocationLineHash` is for GitHub to compute


@attrs.frozen
class Findings:
    """Of one model."""

    results: list[Object]
    failures: list[Object]


def render(outcome: Outcome, view: View) -> Findings:
    path = outcome.path
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    # GitHub shows a result only if it has a line, even in a binary file.
    location: Object = {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}}
    failures = [printable(outcome.failure)] if outcome.failure else []
    return Findings(
        [_result(d, outcome.ci_level(d) or "note", location, uri) for d in outcome.diagnostics],
        [{"level": "error", "message": _message(text), "locations": [location]} for text in failures],
    )


def without_models(cause: str) -> str:
    """The log of a run that could not start."""
    findings = Findings([], [{"level": "error", "message": _message(printable(cause))}])
    return "".join(document([Part("", UNCHECKED, cause, findings)], View()))


def _message(text: str) -> dict[str, str]:
    """In SARIF, `{0}` is a placeholder and `[text](target)` a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _result(diagnostic: Diagnostic, level: str, location: Object, uri: str) -> Object:
    if place := diagnostic.place:
        node = {"name": printable(place.node.name), "fullyQualifiedName": printable(str(place)), "kind": "node"}
        location = location | {"logicalLocations": [node]}
    identity = ascii((uri, diagnostic.code, str(place), diagnostic.tensor))
    return {
        "ruleId": diagnostic.code,
        "level": level,
        "message": _message(whole_message(diagnostic)),
        "locations": [location],
        "partialFingerprints": {_FINGERPRINT: hashlib.sha256(identity.encode()).hexdigest()[:32]},
    }


def _told_apart(results: list[Object]) -> Iterator[Object]:
    """Nodes may share a name, and one node may have several faults of a kind: such results are numbered."""
    seen: Counter[str] = Counter()
    for result in results:
        digest = cast("dict[str, str]", result["partialFingerprints"])[_FINGERPRINT]
        seen[digest] += 1
        yield result | {"partialFingerprints": {_FINGERPRINT: f"{digest}:{seen[digest]}"}}


def _rule(name: str) -> Object:
    if name not in CODES:  # from a user's rule
        return {"id": name}
    code = CODES[name]
    return {
        "id": name,
        "shortDescription": _message(code.summary),
        "fullDescription": _message(code.explanation),
        "help": _message(code.explanation),
        "defaultConfiguration": {"level": code.severity},
    }


def document(parts: Iterable[Part[Findings]], view: View) -> Iterator[str]:
    done = list(parts)
    results = list(_told_apart([result for part in done for result in part.body.results]))
    failures = [failure for part in done for failure in part.body.failures]
    rules = [_rule(name) for name in sorted({str(result["ruleId"]) for result in results})]
    invocation = {
        "executionSuccessful": not failures,
        "exitCode": max((part.status for part in done), default=PASSED),
        "toolExecutionNotifications": failures,
    }
    run = {
        "tool": {"driver": {"name": "shapecheck", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "results": results,
    }
    yield dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})
