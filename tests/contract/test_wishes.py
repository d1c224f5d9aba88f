"""`supports` and `expect`."""

import pytest
from text_models import ANCHORS, DECODER, POSITIONS, SKIPS, WINDOWS, codes, parse

from shapecheck import UsageError, check


@pytest.mark.parametrize(
    ("text", "supports", "counterexample"),
    [
        (POSITIONS, {"batch": "0..64", "seq": (0, 6)}, None),
        (POSITIONS, {"seq": "1..4096"}, "seq = 7"),
        (SKIPS, {"batch": range(1, 9)}, None),
        (SKIPS, {"height": "4..8"}, "height = 5"),
        (DECODER, {"seq": "1..4", "past": "0..8"}, None),
        (DECODER, {"seq": "1..4", "past": "0..9"}, "seq = 4, past = 9"),
        (DECODER, {"seq": "1..4", "past": "0..8", "total": "11..12"}, "total = 11"),
        (ANCHORS, {"height": "5..100000", "width": "11..100000"}, None),
        (ANCHORS, {"height": "5..100000", "width": "10..100000"}, "height = 5, width = 10"),
        (WINDOWS, {"rows": "1..9", "cols": "12"}, None),
    ],
    ids=range(10),
)
def test_ranges_are_proved_or_refuted(text, supports, counterexample):
    report = check(parse(text), supports=supports)
    assert codes(report) == (["unsupported-range"] if counterexample else [])
    assert counterexample in report.errors[0].message if counterexample else report.supported.keys() == supports.keys()


def test_a_range_that_cannot_be_proved_does_not_pass():
    report = check(parse("(float[n] x) => (float[n] y) { y = com.acme.Mystery (x) }"), supports={"n": "1..8"})
    assert (codes(report), report.ok, report.supported) == (["unknown-operator", "unproven-range"], False, {})


@pytest.mark.parametrize("supports", [{"seq": "8..1"}, {"seq": "1-8"}, {"sequence": "1..8"}])
def test_a_mistaken_range_is_refused(supports):
    with pytest.raises(UsageError):
        check(parse(POSITIONS), supports=supports)


@pytest.mark.parametrize(
    ("expected", "holds"),
    [
        ("batch,1,height//4,(width+3)//4:float32", True),
        ("?,1,ceil(height/4),(width//2)//2", True),
        ("...:float32", True),
        (["batch", 1, None, None], True),
        ("batch,1,height//2,width//4", False),
        ("batch,1,?,?:float16", False),
        ("", False),
    ],
)
def test_expectations_compare_by_meaning(expected, holds):
    assert codes(check(parse(SKIPS), expect={"quarter": expected})) == ([] if holds else ["unexpected-type"])
