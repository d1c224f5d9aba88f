"""Steps with blocks inside them, and sequences."""

from blocks import END, FLAG, INDEX, SIZE, TENSOR, TYPES, Block, Value, step
from size_steps import natural, rank_of

CONTROL = "control"


def grown(block, kind):
    """A value of a block, after a few steps."""
    for _ in range(block.choice(0, 0, 1)):
        block.grow()
    return block.some(kind, 0.8)


def branched(b, flag, then, otherwise):
    """An If, whose branches are functions from a block to a value."""
    blocks = b.inner(), b.inner()
    first, second = then(blocks[0]), otherwise(blocks[1])
    name = b.op("If", flag, then_branch=blocks[0].graph([], [first]), else_branch=blocks[1].graph([], [second]))
    if first.dims is None or second.dims is None or len(first.dims) != len(second.dims):
        return Value(name, TENSOR, None)
    dims = tuple([mine if mine == its else b.label() for mine, its in zip(first.dims, second.dims)])
    return Value(name, first.kind, dims, first.is_natural and second.is_natural)


@step(CONTROL, 8)
def branch(b):
    kind = b.choice(TENSOR, TENSOR, SIZE)
    return branched(b, b.some(FLAG, 0.7), lambda block: grown(block, kind), lambda block: grown(block, kind))


@step(CONTROL, 1)
def branch_of_indices(b):
    def flat(block):
        return Value(block.op("Reshape", block.some(INDEX), [-1]), INDEX, b.labels(1))

    index = branched(b, b.some(FLAG, 0.7), flat, flat)
    return Value(b.op("Gather", b.table(b.choice(3, 5, 8)), index), TENSOR, index.dims)


@step(CONTROL, 2)
def squeezed_if_it_can_be(b):
    """What an exporter writes for `x.squeeze(axis)`, and often a test of the rank after it."""
    if not (x := b.tensor()):
        return None
    axis, rank = b.random.randrange(len(x.dims)), len(x.dims)
    rest = x.dims[:axis] + x.dims[axis + 1 :]
    is_one = b.op("Equal", b.dim(x, axis), 1)
    either = branched(b, is_one, lambda block: Value(block.op("Squeeze", x, [axis]), TENSOR, rest), lambda block: x)
    if b.chance(0.3):
        return either
    b.values.append(either)

    def taken_as(dims):
        def steps(block):
            block.values.append(Value(either.name, TENSOR, dims))
            return block.grow(TENSOR) if b.chance(0.6) else block.values[-1]

        return steps

    return branched(b, b.op("Equal", rank_of(b, either), rank), taken_as(x.dims), taken_as(rest))


def next_state(body, state, is_short):
    """What a turn passes on. Only a loop of few turns may more than add to it."""
    if state.kind == SIZE:
        form = body.choice("Add", "Sub", "Sub", "Div", "other", "Mul" if is_short else "Add")
        if form == "other":
            return body.op("Mod", body.size(), 5)
        return body.op(form, state, 2 if form in ("Div", "Mul") else body.choice(1, 1, 2))
    form = body.choice("same", "same", "grows", "grows", "shrinks", "halves", "other" if is_short else "same")
    if form == "other":
        return body.some(TENSOR, 0.5)
    if form == "same" or not state.dims:
        return body.op("Neg", state)
    if form == "grows":
        return body.op("Concat", state, body.op("ReduceSum", state, [0]), axis=0)
    if form == "shrinks":
        return body.op("Slice", state, [1], [END])
    return body.node("Split", state, body.vector(*[body.op("Div", body.dim(state, 0), 2)] * 2), outputs=2)[0]


@step(CONTROL, 7)
def loop(b):
    form = b.choice("fixed", "fixed", "sized", "sized", "while", "stops early")
    turns = b.choice(0, 1, 2, 3, 3) if form == "fixed" else b.op("Min", b.size(), 6)
    firsts = [b.some(b.choice(TENSOR, TENSOR, SIZE)) for _ in range(b.choice(1, 1, 2))]
    if form == "fixed" and b.chance(0.2):
        firsts[0] = Value(b.constant([], "float"), TENSOR, (0,))
    states = [Value(b.draft.name("state"), x.kind, x.dims and (b.label(), *x.dims[1:])) for x in firsts]
    turn, going = natural(b.draft.name("turn")), b.draft.name("going")
    body = b.inner(turn, *states)
    for _ in range(b.choice(0, 1, 1, 2)):
        body.grow()
    nexts = [next_state(body, state, form == "fixed") for state in states]
    enters, continues = b.constant(1, "bool") if b.chance(0.5) else '""', going
    if form == "while":
        counter, stride = Value(b.draft.name("state"), SIZE), b.choice(1, 2)
        states, firsts, nexts = [*states, counter], [*firsts, turns], [*nexts, body.op("Sub", counter, stride)]
        turns, enters, continues = '""', b.op("Greater", turns, 0), body.op("Greater", nexts[-1], 0)
    elif form == "stops early":
        enters, continues = b.some(FLAG) if b.chance(0.5) else b.constant(1, "bool"), body.some(FLAG, 0.8)
    stacked = [body.some(b.choice(TENSOR, SIZE))] if b.chance(0.4) else []
    inputs = [f"int64 {turn}", f"bool {going}", *[f"{TYPES[state.kind]} {state}" for state in states]]
    graph = body.graph(inputs, [continues, *nexts, *stacked])
    names = b.node("Loop", turns, enters, *firsts, outputs=len(states) + len(stacked), body=graph)
    results = [
        Value(name, state.kind, None if isinstance(last, Value) and last.dims != state.dims else state.dims)
        for name, state, last in zip(names, states, nexts)
    ]
    for x in stacked:
        dims = None if x.dims is None else (b.label(), *x.dims)
        results.append(Value(names[-1], INDEX if x.kind == SIZE else TENSOR, dims))
    b.values += results[:-1]
    return results[-1]


