// Multiply-adds, and live memory along the graph, at the sizes that are typed.

const COLUMNS = 900; // a longer graph is drawn by the highest node in each
const PLOT_HEIGHT = 1000;

// As amounts.py words it.
function amountText(amount, base, unit = "") {
  let power = 6;
  while (power > 0 && amount < base ** BigInt(power)) power -= 1;
  const scale = base ** BigInt(power);
  const hundredths = (200n * amount + scale) / (2n * scale);
  const decimals = `.${`${hundredths % 100n}`.padStart(2, "0")}`.replace(/\.?0*$/, "");
  const prefix = power ? "KMGTPE"[power - 1] + (unit && "i") : "";
  return `${grouped(hundredths / 100n)}${decimals} ${prefix}${unit}`.trimEnd();
}

const bytesText = (size) => amountText(size, 1024n, "B");

class Cost {
  constructor(section, data) {
    this.data = data;
    this.fields = [...section.querySelectorAll("[data-symbol]")];
    const selectors = [".totals", ".plot", ".scale", "svg", ".area", ".cursor", "[type=range]", "figcaption"];
    [this.totals, this.figure, this.scale, this.chart, this.area, this.cursor, this.slider, this.caption] =
      selectors.map((selector) => section.querySelector(selector));
    const count = data.cost.live.length;
    this.slider.max = count - 1;
    this.chart.setAttribute("viewBox", `0 0 ${count} ${PLOT_HEIGHT}`);
    this.slider.addEventListener("input", () => this.point(Number(this.slider.value)));
    for (const type of ["pointermove", "pointerdown"]) {
      this.chart.addEventListener(type, (event) => {
        const { left, width } = this.chart.getBoundingClientRect();
        this.point(Math.min(Math.max(Math.floor(((event.clientX - left) / width) * count), 0), count - 1));
      });
    }
  }

  update(trial) {
    const { live, peak, work, nonempty, onGuesses, isBound, isPartial } = this.data.cost;
    const guesses = new Map(this.fields.map((field) => [symbolOf(field), readField(field)]));
    const valueOf = evaluator(this.data.formulas, (symbol) => guesses.get(symbol) ?? trial.valueOf(symbol));
    const impossible = symbolsOf(
      this.data.formulas,
      onGuesses.filter((formula) => valueOf(formula) === false),
    );
    const isFaulty = (field) => typeof readField(field) !== "bigint" || impossible.includes(symbolOf(field));
    markFields(this.fields, (field) => trial.hasShapes && isFaulty(field));
    this.figure.hidden = true;
    if (!trial.hasShapes) return fill(this.totals, sizesCaption(trial));
    if (this.fields.some(isFaulty)) {
      return fill(this.totals, "Change the sizes that are marked: these inputs or the assumptions rule them out.");
    }
    if (!valueOf(nonempty)) return fill(this.totals, "Cannot tell the cost of an empty input.");
    this.profile = live.map(valueOf);
    const [most, count] = [valueOf(peak), valueOf(work)];
    if ([most, count, ...this.profile].some((amount) => amount === null || amount < 0n)) {
      return fill(this.totals, "Cannot tell the cost at these sizes.");
    }
    const amounts = [tag("b.work", amountText(count, 1000n)), " multiply-adds, and ", tag("b.peak", bytesText(most))];
    const caveats = [isBound && " These are upper bounds.", isPartial && " What is not counted is listed below."];
    fill(this.totals, trial.text && `At ${trial.text}: `, amounts, " of memory at the peak.", caveats);
    if (live.length > 1 && most) this.plot(greatest(this.profile));
  }

  plot(most) {
    const count = this.profile.length;
    const columns = Math.min(count, COLUMNS);
    const edge = (column) => Math.floor((count * column) / columns);
    const steps = Array.from({ length: columns }, (_, column) => {
      const size = greatest(this.profile.slice(edge(column), edge(column + 1)));
      return `V${PLOT_HEIGHT - Number((size * BigInt(PLOT_HEIGHT)) / (most || 1n))}H${edge(column + 1)}`;
    });
    this.area.setAttribute("d", `M0 ${PLOT_HEIGHT}${steps.join("")}V${PLOT_HEIGHT}z`);
    this.scale.textContent = `Live memory from the first node to the last. The top is ${bytesText(most)}.`;
    this.figure.hidden = false;
    this.point(this.profile.indexOf(most));
  }

  point(index) {
    const { name, makes } = this.data.nodes[index];
    const reading = `${bytesText(this.profile[index])} at node ${grouped(index + 1)} of ${grouped(this.profile.length)}, `;
    this.slider.value = index;
    this.slider.setAttribute("aria-valuetext", reading + name);
    this.cursor.setAttribute("d", `M${index + 0.5} 0V${PLOT_HEIGHT}`);
    fill(this.caption, reading, link(name, makes[0]));
  }
}
