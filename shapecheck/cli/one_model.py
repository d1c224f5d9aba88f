"""The check with which a subcommand starts on its model."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from shapecheck.cli import terminal
from shapecheck.cli.configuration import Configurations
from shapecheck.cli.options import flag_settings
from shapecheck.cli.settings import Settings
from shapecheck.errors import ShapecheckError

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel


class ModelHasErrors(Exception):
    """The job needs a model that runs. Its errors have been printed; the exit status is 1."""


def model_settings(arguments: argparse.Namespace) -> Settings:
    """For `arguments.model`. Its configured `supports`, `expect` and `runtime` are left to the check itself."""
    configured = Configurations(arguments.config, arguments.no_config).settings(arguments.model)
    return configured._replace(supports={}, expect={}, runtime=None).under_flags(flag_settings(arguments))


@contextmanager
def naming(model: str) -> Iterator[None]:
    """Puts the model's name before an error's message."""
    try:
        yield
    except ShapecheckError as error:
        raise ShapecheckError(f"{model}: {error}") from None


def checked(arguments: argparse.Namespace, *, must_run: bool = True, settings: Settings | None = None) -> TypedModel:
    """`arguments.model`, typed. If it `must_run` and cannot, print its errors and raise ModelHasErrors."""
    settings = settings or model_settings(arguments)
    with naming(arguments.model):
        typed = settings.check(arguments.model).typed
    from shapecheck.report.formats import text
    from shapecheck.report.outcome import Outcome

    outcome = Outcome(arguments.model, typed, flags=settings.flags)
    if outcome.failure:
        raise ShapecheckError(f"{arguments.model}: {outcome.failure}")
    if must_run and not typed.runs:
        terminal.write(text.render(outcome, terminal.view()._replace(brief=True)))
        raise ModelHasErrors
    return typed
