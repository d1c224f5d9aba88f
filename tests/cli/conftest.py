import json
import shutil
from pathlib import Path
from typing import NamedTuple

import onnx
import pytest

from shapecheck.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
HEADER = '<ir_version: 10, opset_import: ["" : 21, "acme" : 1]>\n'
GRAPHS = {
    "good": "g (float[n, 4] x) => (float[n, 4] y) { [act] y = Relu(x) }",
    "stale": "g (float[n, 4] x) => (float[n, 5] y) { [act] y = Relu(x) }",
    "clash": "g (float[n, 4] x, float[5, 2] w) => (float[n, 2] y) { [mul] y = MatMul(x, w) }",
    "frozen": "g (float[n, 4] x) => (float[2, 4] y) <int64[2] s = {2, 4}> { [view] y = Reshape(x, s) }",
    "unknown": "g (float[n, 4] x) => (float[n, 4] y) { [odd] t = acme.Odd(x)  y = acme.Odd(t) }",
}
# Each part would be obeyed by a terminal, a CI runner, a browser or a SARIF viewer.
HOSTILE = "\x1b[31m\n::error::a ##[error]b \u202e</div></script><img src=x onerror=alert(1)>{0}[c](d)%0A"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def lines(self):
        """Without the spaces that align them."""
        return [" ".join(line.split()) for line in self.out.splitlines()]

    def refused(self, *words):
        """Whether it gave exit status 2 and one line with these words."""
        is_plain = self.err.count("\n") == 1 and "a fault in shapecheck," not in self.err
        return self.status == 2 and is_plain and all(word in self.err for word in words)


@pytest.fixture
def command(folder, capsys):
    def run(*words):
        status = main([str(word) for word in words])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def model(folder):
    """Saves an example, one of GRAPHS or a graph's text, and gives its path."""

    def save(graph, path=None):
        path = Path(path or f"{graph if graph.isidentifier() else 'model'}.onnx")
        path.parent.mkdir(parents=True, exist_ok=True)
        if graph in ("encoder", "unet", "broken"):
            shutil.copy(EXAMPLES / f"{graph}.onnx", path)
        else:
            proto = onnx.parser.parse_model(HEADER + GRAPHS.get(graph, graph))
            if path.suffix == ".onnxtxt":
                path.write_text(onnx.printer.to_text(proto))
            else:
                onnx.save(proto, path)
        return str(path)

    return save


@pytest.fixture
def hostile(model):
    """A model with an error, whose node, tensor and dim names are HOSTILE."""
    proto = onnx.load(path := model("clash", "hostile.onnx"))
    proto.graph.node[0].name = proto.graph.node[0].input[0] = proto.graph.input[0].name = HOSTILE
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    onnx.save(proto, path)
    return path
