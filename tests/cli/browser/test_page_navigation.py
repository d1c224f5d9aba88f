"""Following tensors, searching, the keyboard and Back."""

import time

import onnx
import pytest

LOOPED = """g (float[n, 4] x, int64 turns) => (y) <bool go = {1}> {
    [first] start = Relu(x)
    [repeat] y = Loop(turns, go, start) <body = b (int64 i, bool c, float[n, 4] state) => (still, sum) {
        still = Identity(c)  [flip] wide = Transpose(x)  [back] tall = Transpose(wide)  [add] sum = Add(state, tall)
    }>
}"""
CONTROLS = "a, button, input, select, summary"


def names(page):
    return page.locator(".tensors tbody .link").all_inner_texts()


def follow(page, part, name):
    page.click(f"dialog .{part} .link:text-is('{name}')")
    assert page.inner_text("dialog h2") == name


def wait_for(page, script):
    """Playwright's own wait runs text as code, which the page's policy forbids."""
    deadline = time.monotonic() + 10
    while not page.evaluate(script):
        assert time.monotonic() < deadline, script
        page.wait_for_timeout(20)


def test_a_tensor_opens_and_leads_into_a_body_and_out_again(visit, model):
    page = visit(model(LOOPED))
    page.fill("[name=n]", "3")
    page.click(".inputs .link:text-is('x')")
    assert page.locator("dialog .consumers b").all_inner_texts() == ["Relu", "Loop", "Transpose"]
    follow(page, "consumers", "wide")
    assert page.inner_text("dialog .whole").split("\n") == ["float32[4, n]", "float32[4, 3]"]
    assert "Transpose repeat > body > flip" in page.inner_text("dialog .producer")
    for part, name in ("consumers", "tall"), ("consumers", "sum"), ("producer", "state"), ("producer", "start"):
        follow(page, part, name)
    page.go_back()
    page.go_back()
    assert page.inner_text("dialog h2") == "sum"
    follow(page, "consumers", "y")
    assert "output of the model" in page.inner_text("dialog .consumers")


def test_a_filter_limits_the_table_and_not_what_can_be_followed(visit, model):
    page = visit(model(LOOPED), "--filter", "w*")
    assert names(page) == ["wide"]
    page.click(".tensors .link")
    follow(page, "producer", "x")


def test_an_undefined_tensor_is_not_taken_for_an_input(visit, model):
    page = visit(model('g (float[n] x) => (y) { y = Sum(x, length, "0") }'))
    page.click(".outputs .link")
    follow(page, "producer", "0")
    assert page.inner_text("dialog .producer") == "Nothing defines it."


def test_back_keeps_the_search_the_sizes_and_the_table_in_step(visit, model):
    page = visit(model("unet"))

    def seen():
        fields = page.input_value("[type=search]"), page.input_value("[name=height]")
        return fields, names(page), page.inner_text(".outputs .now"), page.is_visible("dialog")

    page.fill("[type=search]", "CONCAT")
    page.fill("[name=height]", "8")
    before = seen()
    assert before == (("CONCAT", "8"), ["joined", "features"], "float32[1, 1, 8, 128]", False)
    page.click(".tensors .link")
    page.click("dialog >> text=Close")
    page.fill("[type=search]", "weight")
    page.fill("[name=height]", "12")
    page.go_back()
    page.go_back()
    assert seen() == before
    page.goto("about:blank")
    page.go_back()
    assert seen() == before
    page.reload()
    assert seen() == before


def test_a_link_of_the_summary_opens_its_model(visit, model):
    page = visit(model("encoder"), model("unet"), model("broken"))
    page.click("nav >> text=unet.onnx")
    assert "unet.onnx" in page.evaluate("document.activeElement.innerText")
    page.fill("#model-3 [name=height]", "30")
    assert page.inner_text("#model-3 .verdict").startswith("Refused")
    page.go_back()
    assert page.input_value("#model-3 [name=height]") == "128"
    page.click("#model-2 summary")
    page.click("#model-2 .inputs .link")
    assert page.inner_text("dialog h2") == "input_ids"


def test_tab_reaches_every_control(visit, model):
    page = visit(model("broken"), model("unet"))
    page.click("nav >> text=unet.onnx")
    count = page.evaluate(
        """(selector) => {
            window.unreached = new Set([...document.querySelectorAll(selector)].filter((x) => x.checkVisibility()));
            document.addEventListener("focusin", ({ target }) => unreached.delete(target));
            document.querySelector("a").focus();
            return unreached.size;
        }""",
        CONTROLS,
    )
    for _ in range(count):
        page.keyboard.press("Tab")
    assert count > 50 and page.evaluate("[...unreached].map((control) => control.outerHTML)") == []


def test_keys_open_follow_and_close_a_tensor(visit, model):
    page = visit(model("unet"))
    page.focus("[type=search]")
    page.keyboard.type("skip_2")
    for key in "Tab", "Enter", "Tab", "Tab", "Enter":
        page.keyboard.press(key)
    assert page.inner_text("dialog h2") in ("half", "raised")
    page.keyboard.press("Escape")
    wait_for(page, "!location.hash.includes('tensor')")
    assert not page.is_visible("dialog") and page.evaluate("document.activeElement.innerText") == "joined"


@pytest.mark.parametrize("address", ["tensor=1.999", "tensor=7.0", "tensor=x", "model=9", "page1=-3&sizes1=a_b"])
def test_a_stale_address_still_gives_the_page(visit, model, address):
    page = visit(model("unet"))
    page.goto(f"{page.url}#{address}")
    page.reload()
    assert len(names(page)) == 15 and not page.is_visible("dialog")


def test_ten_thousand_tensors_make_few_elements(visit, model):
    chain = " ".join(f"t{i + 1} = Add(t{i}, t0)" for i in range(10_000))
    page = visit(model(f"g (float[n] t0) => (float[n] t10000) {{ {chain} }}"))
    page.click("text=Previous")
    assert names(page) == ["t10000"]
    page.fill("[type=search]", "ADD t9999")
    assert (names(page), page.inner_text("output")) == (["t9999"], "1 to 1 of 1 found among 10,001")
    page.locator(".plot svg").hover()
    assert " at node 5,00" in page.inner_text("figcaption")
    page.click(".inputs .link")
    page.click("dialog >> text=9,980 more")
    assert page.locator("dialog .neighbour").count() == 40 and page.locator("*").count() < 1000


@pytest.mark.parametrize("runs", [False, True])
def test_names_stay_text(visit, hostile, runs):
    if runs:
        proto = onnx.load(hostile)
        proto.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "k"
        onnx.save(proto, hostile)
    page = visit(hostile)
    if runs:
        page.fill("[name=k]", "5")
        assert "<img src=x onerror=alert(1)>" in page.inner_text(".verdict")
    page.click(".tensors .link")
    assert "<img src=x onerror=alert(1)>" in page.inner_text("dialog h2")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
