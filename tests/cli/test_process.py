"""What only a real process shows: imports, terminals and pipes."""

import contextlib
import os
import subprocess
import sys

import pytest

from shapecheck.cli import COMMANDS

SHAPECHECK = [sys.executable, "-m", "shapecheck"]
on_posix = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal or a POSIX pipe")


def imported_by(*command_lines):
    script = f"import sys, shapecheck.cli as cli; assert not any(map(cli.main, {command_lines})); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def on_a_terminal(*words, **variables):
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    import termios

    termios.tcsetwinsize(theirs, (24, 80))
    with subprocess.Popen([*SHAPECHECK, *words], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_help_and_version_import_nothing_heavy():
    assert not imported_by(["--version"], *[[name, "--help"] for name in COMMANDS]) & {"onnx", "numpy", "attrs"}


def test_check_imports_only_what_it_uses(model):
    heavy = {"sympy", "networkx", "tqdm", "multiprocessing", "torch", "onnxruntime", "tomllib", "shapecheck.backends"}
    assert not imported_by([model("encoder")], ["encoder.onnx", "--format=json"]) & heavy
    looping = model("""g (float[n] x, int64 m) => (y) {
        y = Loop(m, , x) <body = b (int64 i, bool c, float[] s) => (c, t) { t = Concat<axis = 0>(s, x) }> }""")
    assert not imported_by([looping, "--all"], [looping, "--format=json"]) & heavy
    fixed = model("g (float[1, 6] x) => (y) <int64[3] s = {1, 2, 3}> { y = Reshape(x, s) }")
    assert not imported_by(*[[command, fixed, "-o", "mended.onnx"] for command in ("simplify", "unfreeze")]) & heavy


@on_posix
def test_terminal_gets_colour_and_progress(model):
    paths = model("good"), model("clash")
    shown = on_a_terminal(*paths)
    assert "\x1b[1;31merror[matmul-mismatch]\x1b[0m" in shown and "0/2" in shown
    assert "\x1b[" not in on_a_terminal(paths[1], NO_COLOR="1")


@on_posix
def test_closed_pipe_is_quiet(model):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*SHAPECHECK, model("good"), model("clash")], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_disk_is_one_line(model):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*SHAPECHECK, model("good")], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "standard output" in done.stderr


def test_name_that_the_output_cannot_encode(model):
    path = model('g (float[n] "größe") => (y) { y = Relu("größe") }')
    done = subprocess.run([*SHAPECHECK, path], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0 and rb"gr\xf6\xdfe" in done.stdout
