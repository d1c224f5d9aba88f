"""What the page says of the sizes that are typed."""

import shlex

LOOKUP = """g (bool[seq] is_token) => (y) <float[5] table = {0, 1, 2, 3, 4}, int64 axis = {0}> {
    ones = Cast<to = 7>(is_token)  places = CumSum(ones, axis)  [embed] y = Gather(table, places)
}"""
CACHED = """g (float[past] cache, float[seq] x, bool use_cache) => (y) {
    y = If(use_cache) <
        then_branch = t () => (both) { both = Concat<axis = 0>(cache, x) },
        else_branch = e () => (fresh) { fresh = Relu(x) }
    >
}"""
MASKED = """g (float[past] cache, float[seq] x, float[total] mask) => (y) {
    both = Concat<axis = 0>(cache, x)  y = MatMul(both, mask)
}"""


def verdict(page, **sizes):
    for name, size in sizes.items():
        page.fill(f"[name={name}]", str(size))
    return " ".join(page.inner_text(".verdict").split())


def texts(page, selector):
    return page.locator(selector).all_inner_texts()


def marked(page):
    return page.eval_on_selector_all("[aria-invalid=true]", "(fields) => fields.map((field) => field.name)")


def has_numbers(page):
    return any(texts(page, ".now")) or page.is_visible(".plot") or page.is_visible(".peak")


def test_a_refused_size_is_marked_with_the_clash_and_sizes_that_work(visit, model):
    page = visit(model("unet"))
    assert verdict(page).startswith("Accepted") and has_numbers(page)
    said = verdict(page, height=30)
    assert said.startswith("Refused. At height = 30, skip_2 needs equal sizes") and "(15 and 16)" in said
    assert marked(page) == ["height"] and texts(page, ".requires .state") == ["broken", "met"]
    assert not has_numbers(page) and texts(page, ".offers button") == ["height = 28", "height = 32"]
    page.click("text=height = 32")
    assert not marked(page) and texts(page, ".outputs .now") == ["float32[1, 1, 32, 128]"]


def test_a_size_far_past_a_limit_is_offered_the_limit(visit, model):
    page = visit(model("encoder"))
    assert "requires seq <= 512" in verdict(page, seq=100_000) and texts(page, ".offers button") == ["seq = 512"]


def test_outside_the_assumptions_it_cannot_tell_and_says_what_can(visit, model, command):
    page = visit(model("unet"))
    assert verdict(page, height=0, width=30).startswith("Cannot tell") and not has_numbers(page)
    assert texts(page, ".assumes .state") == ["outside", "holds"] and not any(texts(page, ".requires .state"))
    assert command("unet.onnx", *shlex.split(page.inner_text(".options"))).status == 1


def test_outside_what_was_stated_it_cannot_tell(visit, model):
    page = visit(model("encoder"), "--assume", "seq <= 64")
    assert verdict(page).startswith("Accepted")
    assert verdict(page, seq=600).startswith(
        "Cannot tell. These sizes are outside what the formulas assume: seq <= 64."
    )
    assert texts(page, ".given .state") == ["outside"]


def test_where_something_is_unchecked_it_cannot_tell(visit, model):
    page = visit(model("unknown"))
    assert verdict(page, n=3).startswith("Cannot tell") and set(texts(page, ".unchecked .state")) == {"cannot tell"}
    assert texts(page, ".inputs .now") == ["float32[3, 4]"]
    assert texts(page, ".outputs .now") == ["cannot tell the numbers"]


def test_what_is_no_size_gives_no_numbers(visit, model):
    page = visit(model("unet"))
    for text in ["", "-4", "1.5", "1e3", str(2**63)]:
        assert verdict(page, width=text).startswith("No sizes yet") and marked(page) == ["width"]
        assert not has_numbers(page)


def test_a_proviso_is_safe_only_up_to_its_limit(visit, model):
    page = visit(model(LOOKUP))
    assert verdict(page).startswith("Accepted") and texts(page, ".provided .state") == ["safe"]
    assert verdict(page, seq=5).startswith("Some data may fail") and texts(page, ".provided .state") == ["not safe"]


def test_a_flag_chooses_the_branch(visit, model):
    page = visit(model(CACHED))
    verdict(page, past=7, seq=2)
    for flag, size, idle in ("true", 9, "fresh"), ("false", 2, "both"):
        page.select_option("[name=use_cache]", label=flag)
        assert texts(page, ".outputs .now") == [f"float32[{size}]"]
        assert texts(page, "tr:has-text('not reached') .link") == [idle]


def test_a_small_integer_input_has_a_field(visit, model):
    page = visit(model("g (float[n] x, int64[1] k) => (y, i) { [top] y, i = TopK(x, k) }"))
    assert verdict(page, n=5, k=3).startswith("Accepted") and texts(page, ".outputs .now") == ["float32[3]", "int64[3]"]
    assert verdict(page, k=6).startswith("Refused") and marked(page) == ["n", "k"]


