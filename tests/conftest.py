import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), derandomize=False, max_examples=5000)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--device", help="where the torch programs run that name no device, such as cuda")


@pytest.fixture(autouse=True, scope="session")
def default_device(request):
    with pytest.MonkeyPatch.context() as patch:
        if chosen := request.config.getoption("--device"):
            from shapecheck.backends.torch_runtime import Model

            start = Model.__init__
            patch.setattr(Model, "__init__", lambda self, device=None, **rest: start(self, device or chosen, **rest))
        yield


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder, above which no configuration is looked for."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)
    return tmp_path


@pytest.fixture
def own_registry(monkeypatch):
    """The rules that a test registers end with it."""
    from shapecheck.solver import registry

    monkeypatch.setattr(registry, "_rules", registry.all_rules())
