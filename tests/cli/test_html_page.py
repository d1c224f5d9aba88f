import json
import os
import re
import shutil
import subprocess
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import pytest

CHROMIUM = shutil.which("chromium")
in_browser = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

# Scrolls to the end, searches, and points at the plot.
PROBE = """<script>
const get = (selector) => document.querySelector(selector);
const names = () => [...document.querySelectorAll(".rows .row")].map((row) => row.firstChild.textContent);
const seen = { drawn: names().length };
get(".window").scrollTop = 1e9;
get(".window").dispatchEvent(new Event("scroll"));
seen.last = names().pop();
get("input").value = "RELU t9999";
get("input").dispatchEvent(new Event("input"));
[seen.found, seen.count] = [names(), get("output").textContent];
get(".plot svg").dispatchEvent(new PointerEvent("pointermove", { clientX: 1e4 }));
seen.caption = get("figcaption").textContent;
document.title = JSON.stringify(seen);
</script>"""


def elements(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: found.append((name, dict(attributes)))
    parser.feed(page)
    return found


def rendered(page):
    Path("page.html").write_text(page)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --user-data-dir=profile --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = [CHROMIUM, *flags.split(), Path("page.html").absolute().as_uri()]
    return subprocess.run(words, capture_output=True, text=True, timeout=120, check=True).stdout


def test_page_stands_alone_and_marks_the_clash(command, model):
    done = command(model("broken"), model("unet"), "gone.onnx", "--format", "html")
    found = elements(done.out)
    assert done.status == 2 and done.out.isascii()
    assert not any({"src", "href"} & attributes.keys() for _, attributes in found)
    classes = [attributes.get("class") for _, attributes in found]
    assert (classes.count("edge clash"), classes.count("edge"), classes.count("plot")) == (2, 1, 2)
    assert ["open" in attributes for name, attributes in found if name == "details"] == [True, False, True]
    assert "height % 4 == 0" in done.out and "no such file" in done.out


def test_drawing_inside_a_branch_and_with_many_inputs(command, model):
    path = model("""g (float[2] a, float[3] b, int64[2] i, bool c) => (y, z) {
        y = If(c) <then_branch = t () => (p) { [inner] p = Add(a, i) }, else_branch = e () => (q) { q = Relu(a) }>
        z = Sum(a, a, a, a, a, a, a, b)
    }""")
    page = command(path, "--format", "html").out
    assert page.count('class="drawing"') == 2 and "4 more" in page and "&gt; inner" in page


@in_browser
def test_names_stay_text_in_a_browser(command, hostile):
    page = rendered(command(hostile, "--format", "html").out)
    names = [name for name, _ in elements(page)]
    assert "img" not in names and names.count("script") == 1
    assert "onerror=alert(1)" in re.search(r'role="cell"[^>]*">(.*?)</span>', page)[0]


@in_browser
def test_table_of_ten_thousand_tensors(command, model):
    chain = " ".join(f"t{i + 1} = Relu(t{i})" for i in range(10_000))
    page = command(model(f"g (float[n] t0) => (float[n] t10000) {{ {chain} }}"), "--format", "html").out
    page = re.sub(r'<meta http-equiv="Content-Security-Policy".*?>', "", page)  # it would refuse the probe
    seen = json.loads(unescape(re.search("<title>(.*?)</title>", rendered(page + PROBE))[1]))
    assert seen["drawn"] < 100 and seen["last"] == "t10000"
    assert (seen["found"], seen["count"]) == (["t9999"], "1 of 10,001")
    assert re.match(r"\d+ B at node 9,9", seen["caption"])
