"""A program is not affected by what happens to its files, and a report is not or refuses."""

import importlib
import os
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from stored_models import FORMS, WIDTH, export, gain_of, product

from shapecheck import ShapecheckError, check
from shapecheck.graph import wire

pytestmark = pytest.mark.usefixtures("folder")


def replace(form):
    os.mkdir("later")
    os.replace(holder := export(form, 2, "later/m.onnx"), holder.name)


def rewrite_keeping_the_time(form):
    before = os.stat(holder := "m.data" if form == "external" else "m.onnx")
    Path(holder).write_bytes(Path(holder).read_bytes().replace(np.float32(1).tobytes(), np.float32(2).tobytes()))
    os.utime(holder, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "replaced": replace,
    "rewritten": lambda form: export(form, 2),
    "rewritten keeping the time": rewrite_keeping_the_time,
    "truncated": lambda form: os.truncate(export(form), 10),
    "removed": lambda form: os.remove(export(form)),
}


def saved(report):
    os.mkdir("out")
    report.save("out/m.onnx")
    return "out/m.onnx"


USES = {
    "compile": lambda report: report.compile(),
    "save": lambda report: check(saved(report)).compile(),
    "to_onnx": lambda report: check(report.to_onnx()).compile(),
}


@pytest.mark.parametrize("options", [{}, {"backend": "torch"}, {"checked": True}], ids=str)
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("form", FORMS)
def test_a_program_outlives_its_files(form, change, options):
    export(form)
    program = check("m.onnx").compile(**options)
    assert options or "self.general()" in program.source
    CHANGES[change](form)
    assert [gain_of(program, form, rows) for rows in (1, 0)] == [1, 1]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("form", FORMS)
def test_a_report_is_unaffected_or_names_the_file(form, change, use):
    holder = export(form)
    report = check("m.onnx")
    CHANGES[change](form)
    if form == "small":
        assert gain_of(USES[use](report), form) == 1
    elif (form, use) == ("external", "to_onnx"):
        assert report.to_onnx().graph.initializer == onnx.load("m.onnx", load_external_data=False).graph.initializer
    else:
        with pytest.raises(ShapecheckError, match=f"{holder} has (changed|been removed)"):
            USES[use](report)
        assert not list(Path().glob("out/*"))


def test_a_rewrite_within_one_tick_of_the_clock_is_noticed(monkeypatch):
    export("external")
    frozen, real_stat, real_fstat = os.stat("m.data"), os.stat, os.fstat

    def stopped(status):
        fields = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return SimpleNamespace(**fields | {name: getattr(frozen, name) for name in fields if "time" in name})

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", lambda *args, **options: stopped(real_stat(*args, **options)))
        patch.setattr(os, "fstat", lambda descriptor: stopped(real_fstat(descriptor)))
        report = check("m.onnx")
        Path("m.data").write_bytes(np.full((64, 64), 2, "f").tobytes())
        with pytest.raises(ShapecheckError, match=r"m\.data has changed"):
            report.compile()


@pytest.mark.parametrize("use", [lambda report: check("m.onnx"), saved])
def test_a_change_during_the_reading_is_noticed(use, monkeypatch):
    export("large")
    report, read, changes = check("m.onnx"), wire.read, [lambda: export("large", 2)]
    monkeypatch.setattr(wire, "read", lambda *span: (read(*span), changes and changes.pop()())[0])
    with pytest.raises(ShapecheckError, match=r"m\.onnx has changed"):
        use(report)
    assert not list(Path().glob("out/*"))


def test_solving_again_does_not_take_the_constants_of_a_later_export():
    def export_with(size):
        model = product("small")
        model.graph.initializer[3].raw_data = np.array([size, 64]).tobytes()
        Path("m.data").unlink(missing_ok=True)
        onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)

    export_with(1)
    report = check("m.onnx")
    export_with(5)
    with pytest.raises(ShapecheckError, match=r"m\.data has changed"):
        report.preflight({"x": (0, 64)})


@pytest.mark.parametrize("form", FORMS)
def test_a_report_is_still_good_after_saving_onto_its_own_file(form):
    export(form)
    report = check("m.onnx")
    for _ in range(2):
        report.save("m.onnx")
    assert gain_of(report.compile(), form) == gain_of(check(saved(report)).compile(), form) == 1


@pytest.mark.parametrize("form", ["small", "large"])
def test_an_old_report_does_not_replace_a_later_export(form):
    export(form)
    report = check("m.onnx")
    replace(form)
    with pytest.raises(ShapecheckError, match=r"m\.onnx has changed"):
        report.save("m.onnx")
    assert gain_of(check("m.onnx").compile(), form) == 2


def test_a_new_mode_or_name_is_no_change():
    export("large")
    report = check("m.onnx")
    os.chmod("m.onnx", 0o600)
    os.link("m.onnx", "other.onnx")
    assert gain_of(report.compile(), "large") == 1


def test_weights_may_be_fetched_after_the_check():
    os.rename(export("external"), "away")
    report = check("m.onnx")
    os.rename("away", "m.data")
    assert gain_of(report.compile(), "external") == 1


@pytest.fixture
def imported(folder, monkeypatch):
    """Imports the package `emitted` afresh."""

    def forget():
        for name in [name for name in sys.modules if name.partition(".")[0] == "emitted"]:
            del sys.modules[name]
        importlib.invalidate_caches()

    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield lambda: forget() or importlib.import_module("emitted")
    forget()


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_an_emitted_model_can_be_pickled_after_any_run(backend, command, imported):
    export("large")
    assert command(f"emit m.onnx --backend {backend} -o emitted")[0] == 0
    model = imported().Model()
    assert gain_of(model, "large", rows=0) == 1
    stored = pickle.dumps(model)
    assert len(stored) < 1.1 * os.path.getsize("m.onnx")
    assert gain_of(pickle.loads(stored), "large", rows=0) == 1


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_loaded_package_outlives_its_folder(backend, command, imported):
    export("small")
    assert command(f"emit m.onnx --backend {backend} -o emitted")[0] == 0
    package = imported()
    early = package.Model()
    export("large", 2)
    assert command(f"emit m.onnx --backend {backend} -o emitted")[0] == 0
    assert [gain_of(model, "small", rows) for model in (early, package.Model()) for rows in (1, 0)] == [1] * 4

    package = imported()
    later = package.Model()
    os.truncate("emitted/weights.bin", WIDTH)
    assert [gain_of(later, "large", rows) for rows in (1, 0)] == [2, 2]
    with pytest.raises(ShapecheckError, match=r"weights\.bin has changed"):
        package.Model()
    with pytest.raises(ShapecheckError, match=r"weights\.bin is too short"):
        imported().Model()
