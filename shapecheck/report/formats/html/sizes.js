// Whether a model takes the sizes that are typed, by the rules of contract/preflight.py.
// Where that would solve the model again, the page says that it cannot tell.

const NEIGHBOURS = 256n; // how far each way sizes that work are looked for one by one
const MAX_EDGES = 4; // of a drawing

// The tone and the word for a condition that is true, false and open at the sizes.
const STATES = {
  required: { true: ["ok", "met"], false: ["error", "broken"], null: ["muted", "data decides"] },
  provided: { true: ["ok", "safe"], false: ["warning", "not safe"], null: ["muted", "data decides"] },
  unchecked: { true: ["ok", "met"], false: ["warning", "cannot tell"], null: ["warning", "cannot tell"] },
  assumed: { true: ["ok", "holds"], false: ["warning", "outside"], null: ["muted", "taken as true"] },
};

const symbolOf = (field) => Number(field.dataset.symbol);
const numbersIn = (text) => text.match(/\b\d+\b/g) ?? [];
const nameOf = (field) => field.previousSibling.textContent;
const sizeText = (field, size) => `${nameOf(field)} = ${field.options ? size !== 0n : size}`;

// The number in a field; undefined if it is empty, and null if it is not one that the field takes.
function readField(field) {
  if (field.value === "" && !field.validity.badInput) return undefined;
  if (!/^-?\d+$/.test(field.value)) return null;
  const number = BigInt(field.value);
  return !field.min || (BigInt(field.min) <= number && number <= BigInt(field.max)) ? number : null;
}

function markFields(fields, isFaulty) {
  for (const field of fields) field.setAttribute("aria-invalid", isFaulty(field));
}

// The model at some sizes. Only if `hasShapes` do the formulas give true numbers.
class Trial {
  constructor(sizes, typed) {
    const { data, fields, rows } = sizes;
    const follows = new Map(fields.map((field) => [symbolOf(field), field.dataset.follows]));
    const followed = (symbol) => (follows.get(symbol) ? this.valueOf(Number(follows.get(symbol))) : null);
    this.typed = typed;
    this.valueOf = evaluator(data.formulas, (symbol) =>
      typed.get(symbol) === undefined ? followed(symbol) : typed.get(symbol),
    );
    // What the sizes decide, but which has no value, divides by zero.
    this.holds = (formula) => this.valueOf(formula) ?? (sizes.decide(formula) ? false : null);
    const fails = (formula) => this.holds(formula) === false;
    const isOpen = (row) => row.dataset.kind === "unchecked" && !this.valueOf(Number(row.dataset.formula));
    this.missing = fields.filter((field) => this.valueOf(symbolOf(field)) === null);
    if (this.missing.length) this.outcome = "incomplete";
    else if (!data.sizes || data.sizes.premises.some(fails)) this.outcome = "outside";
    else if ((this.clash = data.sizes.required.find(({ formula }) => fails(formula)))) this.outcome = "refused";
    else this.outcome = data.sizes.isComplete && !rows.some(isOpen) ? "accepted" : "unchecked";
    this.hasShapes = this.outcome === "accepted" || this.outcome === "unchecked";
    this.text = sizes.text(this, fields);
  }
}

class Sizes {
  constructor(model, data) {
    this.data = data;
    this.fields = [...model.querySelectorAll(".sizes [data-symbol]")];
    this.rows = [...model.querySelectorAll("[data-kind]")];
    this.verdict = model.querySelector(".verdict");
    this.figures = model.querySelector(".sizes template")?.content.children;
    this.start = new Map(this.fields.map((field) => [symbolOf(field), readField(field)]));
    this.decided = new Map();
  }

  // Whether a formula has no other symbols than those of the fields.
  decide(formula) {
    if (!this.decided.has(formula)) {
      this.decided.set(
        formula,
        symbolsOf(this.data.formulas, [formula]).every((symbol) => this.start.has(symbol)),
      );
    }
    return this.decided.get(formula);
  }

  text(trial, fields) {
    return fields.map((field) => sizeText(field, trial.valueOf(symbolOf(field)))).join(", ");
  }

  update() {
    const trial = new Trial(this, new Map(this.fields.map((field) => [symbolOf(field), readField(field)])));
    for (const field of this.fields.filter((field) => field.dataset.follows)) {
      field.placeholder = trial.valueOf(Number(field.dataset.follows)) ?? "";
    }
    const failing = this.rows.filter((row) => this.mark(row, trial) === false);
    if (this.verdict) {
      const { tone, faulty = [], words } = this[trial.outcome](trial, failing);
      markFields(this.fields, (field) => faulty.includes(field));
      this.verdict.className = `verdict ${tone}`;
      fill(this.verdict, words);
    }
    return trial;
  }

