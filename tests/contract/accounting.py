"""Each condition ends as a requirement, a proviso or unchecked, and the verdicts follow from those."""

from text_models import codes

from shapecheck import check

SCALARS = "int64 zero = {0}, int64 one = {1}, bool go = {1}"
LISTS = "int64[1] first = {0}, int64[1] second = {1}"


def provisos(report):
    return [(proviso.condition, proviso.safe) for proviso in report.provisos]


def assumptions(report):
    return [assumption.condition for assumption in report.assumptions]


def shape_at(report, **feeds):
    return report.preflight(feeds)["y"].shape


def is_refuted(model, **ranges):
    return "unsupported-range" in codes(check(model, supports=ranges))


def is_proved(model, **ranges):
    return check(model, supports=ranges).supported == ranges
