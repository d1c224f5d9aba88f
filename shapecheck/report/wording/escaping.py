"""Text from a model, made harmless for terminals and logs."""

from __future__ import annotations

import re

# CI runners obey `::command::` at the start of a line, and `##[command]` anywhere in it.
_LOG_COMMAND = re.compile(r"(?<!\S):(?=:)|#(?=#(?:vso)?\[)")


def printable(text: str | bytes) -> str:
    """Control and invisible characters as Python escapes. protobuf hands over a name that is not UTF-8 as bytes."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    if not text.isprintable():
        text = "".join([c if c.isprintable() else c.encode("unicode_escape").decode() for c in text])
    if "::" in text or "##" in text:
        return _LOG_COMMAND.sub(lambda match: f"\\x{ord(match[0]):02x}", text)
    return text
