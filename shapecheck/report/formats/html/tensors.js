// The table of tensors, and what one opens to.

const PAGE_ROWS = 50; // only these exist, so the number of tensors does not matter
const LONG_TYPE = 160; // characters, past which a row that has the numbers leaves the formula to the tensor's view
const MANY = 20; // nodes or tensors in one list, past which the rest open on demand

// Names the columns of tensors.py's rows, and joins each tensor to its nodes.
function connect(data) {
  data.tensors = data.tensors.map(([name, type, home, isWeight, isDeclared], number) => {
    return { number, name, type: data.types[type], graph: data.graphs[home], isWeight, isDeclared, readers: [] };
  });
  data.nodes = data.nodes.map(([op, name, home, reads, makes]) => {
    const node = { op, name, graph: data.graphs[home], reads, makes };
    for (const number of new Set(reads)) if (typeof number === "number") data.tensors[number].readers.push(node);
    for (const number of makes) data.tensors[number].maker = node;
    return node;
  });
}

function sizesCaption(trial) {
  const captions = {
    incomplete: "Fill in the sizes to see numbers.",
    outside: trial.text && `Cannot tell the numbers at ${trial.text}, which is outside the assumptions.`,
    refused: `No numbers: the model refuses ${trial.text}.`,
    unchecked: trial.text && `Numbers are at ${trial.text}, if the model runs there.`,
    accepted: trial.text && `Numbers are at ${trial.text}.`,
  };
  return captions[trial.outcome];
}

const kindOf = ({ maker, isWeight, graph, number }) =>
  maker?.op ?? (isWeight ? "weight" : graph.inputs.includes(number) ? "input" : "undefined");
const placeOf = (node) => (node.graph.path ? `${node.graph.path} > ${node.name}` : node.name);

class Tensors {
  constructor(model, data) {
    this.data = data;
    this.listed = data.listed?.map((number) => data.tensors[number]) ?? data.tensors;
    this.cells = model.querySelectorAll("[data-type-of]");
    const selectors = ["[type=search]", "tbody", "output", ".previous", ".next", ".at-sizes"];
    [this.search, this.body, this.count, this.previous, this.next, this.caption] = selectors.map((selector) =>
      model.querySelector(`.tensors ${selector}`),
    );
  }

  update(trial) {
    this.trial = trial;
    this.numbers = new Map();
    this.keys = this.shown = null;
    this.caption.textContent = sizesCaption(trial);
    for (const cell of this.cells) cell.textContent = this.now(this.data.tensors[cell.dataset.typeOf]);
  }

  formula(tensor) {
    return (tensor.type.text ??= spell(tensor.type, this.data.texts)) + (tensor.isDeclared ? " (declared)" : "");
  }

  isReached(graph) {
    if (this.trial.valueOf(graph.guard) === false) return false;
    return graph.holder === null || this.isReached(this.data.nodes[graph.holder].graph);
  }

  // Its type at the sizes, or why it has none there; nothing where that would add nothing.
  now({ type, graph, isDeclared }) {
    if (!this.trial.hasShapes) return "";
    if (!this.isReached(graph)) return "not reached at these sizes";
    if (!this.numbers.has(type)) {
      const isOpen = type.every((part) => typeof part === "string" || this.trial.valueOf(part) === null);
      this.numbers.set(type, isOpen ? "" : spell(type, this.data.texts, this.trial.valueOf));
    }
    return isDeclared && this.numbers.get(type) ? "cannot tell the numbers" : this.numbers.get(type);
  }

  typeOf(tensor, { whole = false } = {}) {
    const [formula, now] = [this.formula(tensor), this.now(tensor)];
    const isBrief = !whole && now && formula.length > LONG_TYPE;
    return [
      isBrief ? tag("span.muted", "a long formula: open the tensor") : tag("code.type", formula),
      tag("code.now", now),
    ];
  }

  find(query) {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    if (!words.length) return this.listed;
    this.keys ??= this.listed.map((tensor) => {
      const { name, maker, graph } = tensor;
      const texts = [name, this.formula(tensor), this.now(tensor), graph.path, kindOf(tensor), maker?.name];
      return texts.join("\n").toLowerCase();
    });
    return this.listed.filter((_, index) => words.every((word) => this.keys[index].includes(word)));
  }

