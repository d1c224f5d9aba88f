"""A seeded share of the campaign."""

import pytest
from campaign import tally_of


def faults_in(tally):
    return [f"seed {seed}: {fault}" for seed, fault in tally.faults]


@pytest.mark.parametrize("seeds", [range(15)], ids=str)
def test_types_and_verdicts_agree_with_onnxruntime(seeds):
    tally = tally_of(seeds, ["verdicts"])
    assert not faults_in(tally)
    assert tally.counts["true ranges proved"] >= 0.9 * tally.counts["true ranges"] > 0
