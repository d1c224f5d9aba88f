"""What the installed libraries allow. tox's `oldest` environment has no torch."""

from importlib import import_module
from importlib.util import find_spec

BACKENDS = ["numpy", "torch"] if find_spec("torch") else ["numpy"]
HAS_CUDA = "torch" in BACKENDS and import_module("torch").cuda.is_available()