def test_a_size_that_must_be_a_sum_follows_unless_it_is_typed(visit, model):
    page = visit(model(MASKED))
    assert verdict(page, past=7, seq=2).startswith("Accepted") and texts(page, ".inputs .now")[2] == "float32[9]"
    assert verdict(page, total=8).startswith("Refused") and "total = 9" in texts(page, ".offers button")


def test_a_size_that_the_data_decides_stays_a_name_and_is_supposed_for_the_cost(visit, model):
    page = visit(model("g (float[n, 2] x) => (y) { y = NonZero(x) }"))
    verdict(page, n=4, nonzero=8)
    assert (
        page.inner_text(".outputs td >> nth=1").strip() == "int64[2, nonzero]" and page.inner_text(".peak") == "160 B"
    )
    verdict(page, nonzero=9)
    assert marked(page) == ["nonzero"] and not page.is_visible(".peak")


def test_two_sizes_at_fault_are_mended_one_at_a_time(visit, model):
    page = visit(model("unet"))
    verdict(page, height=30, width=41)
    assert texts(page, ".offers button") == ["height = 28", "height = 32", "width = 40", "width = 44"]
    page.click("text=width = 40")
    assert marked(page) == ["height"]


def test_sizes_that_must_be_equal_follow_the_first(visit, model):
    joins = "ab = Concat<axis = 1>(a, b)  cd = Concat<axis = 1>(c, d)  y = Concat<axis = 1>(ab, cd)"
    page = visit(model(f"g (float[p, 1] a, float[q, 1] b, float[r, 1] c, float[s, 1] d) => (y) {{ {joins} }}"))
    assert verdict(page, p=5).startswith("Accepted") and texts(page, ".inputs .now") == ["float32[5, 1]"] * 4


def test_what_the_text_leaves_out_opens_on_demand(visit, model):
    page = visit(
        model("""g (float[1, 1, h, w] x, float[1, 1, 9, 9] k) => (y) <float[4] half = {1, 1, 0.5, 0.5}> {
            small = Resize(x, "", half)  y = Conv(small, k) }""")
    )
    assert page.inner_text(".assumes").startswith("no size is over") and "h <= " not in page.inner_text(".assumes")
    page.click(".assumes summary")
    assert "h <= " in page.inner_text(".assumes")


def test_outside_the_assumptions_a_broken_requirement_is_still_named(visit, model):
    page = visit(model("unet"))
    page.fill("[name=height]", "0")
    page.fill("[name=width]", "30")
    verdict = page.inner_text(".verdict")
    assert verdict.startswith("Cannot tell") and "most likely fails, since it requires width % 4 == 0" in verdict


def test_each_dim_has_one_spelling(visit, model):
    path = model("""g (float["Dynamic.0"] k, float[seq] x, float[past] c, float["past + seq"] m) => (y, twice) {
        twice = Concat<axis = 0>(k, k)  all = Concat<axis = 0>(c, x)  y = Add(all, m) }""")
    shown = visit(path).inner_text("article")
    assert shown.count("Dynamic.0") == 1 and "Dynamic_0\tis the model's 'Dynamic.0'" in shown
    assert "past_seq" not in shown and "axis 0 of 'm' is past + seq" in shown


def test_the_shapes_that_a_reshape_needs_are_told_in_numbers(visit, model):
    page = visit(model("g (float[n, m] x) => (y) <int64[1] to = {12}> { [flat] y = Reshape(x, to) }"))
    page.fill("[name=n]", "5")
    page.fill("[name=m]", "3")
    assert "flat needs as many elements in [5, 3] as in its target [12]" in page.inner_text(".verdict")


def test_sizes_that_can_only_be_mended_together(visit, model):
    page = visit(
        model("""g (float[seq] x, float[total] mask) => (y, z)
            <float[8] table = {0, 0, 0, 0, 0, 0, 0, 0}, int64 zero = {0}, int64 one = {1}> {
            n = Size(x)  new = Range(zero, n, one)  y = Gather(mask, new)
            m = Size(mask)  every = Range(zero, m, one)  z = Gather(table, every) }""")
    )
    page.fill("[name=seq]", "900")
    page.fill("[name=total]", "900")
    page.click(".offers >> text=seq = 8, total = 8")
    assert page.inner_text(".verdict").startswith("Accepted")


def test_the_size_that_is_offered_is_safe_for_all_data(visit, model):
    page = visit(
        model("""g (bool[n] mask) => (y)
            <float[8] table = {0, 0, 0, 0, 0, 0, 0, 0}, int64 zero = {0}, int64 one = {1}> {
            count = Size(mask)  every = Range(zero, count, one)  plain = Gather(table, every)
            ones = Cast<to = 7>(mask)  places = CumSum(ones, zero)  y = Gather(table, places) }""")
    )
    page.fill("[name=n]", "20")
    assert page.locator(".offers button").all_inner_texts() == ["n = 7"]
