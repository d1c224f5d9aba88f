"use strict";

const ROW_HEIGHT = 26; // as in page.css
const ROWS_DRAWN = 40;

const read = (block) => JSON.parse(block.textContent);

function drawRow(cells) {
  const row = document.createElement("div");
  row.className = "row";
  row.setAttribute("role", "row");
  for (const text of cells) {
    const cell = row.appendChild(document.createElement("span"));
    cell.setAttribute("role", "cell");
    cell.textContent = cell.title = text;
  }
  return row;
}

// Only the rows in sight exist, so the number of tensors does not matter.
function setUpTable(section) {
  const [input, count, view, track, body, data] = ["input", "output", ".window", ".track", ".rows", ".data"].map(
    (selector) => section.querySelector(selector),
  );
  const rows = read(data);
  const keys = rows.map((cells) => cells.join("\n").toLowerCase());
  let found = rows;

  function draw() {
    const first = Math.max(0, Math.floor(view.scrollTop / ROW_HEIGHT) - 8);
    body.style.transform = `translateY(${first * ROW_HEIGHT}px)`;
    body.replaceChildren(...found.slice(first, first + ROWS_DRAWN).map(drawRow));
  }

  function search() {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    found = rows.filter((_, index) => words.every((word) => keys[index].includes(word)));
    count.textContent = `${found.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    track.style.height = `${found.length * ROW_HEIGHT}px`;
    view.scrollTop = 0;
    draw();
  }

  input.addEventListener("input", search);
  view.addEventListener("scroll", draw);
  search();
}

function setUpPlot(figure) {
  const [chart, area, cursor, caption] = ["svg", ".area", ".cursor", "figcaption"].map((selector) =>
    figure.querySelector(selector),
  );
  const captions = read(figure.querySelector(".captions"));
  const peak = caption.textContent;

  function show(text, x) {
    caption.textContent = text;
    cursor.setAttribute("x1", x);
    cursor.setAttribute("x2", x);
  }

  chart.addEventListener("pointermove", (event) => {
    const { left, width } = area.getBoundingClientRect();
    const share = Math.min(Math.max((event.clientX - left) / width, 0), 0.999999);
    const box = area.getBBox();
    show(captions[Math.floor(share * captions.length)], box.x + share * box.width);
  });
  chart.addEventListener("pointerleave", () => show(peak, -9));
}

for (const model of document.querySelectorAll(".model")) {
  const setUp = () => {
    model.querySelectorAll(".tensors").forEach(setUpTable);
    model.querySelectorAll(".plot").forEach(setUpPlot);
  };
  if (model.open) setUp();
  else model.addEventListener("toggle", setUp, { once: true });
}