@step(CONTROL, 2)
def scan(b):
    if not (x := b.tensor()):
        return None
    axis = b.random.randrange(len(x.dims))
    scanned = [x, *[other for other in [b.tensor()] if b.chance(0.3)]]
    axes = [axis, 0][: len(scanned)]
    rows = [Value(b.draft.name("row"), TENSOR, y.dims[:i] + y.dims[i + 1 :]) for y, i in zip(scanned, axes)]
    first = b.some(b.choice(TENSOR, SIZE))
    state = Value(b.draft.name("state"), first.kind, first.dims)
    body = b.inner(state, *rows)
    stacked = grown(body, TENSOR)
    last = next_state(body, state, False) if state.kind == SIZE or b.chance(0.1) else body.op("Neg", state)
    graph = body.graph([f"{TYPES[value.kind]} {value}" for value in (state, *rows)], [last, stacked])
    names = b.node("Scan", first, *scanned, outputs=2, body=graph, num_scan_inputs=len(scanned), scan_input_axes=axes)
    b.values.append(Value(names[0], first.kind, first.dims))
    return Value(names[1], TENSOR, None if stacked.dims is None else (x.dims[axis], *stacked.dims))


@step(CONTROL, 3)
def call(b):
    """A new function, called once or twice."""
    if not (x := b.tensor()):
        return None
    formals = [Value(b.draft.name("formal"), TENSOR, b.labels(len(x.dims))), natural(b.draft.name("formal"))]
    body = Block(b.draft, formals, b.depth + 1, is_in_function=True)
    result, name = grown(body, b.choice(TENSOR, TENSOR, SIZE)), b.draft.name("function")
    header = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'
    returned = body.op("Identity", result)
    b.draft.functions.append(f"{header} {name} ({formals[0]}, {formals[1]}) => ({returned}) {body.text()}")
    for is_last in [False, True][b.chance(0.5) :]:
        output = b.op(f"local.{name}", b.tensor(len(x.dims), len(x.dims)), b.natural())
        value = Value(output, result.kind, result.dims and b.labels(len(result.dims)), result.is_natural)
        b.values += [] if is_last else [value]
    return value


def sequence_of(b, x):
    """A sequence of tensors of x's rank."""
    form = b.choice("listed", "rows", "chunks", "appended")
    if form == "listed":
        return b.op("SequenceConstruct", *[b.tensor(len(x.dims), len(x.dims)) for _ in range(b.choice(1, 2, 3))])
    if form == "rows":
        return b.op("SplitToSequence", x)
    if form == "chunks":
        return b.op("SplitToSequence", x, b.operand(2, 3))
    turn, going, state = natural(b.draft.name("turn")), b.draft.name("going"), b.draft.name("state")
    body = b.inner(turn)
    item = x if b.chance(0.6) else body.op("Slice", x, [0], body.vector(turn))
    inputs = [f"int64 {turn}", f"bool {going}", f"seq(float[]) {state}"]
    graph = body.graph(inputs, [going, body.op("SequenceInsert", state, item)])
    return b.op("Loop", b.op("Min", b.size(), 6), '""', b.op("SequenceEmpty"), body=graph)


@step(CONTROL, 3)
def sequence(b):
    if not (x := b.tensor()):
        return None
    items = sequence_of(b, x)
    for _ in range(b.choice(0, 0, 1, 2)):
        position = [b.operand(0, -1, 1)] if b.chance(0.5) else []
        inserted = [b.tensor(len(x.dims), len(x.dims))] if b.chance(0.6) else []
        items = b.op("SequenceInsert" if inserted else "SequenceErase", items, *inserted, *position)
    form = b.choice("at", "at", "length", "joined", "stacked", "mapped")
    if form == "mapped":
        item = Value(b.draft.name("item"), TENSOR, b.labels(len(x.dims)))
        body = b.inner(item)
        result = body.grow(TENSOR)
        items = b.op("SequenceMap", items, body=body.graph([f"float[] {item}"], [result], "float[]"))
        return Value(b.op("SequenceAt", items, b.choice(0, -1)), TENSOR, result.dims and b.labels(len(result.dims)))
    if form == "length":
        return natural(b.op("SequenceLength", items))
    if form == "at":
        return Value(b.op("SequenceAt", items, b.operand(0, -1, 1)), TENSOR, b.labels(len(x.dims)))
    is_stacked = int(form == "stacked")
    return Value(
        b.op("ConcatFromSequence", items, axis=0, new_axis=is_stacked), TENSOR, b.labels(len(x.dims) + is_stacked)
    )
