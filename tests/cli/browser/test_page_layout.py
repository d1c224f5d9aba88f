"""Nothing is cut off or too small to read."""

import onnx
import pytest

# Each piece of text that is small, leaves the window, or leaves a box that it is in.
FAULTS = """() => {
    document.querySelectorAll("details").forEach((details) => (details.open = true));
    const faults = document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : [];
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const range = document.createRange();
    for (let text; (text = walker.nextNode()); ) {
        if (!text.data.trim() || !text.parentElement.checkVisibility()) continue;
        range.selectNode(text);
        const { left, right } = range.getBoundingClientRect();
        if (parseFloat(getComputedStyle(text.parentElement).fontSize) < 13) faults.push(`small: ${text.data}`);
        for (let box = text.parentElement; box; box = box.parentElement) {
            const bounds = box.getBoundingClientRect();
            const clips = /hidden|clip/.test(getComputedStyle(box).overflowY);
            const isClipped = clips && box.scrollHeight > box.clientHeight + 1;
            if (left < bounds.left - 1 || right > bounds.right + 1 || isClipped) faults.push(`cut: ${text.data}`);
        }
    }
    return faults;
}"""
STEM = "/features/features.3/features.3.1/attention_with_a_name_that_has_no_place_to_break_it/"


@pytest.fixture
def wordy(model):
    """Saves a model whose names are long, and whose types are as long as those of a Swin transformer."""

    def save(last, path):
        path = model(
            f"""g (float[batch, 1, height, width] x, float[batch, 3, 5] odd) => (y)
                <float[4] s = {{1, 1, 0.7, 1.3}}> {{
                a = Resize(x, , s)  b = Resize(a, , s)  c = Resize(b, , s)  d = Resize(c, , s)  e = Relu(d)  {last}
            }}""",
            path,
        )
        proto = onnx.load(path)
        for index, node in enumerate(proto.graph.node):
            node.name = f"{STEM}{node.op_type}_{index}"
            for names in node.input, node.output:
                names[:] = [STEM + name if name in tuple("abcde") else name for name in names]
        onnx.save(proto, path)
        return path

    return save


@pytest.mark.parametrize("width", [390, 640, 861, 1280])
def test_nothing_is_cut_off_or_small(visit, wordy, width):
    runs = wordy("y = Concat<axis = 1>(e, a)", f"{'a_long_folder_' * 8}/runs.onnx")
    page = visit(runs, wordy("y = Concat<axis = 0>(a, b, c, d, e, odd)", "fails.onnx"))
    page.set_viewport_size({"width": width, "height": 800})
    page.click("nav >> text=runs.onnx")
    page.fill("#model-2 [name=height]", "1000")
    assert max(map(len, page.locator(".drawing .type").all_inner_texts())) > 250
    assert "Refused" in page.inner_text(".verdict") and page.evaluate(FAULTS) == []
    page.click(f"#model-1 .tensors .link:text-is('{STEM}d')")
    assert len(page.inner_text("dialog .whole")) > 250 and page.evaluate(FAULTS) == []


def test_the_measure_finds_text_that_is_cut(visit, wordy):
    page = visit(wordy("y = Relu(e)", "runs.onnx"))
    page.evaluate("document.querySelector('.outputs .type').style.whiteSpace = 'nowrap'")
    assert any(fault.startswith("cut: float32[") for fault in page.evaluate(FAULTS))


@pytest.mark.parametrize(
    ("height", "node", "shapes"),
    [(31, "skip_1", ["1, 4, 31, 32", "1, 4, 32, 32"]), (30, "skip_2", ["1, 8, 15, 16", "1, 8, 16, 16"])],
)
def test_the_drawing_of_a_refused_size_shows_the_clash(visit, model, height, node, shapes):
    page = visit(model("unet"), "--shape", f"image=1,3,{height},32")
    assert page.inner_text(".drawing .focus") == f"Concat {node}"
    assert sorted(page.locator(".clash .type").all_inner_texts()) == [f"float32[{shape}]" for shape in shapes]
    page = visit(model("unet"))
    page.fill("[name=width]", "32")
    page.fill("[name=height]", str(height))
    assert page.inner_text(".verdict .focus") == f"Concat {node}"
    assert sorted(page.locator(".clash .type").all_inner_texts()) == [f"float32[{shape}]" for shape in shapes]
    page.fill("[name=height]", "32")
    assert page.locator(".drawing").count() == 0
