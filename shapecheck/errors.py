"""The exceptions that users meet."""

from collections.abc import Iterable


class ShapecheckError(Exception):
    """The job could not be done; the message names the cause."""


class UnreadableModel(ShapecheckError):
    """The file is missing, damaged or not an ONNX model, or its weights cannot be read."""


class FileChanged(UnreadableModel):
    """A file is no longer what it was when it was first read."""


class UsageError(ShapecheckError, ValueError):
    """An option, formula or name given by the caller is malformed or unknown."""


class LimitExceeded(ShapecheckError):
    """The model is past one of the documented limits."""


class ShapeError(ShapecheckError, ValueError):
    """The model does not accept these inputs."""


class CannotUnfreeze(ShapecheckError):
    """It is not proved that each sample would keep its result. `node` is the name of the one in the way, if known."""

    def __init__(self, message: str, node: str | None = None) -> None:
        super().__init__(message)
        self.node = node


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that the model does not have, with the nearest that it has."""
    from difflib import get_close_matches

    names = [candidate for candidate in known if candidate]
    close = get_close_matches(str(name), names, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(map(repr, names[:8])) or 'none'}"
    return UsageError(f"the model has no {kind} {name!r}; {hint}{', ...' if not close and len(names) > 8 else ''}")
