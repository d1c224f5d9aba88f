"""A seeded share of the pairs."""

from pairs import tally_of


def test_diff_passes_no_pair_that_onnxruntime_shows_to_break():
    counts, faults = tally_of(range(60))
    assert not faults
    assert counts["broken", "refused"] >= 5
    assert counts["whole", "passed"] >= 3 * counts["whole", "undecided"] > 0
