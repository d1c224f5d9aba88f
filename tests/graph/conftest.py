import pytest

from shapecheck.cli import main


@pytest.fixture
def command(folder, capsys):
    """Runs a command line; gives its exit status and all that it printed."""

    def run(line):
        status = main(line.split())
        return status, "".join(capsys.readouterr())

    return run