  show(query, page) {
    if (this.search.value !== query) this.search.value = query;
    if (this.shown === `${page} ${query}`) return; // the rows keep the focus
    this.shown = `${page} ${query}`;
    const found = this.find(query);
    this.lastPage = Math.max(1, Math.ceil(found.length / PAGE_ROWS));
    this.page = Math.min(Math.max(page, 1), this.lastPage);
    const first = (this.page - 1) * PAGE_ROWS;
    const rows = found.slice(first, first + PAGE_ROWS);
    const range = rows.length
      ? `${grouped(first + 1)} to ${grouped(first + rows.length)} of ${grouped(found.length)}`
      : "None";
    this.count.textContent = found === this.listed ? range : `${range} found among ${grouped(this.listed.length)}`;
    this.previous.hidden = this.next.hidden = this.lastPage === 1;
    fill(
      this.body,
      rows.map((tensor) => this.row(tensor)),
    );
  }

  // Past either end it goes round, so that the last page is one step from the first.
  pageAfter(steps) {
    return ((this.page - 1 + steps + this.lastPage) % this.lastPage) + 1;
  }

  row(tensor) {
    const { name, number, maker, graph } = tensor;
    const source = [tag("b", kindOf(tensor)), " ", tag("code.muted", maker ? placeOf(maker) : graph.path)];
    return tag("tr", tag("td", link(name, number)), tag("td", this.typeOf(tensor)), tag("td", source));
  }

  // All that is known of a tensor.
  view(tensor) {
    const { type, graph, maker, readers, number } = tensor;
    const holder = this.data.nodes[graph.holder];
    const symbols = symbolsOf(
      this.data.formulas,
      type.filter((part) => typeof part === "number"),
    );
    const meanings = symbols.sort((a, b) => a - b).map((symbol) => this.data.meanings[symbol]);
    const origin = {
      weight: "It is a weight.",
      input: holder ? "It is an input of the body of:" : "It is an input of the model.",
      undefined: "Nothing defines it.",
    }[kindOf(tensor)];
    const isOutput = graph.outputs.includes(number);
    return [
      tag("p.whole", this.typeOf(tensor, { whole: true })),
      tag("p.muted", sizesCaption(this.trial)),
      tag(
        "ul.meanings",
        meanings.filter(Boolean).map(([name, text]) => tag("li", tag("code", name), ` ${text}`)),
      ),
      holder &&
        tag(
          "p",
          "Inside ",
          tag("code", graph.path),
          graph.guardText && [", entered where ", tag("code", graph.guardText)],
        ),
      tag("h3", "Made by"),
      tag(
        "div.producer",
        maker ? this.nodeView(maker, { reads: true }) : tag("p", origin),
        holder && !maker && kindOf(tensor) === "input" && this.nodeView(holder, { reads: true }),
      ),
      tag("h3", "Read by"),
      tag(
        "div.consumers",
        some(readers, (node) => this.nodeView(node, { makes: true })),
        isOutput && tag("p", holder ? "It is an output of the body of:" : "It is an output of the model."),
        isOutput && holder && this.nodeView(holder, { makes: true }),
        !isOutput && !readers.length && tag("p", "Nothing reads it."),
      ),
    ];
  }

  nodeView(node, { reads, makes }) {
    const row = (number) => {
      const tensor = typeof number === "number" && this.data.tensors[number];
      return tag(
        "div.pair",
        tag("div", link(tensor ? tensor.name : number, number)),
        tag("div", tensor ? this.typeOf(tensor) : "undefined"),
      );
    };
    const tensors = reads ? node.reads : node.makes;
    const title = tag(
      "p",
      tag("b", node.op),
      " ",
      tag("code", placeOf(node)),
      tensors.length > 0 && (makes ? ", which makes" : ", from"),
    );
    return tag("div.neighbour", title, some(tensors, row));
  }
}

// The first few items drawn, and a button for the next.
function some(items, draw) {
  const drawn = items.slice(0, MANY).map(draw);
  if (items.length <= MANY) return drawn;
  const more = tag("button", `${grouped(items.length - MANY)} more`);
  more.addEventListener("click", () => {
    const next = some(items.slice(MANY), draw);
    more.replaceWith(...next);
    next[0].querySelector("button")?.focus();
  });
  return [...drawn, more];
}
