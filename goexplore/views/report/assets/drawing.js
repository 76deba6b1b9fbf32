// Elements are built only with these two, which treat every string as text and never as markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) element.append(child);
  return element;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const numbers = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 12 });
const written = (value) => (typeof value === "number" ? numbers.format(value) : (value ?? "none"));
const counted = (count, noun) => `${written(count)} ${noun}${count === 1 ? "" : "s"}`;

// Math.max(...values) overflows the stack on a large archive.
const greatest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const total = (values) => values.reduce((a, b) => a + b, 0);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Fills a <select> with the choices' names, and returns a function that gives the chosen one.
function offer(select, choices, onChange, first = 0) {
  select.append(...choices.map((choice) => html("option", {}, choice.name)));
  select.selectedIndex = first;
  select.onchange = onChange;
  return () => choices[select.selectedIndex];
}

const MEASURES = [
  { name: "visits", isCount: true, of: (cells) => total(cells.map((cell) => cell.seen)) },
  { name: "times chosen", isCount: true, of: (cells) => total(cells.map((cell) => cell.chosen)) },
  { name: "number of cells", isCount: true, of: (cells) => cells.length },
  { name: "best score", of: (cells) => greatest(cells.map((cell) => cell.score)) },
  { name: "frame first reached", of: (cells) => least(cells.map((cell) => cell.foundAt)) },
];
// A run that has failed its replay has no scores.
const measuresOf = ({ cells }) => MEASURES.filter(({ name }) => name !== "best score" || cells[0].score !== null);
const RAMP = [[84, 58, 183], [182, 54, 160], [240, 96, 80], [252, 170, 50], [250, 245, 110]];

// Draws the legend, and returns a function from a group of cells to its colour. Counts are on a logarithmic scale.
function colouring(groups, measure, legend) {
  const values = groups.map(measure.of);
  const [low, high] = [least(values), greatest(values)];
  const stretch = measure.isCount ? Math.log1p : (value) => value;
  const gradient = `linear-gradient(to right, ${RAMP.map((colour) => `rgb(${colour})`)})`;
  const kind = measure.isCount ? " (logarithmic)" : "";
  legend.replaceChildren(written(low), html("span", { style: `background: ${gradient}` }), written(high), kind);
  return (cells) => {
    const at = ((stretch(measure.of(cells)) - stretch(low)) / (stretch(high) - stretch(low) || 1)) * (RAMP.length - 1);
    const below = Math.min(Math.floor(at), RAMP.length - 2);
    const mixed = RAMP[below].map((part, primary) => part + (RAMP[below + 1][primary] - part) * (at - below));
    return `rgb(${mixed.map(Math.round)})`;
  };
}

const summary = (cells, measure) => `${counted(cells.length, "cell")}; ${measure.name}: ${written(measure.of(cells))}`;
const tooltip = (cells, measure) => svg("title", {}, summary(cells, measure));
