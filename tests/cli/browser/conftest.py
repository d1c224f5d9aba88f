"""These tests drive Chromium with Playwright: `tox -e browser`. Without Playwright they are not collected."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

collect_ignore_glob = [] if find_spec("playwright") else ["test_*.py"]

FLAGS = ["--disable-gpu", "--disable-quic"]


@pytest.fixture(scope="package")
def browser():
    """`CHROMIUM` names the program. Where it is set, its absence is a failure."""
    from playwright.sync_api import sync_playwright

    program = shutil.which(name := os.environ.get("CHROMIUM", "chromium"))
    if program is None:
        (pytest.fail if "CHROMIUM" in os.environ else pytest.skip)(f"{name} is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def visit(browser, command):
    """Opens the page that the command makes of these words. No error, breach of its policy or request may follow."""
    page, faults = browser.new_page(viewport={"width": 1280, "height": 800}), []
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: message.type != "error" or faults.append(message.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))

    def open_page(*words):
        path = Path(f"page-{len(list(Path().glob('page-*')))}.html").absolute()
        path.write_text(command(*words, "--format", "html", "--jobs", "1").out)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert not faults
