"""The page's markup. What it does in a browser is in browser/."""

import re
import shlex
from html.parser import HTMLParser

import pytest


def elements(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda name, attributes: found.append((name, dict(attributes)))
    parser.feed(page)
    return found


def test_page_stands_alone_and_marks_the_clash(command, model):
    done = command(model("broken"), model("unet"), "gone.onnx", "--format", "html")
    found = elements(re.sub("<template>.*?</template>", "", done.out))
    assert done.status == 2 and done.out.isascii() and "default-src 'none'" in done.out
    assert all("src" not in attributes and attributes.get("href", "#")[0] == "#" for _, attributes in found)
    classes = [attributes.get("class") for _, attributes in found]
    assert (classes.count("edge clash"), classes.count("edge"), classes.count("plot")) == (2, 1, 1)
    assert "height % 4 == 0" in done.out and "no such file" in done.out


def test_folder_starts_with_a_summary_with_failures_first(command, model):
    page = command(*map(model, ["good", "frozen", "clash"]), "gone.onnx", "--format", "html").out
    summary = page[page.index("<main>") : page.index("<article")]
    assert "4 models: 2 passed, 1 failed, 1 could not be checked" in summary
    links = re.findall(r'<a href="#(.*?)">(.*?)</a>', summary)
    assert [name for _, name in links] == ["clash.onnx", "gone.onnx", "frozen.onnx", "good.onnx"]
    assert links == re.findall(r'<article id="(.*?)">.*?<h1>(.*?)</h1>', page)
    opened = ["open" in attributes for _, attributes in elements(page) if attributes.get("class") == "model"]
    assert opened == [True, True, False, False]


@pytest.mark.parametrize(
    ("graph", "words", "badge"),
    [
        ("good", [], ("ok", "ok")),
        ("frozen", [], ("warning", "ok, with warnings")),
        ("frozen", ["--strict"], ("error", "failed")),
        ("unknown", ["--ignore", "unknown-operator"], ("warning", "ok, with gaps")),
    ],
)
def test_only_a_model_with_nothing_amiss_is_green(command, model, graph, words, badge):
    page = command(model(graph), *words, "--format", "html").out
    assert re.search(r'<span class="badge (\w+)">(.*?)<', page).groups() == badge


def test_drawing_inside_a_branch_and_with_many_inputs(command, model):
    path = model("""g (float[2] a, float[3] b, int64[2] i, bool c) => (y, z) {
        y = If(c) <then_branch = t () => (p) { [inner] p = Add(a, i) }, else_branch = e () => (q) { q = Relu(a) }>
        z = Sum(a, a, a, a, a, a, a, b)
    }""")
    page = command(path, "--format", "html").out
    assert page.count('class="drawing"') == 2 and "4 more" in page and "&gt; inner" in page


def test_a_model_that_cannot_run_has_no_fields(command, model):
    assert 'type="number"' not in command(model("broken"), "--format", "html").out
    assert command(model("unet"), "--dim", "batch=2", "--format", "html").out.count('type="number"') == 2


def test_the_hint_for_an_unknown_type_works_when_pasted(command, model):
    page = command(model("unknown"), "--format", "html").out
    explained = command(*shlex.split(re.search("<code>shapecheck (explain .*?)</code>", page)[1]))
    assert explained.status == 0 and "acme.Odd" in explained.out