  // Shows and returns whether a listed condition holds. Past a clash, only the requirements mean anything.
  mark(row, trial) {
    const { kind, formula, safe } = row.dataset;
    const isPremise = kind === "assumed";
    const canJudge =
      { refused: isPremise || kind === "required", outside: isPremise }[trial.outcome] ?? trial.hasShapes;
    const state = row.firstChild;
    fill(state);
    if (!canJudge || !this.data.sizes) return null;
    let holds = formula === undefined ? null : trial.holds(Number(formula));
    if (kind === "provided" && !holds) holds = safe === undefined ? null : trial.holds(Number(safe));
    const [tone, word] = STATES[kind][holds];
    fill(state, tag(`span.chip.${tone}`, word));
    return holds;
  }

  fieldsIn(formulas) {
    const symbols = symbolsOf(this.data.formulas, formulas);
    return this.fields.filter((field) => symbols.includes(symbolOf(field)));
  }

  // Each of these words one outcome. `failing` are the listed conditions that do not hold.

  incomplete(trial) {
    const faulty = trial.missing.filter((field) => !field.dataset.follows || readField(field) === null);
    const range = (field) => `${nameOf(field)} takes whole numbers from ${field.min} to ${field.max}.`;
    const words = faulty.map((field) => (readField(field) === null ? range(field) : `${nameOf(field)} is empty.`));
    return { tone: "muted", faulty, words: tag("p", tag("b", "No sizes yet. "), words.join(" ")) };
  }

  outside(trial, failing) {
    const listed = plainest(failing).map((row) => Number(row.dataset.formula));
    const premises = listed.length ? listed : this.data.sizes.premises;
    const faulty = this.fieldsIn(premises.filter((formula) => trial.holds(formula) === false));
    const which = failing.length ? [": ", conditionsOf(plainest(failing))] : [];
    const lead = [tag("b", "Cannot tell. "), "These sizes are outside what the formulas assume", which, "."];
    const isBroken = ({ dataset }) => dataset.kind === "required" && trial.valueOf(Number(dataset.formula)) === false;
    const broken = plainest(this.rows.filter(isBroken));
    const likely = broken.length > 0 && tag("p", "It most likely fails, since it requires ", conditionsOf(broken), ".");
    return { tone: "warning", faulty, words: [tag("p", lead), likely, this.howToSettle(trial)] };
  }

  unchecked(trial) {
    const lead = "Not all that the model needs is checked at these sizes. The shapes are those that it has if it runs.";
    return { tone: "warning", words: [tag("p", tag("b", "Cannot tell. "), lead), this.howToSettle(trial)] };
  }

  refused(trial, failing) {
    const { formula, node, output, needs } = trial.clash;
    const broken = plainest(failing.filter((row) => row.dataset.kind === "required"));
    const faulty = this.fieldsIn([formula, ...broken.map((row) => Number(row.dataset.formula))]);
    const needed = spell(needs, this.data.texts, trial.valueOf);
    const clash = [link(node, output), " ", needed, "."];
    const singles = faulty.flatMap((field) => {
      const safe = this.sizesThatWork(trial, field, (other) => this.isSafe(other));
      return (safe.length ? safe : this.sizesThatWork(trial, field)).map((size) => [[field, size]]);
    });
    const others = (singles.length ? singles : this.cappedTogether(trial, faulty)).map(offer);
    const words = [
      tag("p", tag("b", "Refused. "), `At ${this.text(trial, faulty)}, `, clash),
      broken.length > 0 && tag("p", "The model requires ", conditionsOf(broken), "."),
      others.length > 0 && tag("p.offers", "Try ", others),
      this.drawing(trial, needed),
    ];
    return { tone: "error", faulty, words };
  }

  // Of the node that fails first, with the types that reach it. Those that have a number that it `needs` are marked.
  drawing({ clash, holds, valueOf }, needs) {
    if (clash.figure === null || !holds(this.data.sizes.figurePremise)) return null;
    const figure = this.figures[clash.figure].cloneNode(true);
    const edges = [...figure.querySelectorAll(".edge")];
    for (const edge of edges) {
      const type = edge.querySelector(".type");
      const parts = JSON.parse(type.dataset.template);
      type.textContent = parts.map((part) => (typeof part === "string" ? part : (valueOf(part) ?? "?"))).join("");
      const clashes = numbersIn(type.textContent).some((number) => numbersIn(needs).includes(number));
      edge.classList.toggle("clash", clashes);
    }
    if (edges.length > MAX_EDGES) {
      const [clashing, others] = [".clash", ":not(.clash)"].map((kind) => edges.filter((edge) => edge.matches(kind)));
      for (const edge of [...clashing, ...others].slice(MAX_EDGES)) edge.remove();
    }
    return figure;
  }

