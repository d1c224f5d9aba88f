"""A seeded share of the campaign."""

import pytest
from campaign import tally_of
from generator import nest_of_loops

ONCE_FAULTY = [10375, 20237, 20364, 41712, 44471, 44529, 49447, 51883, 57932, 64623, 65007, 70409, 72068, 73263, 79514]
ONCE_FAULTY += [121275, 125752, 130401, 131055, 132489, 143697, 207664, 210948, 215910, 225033]


def faults_in(tally):
    return [f"seed {seed}: {fault}" for seed, fault in tally.faults]


def test_types_and_verdicts_agree_with_onnxruntime():
    tally = tally_of([*range(200), *ONCE_FAULTY], ["verdicts"])
    assert not faults_in(tally)
    assert tally.counts["true ranges proved"] >= 0.9 * tally.counts["true ranges"] > 0
    assert 0.5 < tally.counts["sizes that run"] / tally.counts["sizes"] < 0.9


def test_they_agree_in_deep_nests_of_loops_too():
    tally = tally_of([*range(1, 7), 154, 260], ["verdicts"], draw=nest_of_loops)
    assert not faults_in(tally)
    assert tally.counts["sizes that run"] > 50


@pytest.mark.parametrize("change", ["writing", "order"])
def test_neither_writing_the_types_nor_the_order_of_nodes_changes_anything(change):
    tally = tally_of([*range(60), 30194, 733702], [change])
    assert not faults_in(tally)
    assert tally.counts["programs"] >= 50
