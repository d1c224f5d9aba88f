"""Random programs through `unfreeze`."""

import random

import numpy as np
import pytest
from frozen_models import assert_each_sample_keeps_its_result, graph
from text_models import run

import shapecheck

SEEDS = 120


class Chain:
    """Nodes that each read the one before."""

    def __init__(self, seed):
        self.random, self.lines, self.constants, self.name = random.Random(seed), [], [], "x"

    def step(self, operator, *others):
        self.lines.append(f"t{len(self.lines)} = {operator}({', '.join([self.name, *others])})")
        self.name = f"t{len(self.lines) - 1}"

    def constant(self, array):
        name, kind = f"c{len(self.constants)}", "float" if array.dtype.kind == "f" else "int64"
        self.constants.append(f"{kind}{list(array.shape)} {name} = {{{','.join(map(str, array.ravel()))}}}")
        return name

    def finished(self, *shape):
        return graph(f"float{list(shape)} x", " ".join([*self.lines, f"y = Neg({self.name})"]), *self.constants)


class Program(Chain):
    """Random steps on a tensor whose axes are products of factors, one of which is the batch."""

    def __init__(self, seed, frozen):
        super().__init__(seed)
        self.frozen, self.axes = frozen, [["batch"], [2, 2], [3], [1]]
        for _ in range(7):
            self.random.choice([self.regroup, self.regroup, self.transpose, self.softmax, self.add, self.double])()
        self.regroup(apart=True)
        first = self.axes.index(["batch"])
        self.transpose([first, *[axis for axis in range(len(self.axes)) if axis != first]])
        self.model = self.finished(frozen, 4, 3, 1)

    def sizes(self, batch):
        return [int(np.prod([batch if factor == "batch" else factor for factor in axis])) for axis in self.axes]

    def regroup(self, apart=False):
        factors, self.axes = [factor for axis in self.axes for factor in axis], []
        for factor in factors:
            if self.axes and not apart and self.random.random() < 0.4:
                self.axes[-1].append(factor)
            else:
                self.axes.append([factor])
        self.step("Reshape", self.constant(np.array(self.sizes(self.frozen))))

    def transpose(self, order=None):
        order = order or self.random.sample(range(len(self.axes)), len(self.axes))
        self.axes = [self.axes[axis] for axis in order]
        self.step(f"Transpose<perm={order}>")

    def other_axis(self):
        """Not one of size 1, which at batch 1 may be taken for the batch."""
        sizes = self.sizes(0)
        return self.random.choice([axis for axis, size in enumerate(sizes) if size > 1] or [None])

    def softmax(self):
        if (axis := self.other_axis()) is not None:
            self.step(f"Softmax<axis={axis}>")

    def double(self):
        if (axis := self.other_axis()) is not None:
            self.step(f"Concat<axis={axis}>", self.same_for_all())
            self.axes[axis] = [2, *self.axes[axis]]

    def add(self):
        self.step("Add", self.same_for_all())

    def same_for_all(self):
        factors = [factor for axis in self.axes for factor in axis]
        one = np.random.default_rng(len(self.lines)).integers(-8, 8, [1 if x == "batch" else x for x in factors]) / 4
        return self.constant(np.repeat(one, self.frozen, factors.index("batch")).reshape(self.sizes(self.frozen)))


@pytest.mark.parametrize("frozen", [1, 2])
def test_random_programs_keep_the_result_of_each_sample(frozen):
    for seed in range(60):
        model = Program(seed, frozen).model
        assert_each_sample_keeps_its_result(model, shapecheck.unfreeze(model).to_onnx(), frozen)


class CarelessProgram(Chain):
    """Its steps take any axis and any constant, so most such programs mix samples."""

    def __init__(self, seed, frozen):
        super().__init__(seed)
        self.shape = [frozen, 2, 1, 4]
        for _ in range(self.random.randint(1, 4)):
            axis = self.random.randrange(len(self.shape))
            self.random.choice(
                [self.reshape, self.reshape, self.permute, self.along, self.pick, self.join, self.combine]
            )(axis)
        self.model = self.finished(frozen, 2, 1, 4)

    def integers(self, *numbers):
        return self.constant(np.array(numbers))

    def reshape(self, axis):
        rest, self.shape = int(np.prod(self.shape)), []
        for _ in range(self.random.randint(1, 3)):
            self.shape.append(self.random.choice([size for size in range(1, 5) if rest % size == 0]))
            rest //= self.shape[-1]
        self.shape.append(rest)
        self.step("Reshape", self.integers(*self.shape))

    def permute(self, axis):
        order = self.random.sample(range(len(self.shape)), len(self.shape))
        self.shape = [self.shape[other] for other in order]
        self.step(f"Transpose<perm={order}>")

    def along(self, axis):
        if self.random.random() < 0.5:
            return self.step(f"Softmax<axis={axis}>")
        self.shape[axis] = 1
        return self.step("ReduceMax", self.integers(axis))

    def pick(self, axis):
        start, end = sorted(self.random.sample(range(self.shape[axis] + 1), 2))
        self.shape[axis] = end - start
        if self.random.random() < 0.5:
            return self.step(f"Gather<axis={axis}>", self.integers(*range(start, end)))
        return self.step("Slice", self.integers(start), self.integers(end), self.integers(axis))

    def join(self, axis):
        self.step(f"Concat<axis={axis}>", self.random.choice([self.name, self.any_constant(self.shape)]))
        self.shape[axis] *= 2

    def combine(self, axis):
        if self.random.random() < 0.5:
            return self.step("Mul", self.any_constant([self.random.choice([1, size]) for size in self.shape[axis:]]))
        self.step("MatMul", self.any_constant([self.shape[-1], 2]))
        self.shape[-1] = 2
        return None

    def any_constant(self, shape):
        varying = [self.random.choice([1, size]) for size in shape]
        return self.constant(
            np.broadcast_to(np.random.default_rng(len(self.lines)).integers(1, 99, varying) / 32, shape)
        )


@pytest.mark.parametrize("frozen", [1, 2])
def test_a_careless_program_is_refused_or_right(frozen):
    accepted = 0
    for seed in range(SEEDS):
        model = CarelessProgram(seed, frozen).model
        try:
            result = shapecheck.unfreeze(model)
        except shapecheck.CannotUnfreeze:
            continue
        accepted += 1
        (axis,) = [axis for axis, size in enumerate(result.types["y"].shape) if not isinstance(size, int)]
        assert_each_sample_keeps_its_result(model, result.to_onnx(), frozen, output_axis=axis)
        feeds = {"x": np.random.default_rng(seed).normal(size=(frozen, 2, 1, 4)).astype("f")}
        np.testing.assert_allclose(run(result.to_onnx(), feeds), run(model, feeds), atol=1e-5)
    assert 0.2 < accepted / SEEDS < 0.9
