"""Holding what a report says against the values of one real run."""

import numpy as np
from onnx import TensorProto, numpy_helper

from shapecheck.graph import dtypes
from shapecheck.solver import Fact, MapFact, OptionalFact, SequenceFact
from shapecheck.symbolic import Symbol, Term, substitute


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


class Witness:
    """Each symbol is bound where it first stands alone: an input's by the feeds, any other by the run."""

    def __init__(self, report, feeds):
        self.report, self.sizes = report, {}
        for name in report.inputs:
            self.observe(name, feeds[name])

    def evaluate(self, formula):
        """A number or truth; None if it is unknown or has a symbol that is still unbound."""
        found = substitute(formula, self.sizes)
        return None if isinstance(found, Term) else found

    def _verdict(self, conditions):
        truths = []
        for condition in filter(None, conditions):
            try:
                truths.append(self.evaluate(condition.formula))
            except ZeroDivisionError:  # another condition excludes this size
                truths.append(None)
        return False if False in truths else None if None in truths else True

    @property
    def assumed(self):
        return self._verdict([a for a in self.report.assumptions if a.formula is not None])

    @property
    def required(self):
        return self._verdict(self.report.requirements)

    def observe(self, name, value):
        """Assert that nothing said of this value is wrong. True if its type was known in full beforehand."""
        try:
            return self._match(self.report.typed.facts[name], value)
        except AssertionError as error:
            raise AssertionError(f"{name} is not {self.report.typed.facts[name]} at {self.sizes}: {error}") from None

    def _number(self, formula, actual):
        found = self.evaluate(formula)
        if found is None and isinstance(formula, Symbol):
            self.sizes[formula] = int(actual)
        assert found is None or found == actual, f"{formula} is {found}, not {actual}"
        return found is not None

    def _match(self, fact, value):
        match fact:
            case OptionalFact(element, present):
                self._number(present, value is not None)
                return value is None or self._match(element, value)
            case SequenceFact(element, length, items):
                shared = [self._match(element, item) for item in value]
                each = [self._match(*pair) for pair in zip(items, value)] if items else shared
                return self._number(length, len(value)) and all(each)
            case MapFact(_, element):
                return element.dtype != 0 and isinstance(value, dict)
        return fact != Fact() and self._match_tensor(fact, as_array(value))

    def _match_tensor(self, fact, array):
        assert fact.dtype in (0, dtypes.from_numpy(array.dtype)), f"it holds {array.dtype}"
        if fact.shape is None:
            return False
        known = [self._number(*pair) for pair in zip(fact.shape, array.shape)]
        assert len(fact.shape) == array.ndim, f"its shape is {array.shape}"
        if fact.dtype in (*dtypes.INTEGERS, dtypes.BOOL):
            for pair in zip(fact.value or (), array.ravel().tolist()):
                self._number(*pair)
        if fact.span and array.size:
            self._number(fact.span.low, array.min())
            self._number(fact.span.high, array.max())
        return fact.dtype != 0 and all(known)
