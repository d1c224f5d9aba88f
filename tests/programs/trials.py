"""What ONNX Runtime does with a model at every size of a small box, on several kinds of data."""

import copy
import re
import threading
from functools import cached_property
from itertools import product
from math import prod
from random import Random

import attrs
import departures
import numpy as np
import onnx
import onnxruntime as ort

ort.set_default_logger_severity(4)

GREATEST_SIZE = {0: 0, 1: 8, 2: 4, 3: 2}  # by the number of sizes
DATA_INPUTS = ("flag", "mask", "k", "ids", "scores", "preset")
MOST_ENUMERATED = 512


class NotLoaded(Exception):
    pass


def session(model, optimizes=False):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimizes:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception as error:
        raise NotLoaded(str(error)) from None


@attrs.frozen(eq=False)
class Trial:
    """One request, and either every tensor of the main graph or the runtime's refusal."""

    sizes: dict
    feeds: dict
    tensors: dict | None
    refusal: str = ""

    @property
    def runs(self):
        return self.tensors is not None

    @property
    def shapes(self):
        return {name: array.shape for name, array in self.feeds.items()}

    @property
    def keeps_defaults(self):
        return "preset" not in self.feeds

    @property
    def failing_node(self):
        """The innermost."""
        return (re.findall(r"Name:'[^']*?(node\d+)[^']*'", self.refusal) or [None])[-1]

    @property
    def reason(self):
        """The innermost node's type, and the end of its message."""
        failure = self.refusal.rpartition("while running ")[2]
        return f"{failure.partition(' ')[0]}: {failure.partition('Message: ')[2][-110:]}"

    def __str__(self):
        data = {name: array.tolist() for name, array in self.feeds.items() if name in DATA_INPUTS}
        return f"{self.sizes | data} ({'runs' if self.runs else self.reason})"


class Trials:
    """Inputs that are not in DATA_INPUTS must be floats whose elements decide nothing."""

    def __init__(self, model):
        self.model, self._options = model, ort.RunOptions()
        self.dims = {
            x.name: [dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in model.graph.input
        }
        names = sorted({dim for dims in self.dims.values() for dim in dims if isinstance(dim, str)})
        self.box = dict.fromkeys(names, (0, GREATEST_SIZE[len(names)]))
        self.data_inputs = [name for name in DATA_INPUTS if name in self.dims]
        self.has_data = bool(set(self.data_inputs) - {"preset"})
        self._names = [name for node in model.graph.node for name in node.output]
        self._session = self._exposed(departures.FATAL)

    def _exposed(self, tripwires):
        model = copy.deepcopy(self.model)
        departures.add_tripwires(model, tripwires)
        del model.graph.output[:]
        model.graph.output.extend([onnx.ValueInfoProto(name=name) for name in self._names])
        return session(model)

    @cached_property
    def _wary_sessions(self):
        """For requests that fail, and for those that run."""
        return [self._exposed(departures.FATAL | wires) for wires in (departures.STRICT, departures.LENIENT)]

    def departs(self, trial):
        """Whether the runtime departs from the specification on this request."""
        if departures.is_departure(trial.refusal):
            return True
        try:
            self._wary_sessions[trial.runs].run(self._names, trial.feeds, self._options)
        except Exception as error:
            return departures.TRIPPED in str(error)
        return False

    @cached_property
    def by_size(self):
        """Each size of the box, with its trials. The first of them keeps the defaults."""
        points = [dict(zip(self.box, point)) for point in product(*[range(high + 1) for _, high in self.box.values()])]
        kinds = 1 if not self.data_inputs else 2 if self.data_inputs in (["flag"], ["preset"]) else 3
        random = Random(0)
        return [[self.run(sizes, self._data(sizes, kind, random)) for kind in range(kinds)] for sizes in points]

    def end_within(self, seconds):
        """Whether all trials do. If not, they are of no use."""
        timer = threading.Timer(seconds, setattr, (self._options, "terminate", True))
        timer.start()
        has_ended = bool(self.by_size) and not self._options.terminate
        timer.cancel()
        return has_ended

    @property
    def all(self):
        return [trial for trials in self.by_size for trial in trials]

    def _shape(self, name, sizes):
        return [sizes.get(dim, dim) for dim in self.dims[name]]

    def _data(self, sizes, kind, random):
        """The least values, the greatest, or random ones."""
        domains = {"flag": (0, 1), "mask": (0, 1), "k": (-2, 5), "ids": (-4, 5), "scores": (0, 9), "preset": (0, 4)}
        data = {}
        for name in self.data_inputs:
            count = prod(self._shape(name, sizes))
            if kind < 2 and name in ("flag", "mask"):
                data[name] = [kind] * count
            elif kind < 2 and name in ("ids", "scores"):
                data[name] = list(range(count)) if kind else [0] * count
            elif kind or name != "preset":
                data[name] = [random.randint(*domains[name]) for _ in range(count)]
        return data

    def every_data(self, sizes):
        """The trials of all data at these sizes, or None if they cannot be listed. Defaults are kept."""
        counts = {name: prod(self._shape(name, sizes)) for name in self.data_inputs if name != "preset"}
        if not counts.keys() <= {"flag", "mask"} or 2 ** sum(counts.values()) > MOST_ENUMERATED:
            return None
        choices = product(*[product((0, 1), repeat=count) for count in counts.values()])
        return (self.run(sizes, dict(zip(counts, choice))) for choice in choices)

    def run(self, sizes, data):
        feeds = {}
        for name in self.dims:
            shape = self._shape(name, sizes)
            if name in data:
                dtype = bool if name in ("flag", "mask") else np.float32 if name == "scores" else np.int64
                feeds[name] = np.array(data[name], dtype).reshape(shape)
            elif name not in DATA_INPUTS:
                feeds[name] = np.arange(1, prod(shape) + 1, dtype=np.float32).reshape(shape)
        return self.run_feeds(sizes, feeds)

    def run_feeds(self, sizes, feeds):
        try:
            return Trial(sizes, feeds, dict(zip(self._names, self._session.run(self._names, feeds, self._options))))
        except Exception as error:
            return Trial(sizes, feeds, None, str(error))
