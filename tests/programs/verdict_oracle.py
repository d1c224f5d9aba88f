"""Holds a model's types and verdicts against what ONNX Runtime does at every size of a box."""

import time
from collections import Counter
from random import Random

import attrs
import numpy as np
from formulas import assumptions_hold, computed_symbols, dims_of, symbols_of, value_of

import shapecheck

FALSE_PROOF, FALSE_ACCEPTANCE, FALSE_REFUSAL = "false proofs", "false acceptances", "false refusals"
UNMEETABLE = "sizes accepted or proved at which all data was tried and none runs"
WRONG_TYPE, INTERNAL_ERROR = "wrong types", "internal errors"


@attrs.frozen
class Fault:
    kind: str
    question: str
    detail: str
    ranges: dict = attrs.Factory(dict)  # that the question was about; of a single size, both ends are it

    def __str__(self):
        return f"{self.kind} [{self.question}]: {self.detail}"


def preflight(report, feeds):
    """The output types, or the refusal."""
    try:
        return report.preflight(feeds)
    except shapecheck.ShapeError as error:
        return str(error)


def ranges_in(box, random):
    """A random part of the box, mostly without empty sizes."""
    lows = {name: min(random.choice([0, 1, 1, 1, 2, 3]), high) for name, (_, high) in box.items()}
    return {name: (low, random.choice([box[name][1], random.randint(low, box[name][1])])) for name, low in lows.items()}


