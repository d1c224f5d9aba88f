"""The exceptions that users meet."""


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
