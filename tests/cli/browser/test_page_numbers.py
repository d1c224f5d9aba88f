"""The page's numbers are Python's."""

import json
from fractions import Fraction
from random import Random

import pytest

import shapecheck
from shapecheck.analysis.cost import Cost
from shapecheck.report.formats.html.formulas import Formulas
from shapecheck.report.wording.amounts import bytes_text, count_text
from shapecheck.report.wording.spelling import Spelling
from shapecheck.symbolic import Evaluator, Kind, Symbol, Term, all_of, any_of, eq, floats, maximum, minimum, ne, select
from shapecheck.typed.facts import describe

A, B, C, UNBOUND = (Symbol(name, Kind.VALUE) for name in "abcu")
SIZES = [0, 1, -1, 2, 3, -7, 10, 224, 333, 2**24 + 1, 2**24 + 3, -(2**31), 2**53 + 1, 2**63 - 1]
SCALES = [Fraction(1, 3), *map(floats.round_to_float32, (0.1, 1.7, -0.3, 3e-42, 1e30))]
EVALUATE = """([entries, indices, points]) => points.map((sizes) => {
    const valueOf = evaluator(JSON.parse(entries), (symbol) => sizes[symbol] && BigInt(sizes[symbol]));
    return indices.map((index) => String(valueOf(index))).join(" ");
})"""


def integer(random, depth):
    if not depth:
        return random.choice([A, B, C] * 6 + [UNBOUND])
    a, b = integer(random, depth - 1), integer(random, random.randrange(depth))
    return random.choice(
        [
            lambda: a * random.randint(-5, 5) + b - random.randint(0, 9),
            lambda: a * b,
            lambda: a // (b or 1),
            lambda: a // random.choice([2, 7, -3]),
            lambda: a % (b or 1),
            lambda: random.choice([minimum, maximum])(a, b, 5),
            lambda: select(condition(random, depth - 1), a, b),
            lambda: random.choice([floats.floor, floats.ceil])(real(random, depth)),
        ]
    )()


def real(random, depth):
    if not depth:
        return floats.real("float32", random.choice([A, B, C]))
    other = random.choice([*SCALES, real(random, depth - 1), B])
    exact = floats.real(random.choice(["+", "-", "*", "/", "min", "max"]), real(random, depth - 1), other)
    return floats.real(random.choice(["float32"] * 4 + ["float64"]), exact)


def condition(random, depth):
    a, b = integer(random, depth), integer(random, depth)
    if depth and random.random() < 0.5:
        return random.choice([all_of, any_of])([a >= b, condition(random, depth - 1)])
    return random.choice([eq(a, b), ne(a, b), a < b])


def kinds_of_terms(kind=Term):
    """Those that have instances of their own."""
    subclasses = kind.__subclasses__()
    return set().union(*map(kinds_of_terms, subclasses)) if subclasses else {kind.__name__}


def test_formulas_have_the_values_that_python_gives(visit, model):
    random, table = Random(0), Formulas(Spelling(shapecheck.check(model("good")).typed))
    formulas = [random.choice([integer, integer, condition])(random, random.randint(1, 3)) for _ in range(400)]
    formulas += [floats.floor(floats.real("float32", A * scale)) for scale in (1, 2**64, 2**65, 2**104)]
    indices = list(map(table.add, formulas))
    assert kinds_of_terms() - {"Real"} <= {entry[0] for entry in table.entries}
    points = [{symbol: random.choice(SIZES) for symbol in (A, B, C)} for _ in range(60)]
    as_text = [{str(table.add(symbol)): str(size) for symbol, size in point.items()} for point in points]
    found = visit(model("good")).evaluate(EVALUATE, [json.dumps(table.entries), indices, as_text])
    for point, values in zip(points, found, strict=True):
        for formula, value in zip(formulas, values.split(), strict=True):
            assert value == json.dumps(Evaluator(point)(formula)), (formula, point)


def test_amounts_are_worded_as_python_words_them(visit, model):
    amounts = [0, 1, 999, 1000, 1023, 1024, 1100, 10**5, 2**20 - 1, 1_234_567, 10 * 2**30, 3**70]
    script = "(texts) => texts.map(BigInt).map((x) => [bytesText(x), amountText(x, 1000n)])"
    found = visit(model("good")).evaluate(script, list(map(str, amounts)))
    assert found == [[bytes_text(amount), count_text(amount)] for amount in amounts]


RESIZED = """g (float[n, 1, h, w] x) => (y) <float[4] scales = {1, 1, 0.7, 1.1}> {
    scaled = Resize(x, , scales)
    y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(scaled)
}"""


@pytest.mark.parametrize(
    ("graph", "sizes"),
    [
        ("unet", {"batch": 3, "height": 36, "width": 2**20}),
        ("encoder", {"batch": 2, "seq": 511}),
        (RESIZED, {"n": 2, "h": 10, "w": 1590}),
        (RESIZED, {"n": 1, "h": 90, "w": 15_252_010}),
    ],
)
def test_shapes_and_memory_are_those_of_a_check_at_the_sizes(visit, model, graph, sizes):
    page = visit(path := model(graph))
    for name, size in sizes.items():
        page.fill(f"[name={name}]", str(size))
    typed = shapecheck.check(path, dims=sizes).typed
    rows = page.eval_on_selector_all(".tensors tbody tr", "(rows) => rows.map((row) => row.innerText)")
    shown = {row.split("\t")[0].strip(): row.split("\t")[1].strip().splitlines()[-1].split(" = ")[0] for row in rows}
    assert shown == {name: describe(fact) for name, fact in typed.facts.items()}
    cost = Cost(typed)
    assert page.inner_text(".work") == count_text(cost.multiply_adds)
    assert page.inner_text(".peak") == bytes_text(cost.peak_bytes)
    page.focus("[type=range]")
    page.keyboard.press("End")
    assert page.inner_text("figcaption").startswith(f"{bytes_text(cost.live[-1])} at node {len(cost.live)} ")
