// All that a reader changes is in the address, and the page is drawn from that: Back, reloading and links agree.
// Its keys are `model` and `tensor`, and for each model by its number `sizes1`, `search1` and `page1`.

const readAddress = () => new URLSearchParams(location.hash.slice(1).replace(/^model-/, "model="));
const articleOf = (number) => document.getElementById(`model-${number}`);
const models = new Map();
const dialog = document.body.appendChild(tag("dialog"));
let state = readAddress();

function change(changes, { isStep = false } = {}) {
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) state.delete(key);
    else state.set(key, value);
  }
  if (isStep) history.pushState(null, "", `#${state}`); // first, so that Back finds the old place
  draw();
  if (!isStep) history.replaceState(null, "", `#${state}`);
}

class Model {
  constructor(article, number, data) {
    connect(data);
    this.number = number;
    this.sizes = new Sizes(article, data);
    this.cost = data.cost && new Cost(article.querySelector(".cost"), data);
    this.tensors = new Tensors(article, data);
    this.fields = [...article.querySelectorAll("[data-symbol]")];
    this.start = this.typed();
    const { search, previous, next } = this.tensors;
    article.addEventListener("input", ({ target }) => {
      if (target === search) change({ [`search${number}`]: search.value || null, [`page${number}`]: null });
      if (!target.dataset.symbol) return;
      this.drawn = null; // an empty field and one with no number in it read alike
      change({ [`sizes${number}`]: this.typed() === this.start ? null : this.typed() });
    });
    previous.addEventListener("click", () => change({ [`page${number}`]: this.tensors.pageAfter(-1) }));
    next.addEventListener("click", () => change({ [`page${number}`]: this.tensors.pageAfter(1) }));
  }

  typed() {
    return this.fields.map((field) => field.value).join("_");
  }

  draw() {
    const sizes = state.get(`sizes${this.number}`) ?? this.start;
    if (sizes !== this.drawn) {
      if (sizes !== this.typed()) this.fields.forEach((field, index) => (field.value = sizes.split("_")[index] ?? ""));
      const trial = this.sizes.update();
      this.cost?.update(trial);
      this.tensors.update(trial);
      this.drawn = sizes;
    }
    this.tensors.show(state.get(`search${this.number}`) ?? "", parseInt(state.get(`page${this.number}`)) || 1);
  }
}

// A model's data is read when it is first opened.
function modelOf(number) {
  const block = !models.has(number) && articleOf(number)?.querySelector(".data");
  if (block) {
    models.set(number, new Model(articleOf(number), number, JSON.parse(block.textContent)));
    models.get(number).draw();
  }
  return models.get(number);
}

function draw() {
  for (const model of models.values()) model.draw();
  const [number, index] = (state.get("tensor") ?? "").split(".").map(Number);
  const tensors = modelOf(number)?.tensors;
  const tensor = tensors?.data.tensors[index];
  if (!tensor) return dialog.close();
  const [title, close] = [tag("h2", tensor.name), tag("button", "Close")];
  close.addEventListener("click", closeTensor);
  fill(dialog, tag("div", tag("div.top", title, close), tensors.view(tensor)));
  dialog.dataset.model = number;
  dialog.setAttribute("aria-label", tensor.name);
  if (!dialog.open) dialog.showModal();
  title.tabIndex = -1;
  title.focus();
}

const closeTensor = () => change({ tensor: null }, { isStep: true });

function reveal(number, { scroll }) {
  const details = articleOf(number)?.firstChild;
  if (details) details.open = true;
  modelOf(number);
  if (details && scroll) {
    details.scrollIntoView();
    details.firstChild.focus();
  }
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target === dialog) closeTensor(); // its backdrop
  if (target.dataset.tensor) {
    const number = target.closest("article")?.id.slice("model-".length) ?? dialog.dataset.model;
    change({ tensor: `${number}.${target.dataset.tensor}` }, { isStep: true });
  } else if (target.matches("nav a") && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    change({ model: target.hash.slice("#model-".length) }, { isStep: true });
    reveal(Number(state.get("model")), { scroll: true });
  }
});
dialog.addEventListener("close", () => !dialog.open && state.has("tensor") && closeTensor());
window.addEventListener("popstate", () => {
  state = readAddress();
  reveal(Number(state.get("model")), { scroll: false });
  draw();
});

document.querySelectorAll(".model").forEach((details, index) => {
  if (details.open) modelOf(index + 1);
  else details.addEventListener("toggle", () => modelOf(index + 1));
});
reveal(Number(state.get("model")), { scroll: true });
draw();
