"""Losses, gradients and optimizers."""

from __future__ import annotations

from shapecheck.solver import Size, Solver, Tensor, codes, rule
from shapecheck_rules.elements import require_data

DOMAIN = "ai.onnx.preview.training"
_STATES = {"Adagrad": 1, "Momentum": 1, "Adam": 2}  # tensors that an optimizer keeps for each weight


@rule("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def loss(s: Solver, scores: Tensor, labels: Tensor, weights: Tensor | None = None, *, reduction: str = "mean") -> None:
    if reduction != "none":
        s.rank(s.output, 0)
    if labels.shape.known:
        s.rank(scores, labels.rank + 1)
    s.min_rank(scores, 2)
    batch, classes, *rest = scores.shape
    s.equal(labels.shape, [batch, *rest], "sizes of its scores and labels")
    if weights:
        s.equal(weights.shape, [classes], "counts of weights and classes")
    if reduction == "none":
        s.equal(s.output.shape, labels.shape)
    for log_probabilities in s.outputs[1:]:
        s.equal(log_probabilities.shape, scores.shape)
    _require_classes(s, labels, scores.shape[1], s.attributes.get("ignore_index"))


def _require_classes(s: Solver, labels: Tensor, classes: Size, ignored: int | None) -> None:
    if ignored is None or (ignored >= 0 and s.decide(ignored < classes)):
        what = "the label {} to be one of {} classes (ONNX Runtime counts a negative one from the end)"
        return s.require_within(labels, 0, classes, what)
    if ignored == -1:
        return s.require_within(labels, -1, classes, "the label {} to be -1, or one of {} classes")
    low, high = s.extent(labels).ends
    if not (s.decide(low >= 0) and not isinstance(high, float) and s.decide(high < classes)):
        what = f"each label to be a class, or {ignored}"
        require_data(
            s,
            what,
            lambda x, count: ((x == ignored) | ((x >= 0) & (x < count))).all(),
            labels,
            classes,
            code=codes.INDEX_OUT_OF_RANGE,
        )
    return None


@rule("Gradient", domain=DOMAIN)
def gradient(s: Solver, *inputs: Tensor, xs: tuple[str, ...], zs: tuple[str, ...] = ()) -> None:
    s.valid(len(inputs) == len(xs) + len(zs), "an input for each name in xs and zs")
    s.valid(len(s.outputs) <= len(xs), "a name in xs for each output")
    for output, x in zip(s.outputs, inputs):
        s.equal(output.shape, x.shape)
        s.same_dtype(x, output)


@rule(*_STATES, domain=DOMAIN)
def optimizer(s: Solver, rate: Tensor, step: Tensor, *tensors: Tensor) -> None:
    """The inputs are all weights, then all gradients, then each kind of state; the outputs lack the gradients."""
    states = _STATES[s.op_type]
    count, extra = divmod(len(tensors), 2 + states)
    fits = not extra and len(s.outputs) == count * (1 + states)
    s.require(fits, "{} inputs and {} outputs for each weight", 2 + states, 1 + states, code=codes.BAD_ARITY)
    s.scalar(rate)
    s.scalar(step)
    for position in range(count):
        weight, slope, *old = tensors[position::count]
        for output, kept in zip(s.outputs[position::count], [old, *[[state] for state in old]]):
            s.same_dtype(weight, output)
            s.equal(output.shape, s.broadcast(weight.shape, slope.shape, *[state.shape for state in kept]))
