"""Holding the types and verdicts of a draft against ONNX Runtime."""

import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from witness import Witness

from shapecheck import check

REFUSALS = errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.RuntimeException, errors.NotImplemented
SAMPLES = 4
# Parts of the messages with which ONNX Runtime refuses what the spec allows.
UNSUPPORTED = ("NOT_IMPLEMENTED", "not currently supported", "(between attn_mask and ", "smaller than minimum")


def open_session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level, options.enable_mem_reuse = 1, 4, False
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Runtime:
    """`run` gives every tensor by name, or the error with which ONNX Runtime refuses."""

    def __init__(self, draft):
        try:
            self.session = open_session(draft.model(shaped=False))
        except REFUSALS as error:
            self.session = error

    def run(self, feeds):
        if isinstance(self.session, Exception):
            return self.session
        try:
            values = self.session.run(None, feeds)
        except REFUSALS as error:
            return error
        return dict(zip([output.name for output in self.session.get_outputs()], values))


def hold_against_runtime(draft):
    """At the example sizes and others near them, both for the symbolic model and with the sizes given."""
    model, runtime = draft.model(), Runtime(draft)
    symbolic = check(model)
    for sizes in [draft.sizes, *[draft.nearby_sizes() for _ in range(SAMPLES if draft.sizes else 0)]]:
        feeds = draft.feeds(sizes)
        values = runtime.run(feeds)
        if isinstance(values, Exception) and any(part in str(values) for part in UNSUPPORTED):
            continue
        concrete = check(model, shapes={name: array.shape for name, array in feeds.items()})
        if any(warning.code == "runtime-differs" for warning in concrete.warnings):
            continue
        for report in (concrete, symbolic):
            try:
                _hold(report, feeds, values, by_sizes_alone=draft.is_foreseeable)
            except AssertionError as error:
                error.add_note(
                    f"{'given' if report is concrete else 'at'} {sizes}:\n{onnx.printer.to_text(model.graph)}"
                )
                raise


def _hold(report, feeds, values, *, by_sizes_alone):
    assert all(error.code != "internal-error" for error in report.errors), report.errors[0].message
    witness, runs = Witness(report, feeds), not isinstance(values, Exception)
    if witness.assumed is False:
        return
    # ONNX Runtime skips many checks on an empty tensor, and adds others.
    has_empty = any(getattr(x, "size", 1) == 0 for x in [*feeds.values(), *(values.values() if runs else ())])
    accepted = report.ok and witness.required
    if runs and accepted is not False:
        faults = list(_faults(witness, values))
        if witness.assumed is False:  # of a size that only the run has shown
            return
        assert not faults, faults[0]
        accepted = witness.required
    if runs and not has_empty:
        reasons = [error.message for error in report.errors] or list(map(str, report.requirements))
        assert accepted is not False, f"it runs, despite {reasons}"
    elif not runs and not has_empty and by_sizes_alone and not report.unresolved:
        assert accepted is not True or _rests_on_data(report), f"it is accepted, but {str(values)[-300:]}"


def _faults(witness, values):
    for name in witness.report.typed.graph.computed:
        try:
            witness.observe(name, values[name])
        except (AssertionError, ZeroDivisionError) as fault:
            yield str(fault)


def _rests_on_data(report):
    return any(not symbol.is_input for symbol in report.typed.symbols.origins)
