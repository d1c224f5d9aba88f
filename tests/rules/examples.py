"""Checking a model that is written in ONNX's text syntax."""

from text_models import parse

from shapecheck import check


def solved(text, opset=18, **options):
    report = check(parse(text, opset), **options)
    assert report.ok, report.errors[0].message
    return report


def outputs(report):
    """The types of the outputs, as printed."""
    return "; ".join(str(report.types[name]) for name in report.outputs)


def error_of(text, opset=18, **options):
    (error,) = check(parse(text, opset), **options).errors
    return error
