"""Random graphs, valid and invalid, against ONNX Runtime. `--hypothesis-profile long` runs many more."""

from differential import hold_against_runtime
from hypothesis import given, strategies
from random_graphs import draft_graph


@given(strategies.randoms(use_true_random=False))
def test_types_and_verdicts_agree_with_the_runtime(rng):
    hold_against_runtime(draft_graph(rng))
