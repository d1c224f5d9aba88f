"""Runs the examples of each page in order, in a folder that holds only `examples/`.

- A block whose first line is a comment with a file's name, such as `# rules.py`, is saved as that file.
- In a `console` block each `$ command` runs in a shell, and must print what follows it; `...` stands for any text.
  Where nothing follows, it must not fail with status 2 or more.
- `python` blocks run, and `pycon` blocks are doctests; all of a page share their variables.
- Other blocks are not run. `sh` is for commands that install, download or take long.
"""

import ast
import doctest
import inspect
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def run_console(block):
    for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        done = subprocess.run(command, shell=True, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        agrees = doctest.OutputChecker().check_output(shown, done.stdout, LOOSELY) if shown else done.returncode < 2
        assert agrees, f"$ {command}\n--- the page shows\n{shown}--- it printed\n{done.stdout}"


def run_page(page):
    variables = {"__name__": "__main__"}
    for language, block in blocks(page):
        if named := re.match(r"# ([\w./-]+\.\w+)\n", block):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(block, "utf-8")
        elif language == "console":
            run_console(block)
        elif language == "pycon" or block.startswith(">>> "):
            test = doctest.DocTestParser().get_doctest(block, variables, page.name, None, 0)
            assert not doctest.DocTestRunner(optionflags=LOOSELY).run(test, clear_globs=False).failed
            variables = test.globs
        elif language == "python":
            exec(block, variables)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_work_as_printed(page, tmp_path):
    """In a process of its own, since an example may register rules."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, __file__, page], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_readme_lists_every_page_and_gives_the_command_that_ci_runs():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert f"\n{(ROOT / '.ci/run').read_text().splitlines()[-1]}\n" in readme


def members(kind):
    """The methods and attributes of a class, with those that only its constructor sets."""
    return {*vars(kind), *re.findall(r"self\.(\w+)(?=[\w., ]*[:=])", inspect.getsource(kind.__init__))}


def test_rule_guide_covers_what_the_built_in_rules_use_and_nothing_that_is_gone():
    from shapecheck.solver import Solver, Tensor, Trial

    guide = (ROOT / "docs/rules.md").read_text("utf-8").partition("## The API")[2]
    nodes = [node for file in (ROOT / "rules").rglob("*.py") for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    parameters = [node for node in nodes if isinstance(node, ast.arg) and node.annotation]
    assert {node.arg for node in parameters if ast.unparse(node.annotation) == "Solver"} == {"s"}
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    on_solver = {node.attr for node in attributes if ast.unparse(node.value) in ("s", "self.s")}
    on_others = {node.attr for node in attributes if ast.unparse(node.value) not in ("s", "self.s")}
    assert "require" in on_solver
    for name, kind, used in ("s", Solver, on_solver), ("x", Tensor, on_others), ("trial", Trial, on_others):
        described = set(re.findall(rf"\b{name}\.(\w+)", guide))
        assert (used & members(kind)) - described == set()
        assert described - members(kind) == set()


def test_example_models_are_what_their_script_makes():
    import onnx

    script = runpy.run_path(str(ROOT / "examples/make_models.py"))
    for file, recipe in script["MODELS"].items():
        assert onnx.load(ROOT / "examples" / file) == script["build"](*recipe)


if __name__ == "__main__":
    sys.path.insert(0, os.getcwd())
    run_page(Path(sys.argv[1]))
