"""Results belong to the caller, and a call leaves its inputs and the process as it found them."""

import gc
import itertools
import linecache
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from programs import BACKENDS, compiled, model_of, real

ALIASES = """g (float[n, 4] x, seq(float[2]) s, uint16[2] u, string[1] t) => (
        same, flat, a, b, view, left, right, weight, row, wide, tail, hosted, items, again, item, parts, u2, t2) {
    same = Identity(x) flat = Reshape(x, all) a = Relu(x) b = Relu(x) view = Transpose(a)
    left = MatMul(x, w) right = MatMul(x, v) weight = Identity(w) rows = Shape<end = 1>(x) row = Slice(w, zero, rows)
    wide = Expand(a, twice) tail = Slice(x, all, rows) hosted = Identity(v)
    items = SequenceConstruct(x, a, a, w) again = Identity(s) item = SequenceAt(s, first) parts = SplitToSequence(x)
    u2 = Identity(u) t2 = Identity(t)
}"""


def arrays_in(values):
    items = (x for value in values for x in (value if isinstance(value, list) else [value]))
    return [x.numpy() if isinstance(x, torch.Tensor) else x for x in items]


@pytest.mark.parametrize("rows", [0, 1, 3])
@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize(("backend", "wrap"), [("numpy", np.array), ("torch", np.array), ("torch", torch.tensor)])
def test_results_share_memory_with_nothing(backend, wrap, checked, rows):
    weights = {"w": real(4, 4), "v": real(4, 4, seed=1), "all": [-1], "zero": [0], "first": 0, "twice": [2, 1, 1]}
    program = compiled(model_of(ALIASES, **weights), backend, device="cpu", checked=checked)
    feeds = {"x": wrap(real(rows, 4)), "s": [wrap(real(2))], "u": np.ones(2, np.uint16), "t": np.array(["a"], object)}
    outputs = program.run(feeds)
    assert outputs["again"] is not feeds["s"]
    results, inputs = arrays_in(outputs.values()), arrays_in(feeds.values())
    for one, other in itertools.combinations([*results, *inputs], 2):
        assert not np.shares_memory(one, other)
    before = [x.copy() for x in results]
    for x in results:
        x[...] = np.arange(x.size).reshape(x.shape)
        assert x.reshape(-1).tolist() == list(range(x.size))
    np.testing.assert_equal(arrays_in(program.run(feeds).values()), before)
    assert all(x.flags.writeable for x in inputs)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_map_that_is_passed_through_is_copied(backend):
    given = {1: 2.0}
    result = compiled(model_of("g (map(int64, float) m) => (y) { y = Identity(m) }"), backend).run({"m": given})["y"]
    assert result == given
    assert result is not given


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_field_of_a_record_array_is_an_input_like_any(backend):
    records = np.zeros(1 << 15, [("flag", "u1"), ("x", "f4")])
    records["x"] = 2
    assert (
        compiled(model_of("g (float[n] x) => (y) { y = Neg(x) }"), backend).run({"x": records["x"]})["y"] == -2
    ).all()


def process_state():
    generators = np.random.get_state()[1].tobytes(), torch.get_rng_state().numpy().tobytes()
    modes = torch.get_num_threads(), torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    return list(warnings.filters), warnings.showwarning, np.geterr(), gc.isenabled(), generators, modes


@pytest.mark.parametrize("backend", BACKENDS)
def test_threads_leave_the_process_as_it_was(backend):
    model = model_of("g (float[4] x) => (y) { r = RandomNormalLike(x) l = Log(x) y = Add(r, l) }")
    program, feeds = compiled(model, backend), {"x": np.frombuffer(bytes(16), np.float32)}
    program.run(feeds)
    before, interval = process_state(), sys.getswitchinterval()

    def work(_):
        compiled(model, backend)
        for _ in range(40):
            program.run(feeds)
            assert warnings.filters == before[0]

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert process_state() == before


def test_a_program_takes_its_source_along():
    before = set(linecache.cache)
    compiled(model_of("g (float[4] x) => (y) { y = Relu(x) }"))
    gc.collect()
    assert not [name for name in linecache.cache.keys() - before if name.startswith("<shapecheck")]
