import pytest

from shapecheck.cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder, above which no configuration is looked for."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command(folder, capsys):
    """Runs a command line; gives its exit status and all that it printed."""

    def run(line):
        status = main(line.split())
        return status, "".join(capsys.readouterr())

    return run