class VerdictOracle:
    """A question that takes a solve of its own is put at one seeded size, or at all if it `is_thorough`.

    Given a fault to look for `again`, only its question is put.
    """

    def __init__(self, trials, *, is_thorough=False, again=None):
        self._again = again
        self.trials, self.model, self.is_thorough = trials, trials.model, is_thorough
        self.counts, self.faults, self._random = Counter(), [], Random(self.model.ByteSize())
        self._gives_shapes = self._random.random() < 0.4  # or else the solves go to preflight
        self.seconds = 0.0  # of the slowest check

    def examine(self):
        self.report = self._check()
        self.counts["sizes"] += len(self.trials.by_size)
        self.counts["sizes that run"] += sum(map(_some_runs, self.trials.by_size))
        questions = {
            "shapes": self._hold_given_shapes,
            "preflight": self._hold_preflight,
            "supports": self._hold_ranges,
        }
        self._hold_report()
        for question, hold in questions.items():
            if self._again is None or self._again.question.startswith(question):
                hold()
        return self.faults

    def _check(self, **options):
        start = time.process_time()
        report = shapecheck.check(self.model, **options)
        self.seconds = max(self.seconds, time.process_time() - start)
        for error in report.errors:
            if error.code == "internal-error":
                self.faults.append(Fault(INTERNAL_ERROR, "check", f"{options}: {error.message}"))
        return report

    def _fault(self, kind, question, trial, detail="", ranges=None):
        if self.trials.departs(trial):
            self.counts["answers left aside"] += 1
        else:
            ranges = ranges or {name: (size, size) for name, size in trial.sizes.items()}
            self.faults.append(Fault(kind, question, f"{detail} at {trial}", ranges))

    def _telling_sizes(self, is_its_turn):
        """One size at which some data runs or one at which none does, as likely as each other; or all sizes."""
        if self._again or self.is_thorough:
            return self._groups_in(self._ranges_again()) if self._again else self.trials.by_size
        if not is_its_turn:
            return []
        sides = [[group for group in self.trials.by_size if _some_runs(group) is side] for side in (True, False)]
        return [self._random.choice(self._random.choice([side for side in sides if side]))]

    # Types and requirements

    def _hold_report(self):
        report, running = self.report, [trial for trial in self.trials.all if trial.runs]
        if not report.ok:
            for trial in [trial for trial in running if 0 not in trial.sizes.values() and trial.keeps_defaults]:
                self._fault(FALSE_REFUSAL, "check", trial, report.errors[0].message)
            return
        types = {name: (report.types[name], str(report.types[name])) for name in running[0].tensors} if running else {}
        requirements = [requirement.condition for requirement in report.requirements]
        for trial in running:
            symbols = symbols_of(trial) | computed_symbols(report, trial)
            if assumptions_hold(report, trial, symbols) is False:
                continue
            wrong = [name for name, value in trial.tensors.items() if not _fits(*types[name], value, symbols)]
            if not assumptions_hold(report, trial, symbols):  # by now the sizes that the data decides have values
                continue
            for name in wrong[:1]:
                found = getattr(trial.tensors[name], "shape", None) or trial.tensors[name]
                self._fault(WRONG_TYPE, "types", trial, f"{name} is {found}, not {types[name][1]}")
            for condition in [condition for condition in requirements if _is_false(condition, symbols)]:
                self._fault(FALSE_REFUSAL, "requirements", trial, condition)

    # Whether some data runs at given sizes

    def _hold_given_shapes(self):
        for group in self._telling_sizes(self._gives_shapes):
            report = self._check(shapes=group[0].shapes)
            self._hold_size(group, "shapes", report.errors[0].message if report.errors else None)
            for trial in [trial for trial in group if trial.runs and trial.keeps_defaults and report.ok]:
                symbols = symbols_of(trial) | computed_symbols(report, trial)
                for name in report.outputs:
                    found = report.types[name]
                    is_wrong = not _fits(found, str(found), trial.tensors[name], symbols)
                    if is_wrong and assumptions_hold(report, trial, symbols):
                        self._fault(WRONG_TYPE, "shapes", trial, f"{name} is not {found}")

    def _hold_size(self, group, question, refusal):
        running = [trial for trial in group if trial.runs and trial.keeps_defaults]
        if refusal is not None:
            for trial in running[:1]:
                self._fault(FALSE_REFUSAL, question, trial, refusal)
        elif not running and self._no_data_runs(group[0].sizes):
            self._fault(UNMEETABLE if self.trials.has_data else FALSE_ACCEPTANCE, question, group[0])

    def _no_data_runs(self, sizes):
        """False if that cannot be told."""
        trials = self.trials.every_data(sizes)
        return trials is not None and not any(trial.runs or self.trials.departs(trial) for trial in trials)

    # Pre-flight

    def _hold_preflight(self):
        """Where the report says that it needs no solve and no refusal, it is asked at every size."""
        report, telling = self.report, self._telling_sizes(not self._gives_shapes)
        is_plain = report.ok and not report.unchecked
        for group in self.trials.by_size:
            symbols = symbols_of(group[0])
            is_met = is_plain and not any([_is_false(r.condition, symbols) for r in report.requirements])
            is_quick = is_met and assumptions_hold(report, group[0], symbols)
            if group in telling or is_quick:
                self._hold_shapes(group)
            for trial in group:
                is_sure = all([_is_true(p.safe or p.condition, symbols_of(trial)) for p in report.provisos])
                if group in telling or (is_quick and is_sure and trial.keeps_defaults):
                    self._hold_request(trial)

    def _hold_shapes(self, group):
        answer = preflight(self.report, group[0].shapes)
        self._hold_size(group, "preflight on shapes", answer if isinstance(answer, str) else None)
        for trial in [trial for trial in group if trial.runs and trial.keeps_defaults]:
            self._hold_outputs(trial, "preflight on shapes", answer)

    def _hold_request(self, trial):
        answer = preflight(self.report, trial.feeds)
        self.counts["requests"] += 1
        if isinstance(answer, str) and trial.runs:
            self._fault(FALSE_REFUSAL, "preflight", trial, answer)
        elif not isinstance(answer, str) and not trial.runs:
            self._fault(FALSE_ACCEPTANCE, "preflight", trial)
        elif trial.runs:
            self._hold_outputs(trial, "preflight", answer)

    def _hold_outputs(self, trial, question, answer):
        for name, (dtype, shape) in {} if isinstance(answer, str) else answer.items():
            array = trial.tensors[name]
            fits = shape is None or (
                len(shape) == array.ndim and all([a in (None, b) for a, b in zip(shape, array.shape)])
            )
            if not fits or dtype not in (None, array.dtype.name):
                self._fault(WRONG_TYPE, question, trial, f"{name} is {array.shape}, not {shape}")

    # Ranges

    def _hold_ranges(self):
        for _ in range(6 if self.is_thorough else 1):
            self._hold_range(self._ranges_again() if self._again else self._telling_range())

    def _ranges_again(self):
        return {name: self._again.ranges.get(name, ends) for name, ends in self.trials.box.items()}

    def _telling_range(self):
        """One in which everything runs, or else one in which as little as can be does not."""
        candidates = [ranges_in(self.trials.box, self._random) for _ in range(6)]
        wanted = self._random.choice([0, 1])

        def distance(ranges):
            failing = sum([not all([t.runs for t in group if t.keeps_defaults]) for group in self._groups_in(ranges)])
            return (min(failing, 1) != wanted, failing, -len(self._groups_in(ranges)))

        return min(candidates, key=distance)

    def _groups_in(self, ranges):
        return [
            group
            for group in self.trials.by_size
            if all([low <= group[0].sizes[name] <= high for name, (low, high) in ranges.items()])
        ]

    def _hold_range(self, ranges):
        report, groups = self._check(supports=ranges), self._groups_in(ranges)
        failing = [t for group in groups for t in group if not t.runs and t.keeps_defaults]
        self.counts["ranges"] += 1
        if report.supported:
            for group in groups:
                if not _some_runs(group) and self._no_data_runs(group[0].sizes):
                    self._fault(
                        UNMEETABLE if self.trials.has_data else FALSE_PROOF, "supports", group[0], ranges, ranges
                    )
            for trial in [trial for trial in failing if not self._is_provided_for(report, trial)]:
                self._fault(FALSE_PROOF, "supports", trial, ranges, ranges)
        if failing:
            return
        is_true = report.supported or self._all_data_runs(groups)
        if is_true:
            self.counts["true ranges"] += 1
            self.counts["true ranges proved"] += bool(report.supported)
        if is_true and not report.supported:
            error = report.errors[-1]
            is_claimed = error.code != "unproven-range" and " is safe: " not in error.message
            is_claimed &= self.report.ok  # an error speaks of inputs that are not empty, and ends the check
            if is_claimed and not any([self.trials.departs(t) for group in groups for t in group]):
                self.faults.append(Fault(FALSE_REFUSAL, "supports", error.message, ranges))

    def _all_data_runs(self, groups):
        """False if that cannot be told."""
        every = (self.trials.every_data(group[0].sizes) for group in groups)
        return all(trials is not None and all(trial.runs for trial in trials) for trials in every)

    def _is_provided_for(self, report, trial):
        """Whether a proviso, or a requirement on an input's value, that stands beside the proof is about this failure.

        Like conditions of several nodes are listed once, and one implies another, so any that may be false counts.
        """
        symbols = symbols_of(trial)
        beside = [
            p for p in report.provisos if p.safe is None or any(["ids <= 1" in str(a) for a in report.assumptions])
        ]
        on_values = [r.condition for r in report.typed.conditions.requirements if not r.on_inputs]
        return any([p.node == trial.failing_node or not _is_true(p.condition, symbols) for p in beside]) or any(
            [_is_false(condition, symbols) for condition in on_values]
        )


def _some_runs(group):
    return any([trial.runs for trial in group])


def _is_false(condition, symbols):
    try:
        return value_of(condition, symbols) is False
    except ZeroDivisionError:
        return True


def _is_true(condition, symbols):
    try:
        return value_of(condition, symbols) is True
    except (ZeroDivisionError, SyntaxError):
        return False


def _fits(found, written, value, symbols):
    """Whether a tensor or sequence has this type. A symbol without a value takes the first that it meets."""
    if isinstance(value, list):
        length = None if found.length is None else found.length if isinstance(found.length, int) else None
        element = found.element
        return length in (None, len(value)) and all([_fits(element, str(element), x, symbols) for x in value])
    dims = dims_of(written)
    if not written.startswith("?") and np.dtype(written.partition("[")[0]) != value.dtype:
        return False
    if dims is None or len(dims) != value.ndim:
        return dims is None
    for dim, size in zip(dims, value.shape):
        if dim is not None and dim.isidentifier():
            symbols.setdefault(dim, size)
        try:
            if dim is not None and value_of(dim, symbols) not in (None, size):
                return False
        except ZeroDivisionError:
            return False
    return True
