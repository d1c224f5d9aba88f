"""What every command that writes guarantees: nothing read is overwritten, nothing leaks, and nothing is half there."""

import errno
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from stored_models import contents, export, gain_of, product

from shapecheck import ShapecheckError, check

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.skipif(os.name != "posix", reason="modes and signals")]
WRITERS = {"check": "m.onnx -o out/m.onnx", "run": "run m.onnx --random -o out/y.npz", "emit": "emit m.onnx -o out/p"}
LINKS = {"itself": lambda name, other: name, "symbolic": os.symlink, "hard": os.link}


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


@pytest.fixture(params=["nameless", "named"])
def drafts(request, monkeypatch):
    """Files are written without a name where the system can."""
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("victim", ["m.onnx", "m.data", "x.npy", "mine.py", "shapecheck.toml"])
@pytest.mark.parametrize("line", ["check m.onnx", "run m.onnx --input x=x.npy"])
def test_nothing_that_is_read_is_overwritten(line, victim, link, command, folder):
    export("external")
    np.save("x.npy", np.ones((1, 64), "f"))
    Path("mine.py").write_text("")
    Path("shapecheck.toml").write_text("strict = false")
    target = LINKS[link](victim, "other") or "other"
    before = contents(folder)
    status, text = command(f"{line} --rules mine.py -o {target}")
    if line.startswith("check") and victim in ("m.onnx", "x.npy"):
        assert status == 0
    else:
        assert status == 2 and "would overwrite" in text
        assert contents(folder) == before


def test_the_name_of_absent_weights_stays_free(command):
    os.remove(export("external"))
    assert command("m.onnx -o m.data")[0] == 2
    assert not Path("m.data").exists()


@pytest.mark.parametrize(("victim", "options"), [("p/weights.bin", ""), ("p/general.py", "--rules p/general.py")])
def test_emit_spares_what_it_reads(victim, options, command, folder):
    export("small")
    assert command("emit m.onnx -o p")[0] == 0
    if not options:
        os.remove(victim)
        onnx.save(product("small"), "m.onnx", save_as_external_data=True, location=victim)
    before = Path(victim).read_bytes()
    status, text = command(f"emit m.onnx -o p {options}")
    assert status == 2 and "would overwrite" in text
    assert Path(victim).read_bytes() == before


@pytest.mark.parametrize("original", [0o600, 0o640, 0o444, 0o664])
def test_copied_weights_keep_their_mode(original, drafts):
    os.chmod(export("external"), original)
    os.mkdir("out")
    check("m.onnx").save("out/m.onnx")
    assert (mode("out/m.data"), mode("out/m.onnx")) == (original, 0o644)


@pytest.mark.parametrize(("original", "written"), [(0o600, 0o600), (0o400, 0o600), (0o640, 0o640), (0o666, 0o644)])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_result_is_as_private_as_its_model(writer, original, written, command, drafts):
    os.chmod(export("small"), original)
    os.mkdir("out")
    assert command(WRITERS[writer])[0] == 0
    assert {mode(path) for path in Path("out").rglob("*") if path.is_file()} == {written}


def test_a_private_model_does_not_become_public_by_replacing_a_file():
    os.chmod(export("small"), 0o600)
    Path("out.onnx").write_bytes(b"")
    check("m.onnx").save("out.onnx")
    assert mode("out.onnx") == 0o600


@pytest.mark.parametrize("original", [0o600, 0o664, 0o444])
def test_writing_in_place_keeps_owner_group_and_mode(original, drafts):
    os.chmod(export("small"), original)
    owner = (1234, 4321) if os.getuid() == 0 else (os.getuid(), os.stat("m.onnx").st_gid)
    os.chown("m.onnx", *owner)
    check("m.onnx").save("m.onnx")
    assert (os.stat("m.onnx").st_uid, os.stat("m.onnx").st_gid, mode("m.onnx")) == (*owner, original)


@pytest.mark.parametrize("is_repeated", [False, True])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_failure_at_any_step_leaves_all_as_it_was(writer, is_repeated, command, folder, monkeypatch, drafts):
    export("external")
    os.mkdir("out")
    if is_repeated:
        assert command(WRITERS[writer])[0] == 0
        export("external", 1 if writer == "check" else 2)
    before, replace = contents(folder), os.replace
    for failing in range(20):
        calls = iter(range(100))

        def failing_replace(*paths, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            replace(*paths)

        monkeypatch.setattr(os, "replace", failing_replace)
        status, text = command(WRITERS[writer])
        if status == 0:
            break
        assert "No space left" in text
        assert contents(folder) == before
    assert failing and status == 0
    assert not list(folder.rglob("*.partial"))


# Sends itself a signal as soon as the writer calls a function of `os`.
INTERRUPTED = """
import os, signal, sys
from shapecheck.cli import main
function, number, has_nameless, *words = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler), signal.signal(signal.SIGHUP, signal.SIG_DFL)
if has_nameless == "False":
    vars(os).pop("O_TMPFILE", None)
real = getattr(os, function)
setattr(os, function, lambda *args: (real(*args), signal.raise_signal(int(number)))[0])
sys.exit(main(words))
"""


@pytest.mark.parametrize(
    ("writer", "name", "step", "has_nameless"),
    [
        ("check", "SIGTERM", "fchmod", False),
        ("check", "SIGTERM", "replace", True),
        ("run", "SIGHUP", "fchmod", False),
        ("emit", "SIGTERM", "fchmod", True),
        ("emit", "SIGINT", "fchmod", False),
        ("emit", "SIGINT", "replace", True),
    ],
)
def test_a_signal_leaves_all_of_the_result_or_nothing(writer, name, step, has_nameless):
    export("external")
    os.mkdir("out")
    number = getattr(signal, name)
    words = [sys.executable, "-c", INTERRUPTED, step, str(int(number)), str(has_nameless), *WRITERS[writer].split()]
    assert subprocess.run(words, check=False).returncode == (130 if name == "SIGINT" else -number)
    whole = {"check": 2, "emit": 6}
    assert len(contents("out")) == (whole[writer] if step == "replace" else 0)


def test_saving_leaves_signal_handlers_alone_and_works_in_any_thread():
    export("small")
    report, handlers = check("m.onnx"), list(map(signal.getsignal, signal.valid_signals()))
    report.save("a.onnx")
    with pytest.raises(ShapecheckError):
        report.save("absent/a.onnx")
    with ThreadPoolExecutor() as pool:
        pool.submit(report.save, "b.onnx").result()
    assert list(map(signal.getsignal, signal.valid_signals())) == handlers
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()


def test_a_model_may_have_a_file_for_each_weight():
    model = product("small")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.ones(9), f"w{n}") for n in range(100))
    onnx.save(model, "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    os.mkdir("out")
    check("m.onnx").save("out/m.onnx")
    assert gain_of(check("out/m.onnx").compile(), "small") == 1
    assert len(contents("out")) == 103
