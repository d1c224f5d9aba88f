"""What a model needs of its inputs, and what its types rest on."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs

from shapecheck.symbolic import Condition, Truth, is_on_inputs, to_text
from shapecheck.typed.diagnostics import Elements, Phrase, Place
from shapecheck.typed.symbols import Cause

if TYPE_CHECKING:
    import sympy


@attrs.frozen
class Demand:
    """Why a condition is needed. The phrase follows the node's name."""

    place: Place | None
    phrase: Phrase


@attrs.frozen
class _Demanded:
    demand: Demand = attrs.field(repr=False, eq=lambda demand: (str(demand.place), str(demand.phrase)))

    @property
    def place(self) -> Place | None:
        return self.demand.place

    @property
    def node(self) -> str | None:
        return self.place.node.name if self.place else None

    @property
    def reason(self) -> str:
        return f"{self.place or 'the model'} {self.demand.phrase}"


@attrs.frozen
class Requirement(_Demanded):
    """A condition without which the model fails. `formula` is in the engine's own terms."""

    formula: Condition

    @property
    def condition(self) -> str:
        """As a Python expression."""
        return to_text(self.formula)

    @property
    def expression(self) -> sympy.Basic:
        """As a sympy relation."""
        return self.formula._sympy_()

    @property
    def on_inputs(self) -> bool:
        """Whether the input sizes alone decide it, not the data."""
        return is_on_inputs(self.formula)

    def __str__(self) -> str:
        return self.condition


@attrs.frozen
class Proviso(_Demanded):
    """A condition that the data decides.

    It holds wherever `enough` does, which may name the elements of inputs. `safe_formula` is such a condition on the
    sizes alone: None if the data can always break it, and False if only bounded data does, but at every size.
    """

    condition: str
    enough: Truth = False
    safe_formula: Truth | None = None
    cause: Cause = Cause.INPUTS
    is_exact: bool = False  # whether it holds nowhere but where `enough` does

    @property
    def safe(self) -> str | None:
        """The sizes at which it holds for all data, as a Python expression."""
        return to_text(self.safe_formula) if isinstance(self.safe_formula, Condition) else None

    def __str__(self) -> str:
        """The condition, without a tensor's name that an exporter made up."""
        for arg in self.demand.phrase.args:
            if isinstance(arg, Elements):
                return self.condition.replace(f" <= {arg.name} < ", f" <= {arg.words} < ")
        return self.condition


@attrs.frozen
class Unchecked(_Demanded):
    """A condition that the sizes decide, but that no formula states. It holds at least where `enough` does."""

    enough: Truth = False

    def __str__(self) -> str:
        return self.reason


@attrs.frozen
class Assumption:
    """A condition under which the types hold. `formula` is None for one that is not about sizes."""

    formula: Condition | None
    text: str = ""
    is_limit: bool = attrs.field(default=False, eq=False, repr=False)  # it says that a number fits its type

    @property
    def condition(self) -> str:
        return self.text or to_text(self.formula)

    def __str__(self) -> str:
        return self.condition


@attrs.frozen
class Conditions:
    """The first four are what people are shown: solved, and without repeats. The others are whole, as they arose."""

    requirements: tuple[Requirement, ...] = ()
    provisos: tuple[Proviso, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    assumptions: tuple[Assumption, ...] = ()
    required: tuple[Requirement, ...] = ()  # every necessary condition that has a formula, in whatever symbols
    assumed: tuple[Condition, ...] = ()  # by the solver
    stated: tuple[Condition, ...] = ()  # by the caller
    definitions: tuple[Condition, ...] = ()  # the bounds of symbols that stand for computed numbers

    @property
    def on_sizes(self) -> list[Condition]:
        """The requirements that the input sizes alone decide."""
        return [requirement.formula for requirement in self.requirements if requirement.on_inputs]

    @property
    def safe(self) -> list[Condition]:
        """The sizes at which all data meets each proviso that has such a limit."""
        return [proviso.safe_formula for proviso in self.provisos if isinstance(proviso.safe_formula, Condition)]
