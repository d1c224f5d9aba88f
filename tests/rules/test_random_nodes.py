"""Random single nodes, valid and invalid, against ONNX Runtime. `--hypothesis-profile long` runs many more."""

import pytest
import random_classical  # noqa: F401  (these register their makers)
import random_layers  # noqa: F401
from differential import hold_against_runtime
from drafts import Draft
from hypothesis import given, settings, strategies
from onnx import defs
from random_nodes import MAKERS

OPSETS = range(7, 25)  # those for which ONNX Runtime has kernels


def draft_node(rng, op_type):
    def is_usable(opset):
        return defs.has(op_type, opset) and not defs.get_schema(op_type, opset).deprecated

    draft = Draft(rng, rng.choice([opset for opset in OPSETS if is_usable(opset)] or OPSETS))
    MAKERS[op_type](draft, op_type)
    return draft


@pytest.mark.parametrize("op_type", sorted(MAKERS))
@settings(max_examples=settings().max_examples // 10)
@given(rng=strategies.randoms(use_true_random=False))
def test_types_and_verdicts_agree_with_the_runtime(op_type, rng):
    hold_against_runtime(draft_node(rng, op_type))
