// As in markup.py, elements are built as a tree, so that no text is ever read as markup.

function tag(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function link(name, tensor) {
  if (typeof tensor !== "number") return tag("code", name);
  const button = tag("button.link", name);
  button.dataset.tensor = tensor;
  return button;
}

const fill = (element, ...children) => element.replaceChildren(...tag("div", ...children).childNodes);
const grouped = (number) => number.toLocaleString("en");
