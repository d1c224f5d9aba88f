"""What the installed libraries allow. tox's `oldest` environment has no torch."""

from importlib.util import find_spec

BACKENDS = ["numpy", "torch"] if find_spec("torch") else ["numpy"]