  accepted(trial, failing) {
    if (failing.some((row) => row.dataset.kind === "provided")) {
      const lead = "These sizes meet the requirements, but are past those at which all data is safe.";
      return { tone: "warning", words: tag("p", tag("b", "Some data may fail. "), lead) };
    }
    const hasOpen = this.rows.some((row) => row.querySelector(".chip.muted"));
    const lead = `These sizes meet the requirements${hasOpen ? ". The data has to meet those marked below" : ""}.`;
    return { tone: "ok", words: tag("p", tag("b", "Accepted. "), lead) };
  }

  isSafe({ holds }) {
    return this.rows.every((row) => !row.dataset.safe || row.closest(".more") || holds(Number(row.dataset.safe)));
  }

  howToSettle(trial) {
    const options = new Map(this.fields.map((field) => [field.dataset.option, []]));
    for (const field of this.fields) options.get(field.dataset.option).push(trial.valueOf(symbolOf(field)));
    const words = [...options].map(([option, values]) => `${option}=${values.join(",")}`);
    const flags = words.flatMap((word) => [" ", tag("span", word)]).slice(1);
    return tag("p", "To check just these sizes, add to the command ", tag("code.options", flags));
  }

  // Close ones below and above; failing that, the limit on the way back to the size that the field began with.
  sizesThatWork(trial, field, suits = () => true) {
    const symbol = symbolOf(field);
    const now = trial.valueOf(symbol);
    const [low, high] = field.min ? [BigInt(field.min), BigInt(field.max)] : [0n, 1n];
    const own = this.data.sizes.required.filter(({ formula }) => this.fieldsIn([formula]).includes(field));
    const isAtFault = ({ holds }) => own.some(({ formula }) => holds(formula) === false);
    const works = (size) => {
      const other = low <= size && size <= high && new Trial(this, new Map(trial.typed).set(symbol, size));
      // Another field may still be at fault, and gets offers of its own.
      const isProgress = other.outcome === "refused" && isAtFault(trial) && !isAtFault(other);
      return (other.hasShapes && suits(other)) || isProgress;
    };
    if (trial.typed.get(symbol) === undefined) return [];
    const found = [-1n, 1n].flatMap((sign) => {
      for (let step = 1n; step <= NEIGHBOURS; step++) if (works(now + sign * step)) return [now + sign * step];
      return [];
    });
    const start = this.start.get(symbol) ?? trial.valueOf(Number(field.dataset.follows));
    return found.length ? found : lastThatWorks(start, now, works);
  }

  // Where no field will do alone, as for a length and its mask's: all held to one limit.
  cappedTogether(trial, faulty) {
    const sizes = faulty.map((field) => [field, trial.typed.get(symbolOf(field))]).filter(([, size]) => size > 1n);
    const capped = (limit) => sizes.filter(([, size]) => size > limit).map(([field]) => [field, limit]);
    const works = (limit) => {
      const changes = capped(limit).map(([field]) => [symbolOf(field), limit]);
      return new Trial(this, new Map([...trial.typed, ...changes])).hasShapes;
    };
    return sizes.length ? lastThatWorks(1n, greatest(sizes.map(([, size]) => size)), works).map(capped) : [];
  }
}

// On the way from a number that should work to one that does not; in a list, which is empty if there is none.
function lastThatWorks(good, bad, works) {
  if (!works(good)) return [];
  for (let middle; (middle = good + (bad - good) / 2n) !== good;) {
    if (works(middle)) good = middle;
    else bad = middle;
  }
  return [good];
}

// Those that are folded away say nothing new. If they are all there is, the shortest will do.
function plainest(rows) {
  const shown = rows.filter((row) => !row.closest(".more"));
  const length = (row) => row.querySelector(".condition").textContent.length;
  return shown.length ? shown : [...rows].sort((a, b) => length(a) - length(b)).slice(0, 1);
}

function conditionsOf(rows) {
  const conditions = rows.map((row) => row.querySelector(".condition"));
  const short = conditions.filter((code) => !code.parentElement.matches("details")).map((code) => code.textContent);
  const words = short.map((text) => tag("code", rows.length > 1 && text.includes(" or ") ? `(${text})` : text));
  if (short.length < rows.length) words.push("what is marked below");
  return words.flatMap((part) => [" and ", part]).slice(1);
}

function offer(changes) {
  const button = tag("button", changes.map(([field, size]) => sizeText(field, size)).join(", "));
  button.addEventListener("click", () => {
    for (const [field, size] of changes) field.value = size;
    const [[first]] = changes;
    first.focus();
    first.dispatchEvent(new Event("input", { bubbles: true }));
  });
  return button;
}
