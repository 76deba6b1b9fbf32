const MOST_BINS = 64;
const PIXELS_A_TICK = [70, 32];  // across, and up

// Divides a quantity's values among at most MOST_BINS bins, each with a label. A range's label is its least value.
function binning(values) {
  const distinct = [...new Set(values)];
  if (distinct.every((value) => typeof value === "number")) {
    const areWhole = distinct.every(Number.isInteger);
    const rough = Math.max((greatest(distinct) - least(distinct)) / (MOST_BINS - 2), areWhole ? 1 : 0) || 1;
    const power = 10 ** Math.floor(Math.log10(rough));
    const width = power * ([1, 2, 5].find((multiple) => power * multiple >= rough) ?? 10);
    const first = Math.floor(least(distinct) / width);
    const binOf = (value) => Math.floor(value / width) - first;
    const labels = Array.from({ length: binOf(greatest(distinct)) + 1 }, (_, bin) => written((first + bin) * width));
    return { binOf, labels, areRanges: !areWhole || width > 1 };
  }
  const labels = distinct.map(String).sort();
  const bins = new Map(labels.map((label, bin) => [label, Math.min(bin, MOST_BINS - 1)]));
  if (labels.length > MOST_BINS) labels.splice(MOST_BINS - 1, Infinity, "all others");
  return { binOf: (value) => bins.get(String(value)), labels };
}

// Returns a function that marks a cell's box.
function drawHeatMap(card, archive, show) {
  const [left, bottom] = [96, 46];
  const holder = card.querySelector(".plot");
  const cellsOf = new WeakMap();
  let chosen, width;
  const features = archive.names.map((name, at) => ({ name, of: (cell) => cell.values[at] ?? null }));
  const varies = ({ of }) => archive.cells.some((cell) => of(cell) !== of(archive.cells[0]));
  const quantities = [
    ...features.filter(varies),
    { name: "steps from the start", of: (cell) => cell.length },
    { name: "score", of: (cell) => cell.score },
    { name: "frame first reached", of: (cell) => cell.foundAt },
  ].sort((a, b) => varies(b) - varies(a));
  const [x, y] = ["x", "y"].map((name) => quantities.findIndex((quantity) => quantity.name === name));
  const hasPosition = x >= 0 && y >= 0;
  const across = offer(card.querySelector(".across"), quantities, draw, hasPosition ? x : 0);
  const up = offer(card.querySelector(".up"), quantities, draw, hasPosition ? y : 1);
  const measure = offer(card.querySelector(".measure"), measuresOf(archive), draw);

  function ticks({ labels, areRanges }, most, positionOf) {
    const every = Math.ceil(labels.length / most);
    const shortened = (label) => (label.length > 11 ? `${label.slice(0, 10)}…` : label);
    return labels.flatMap((label, bin) => (bin % every ? [] : svg("text", positionOf(areRanges ? bin : bin + 0.5), shortened(label))));
  }

  function draw() {
    const axes = [across(), up()];
    width = holder.clientWidth;  // so that its labels keep their size on any screen
    const height = Math.min(400, width);
    const cells = archive.cells.filter((cell) => axes.every(({ of }) => of(cell) !== null));
    if (!cells.length) return holder.replaceChildren("No cell has both of these.");
    const [columns, rows] = axes.map(({ of }) => binning(cells.map(of)));
    const [boxWidth, boxHeight] = [(width - left) / columns.labels.length, (height - bottom) / rows.labels.length];
    const boxes = groupBy(cells, (cell) => columns.binOf(axes[0].of(cell)) * MOST_BINS + rows.binOf(axes[1].of(cell)));
    const colourOf = colouring([...boxes.values()], measure(), card.querySelector(".scale"));
    const drawBox = ([box, its]) => {
      const corner = { x: left + Math.floor(box / MOST_BINS) * boxWidth, y: height - bottom - ((box % MOST_BINS) + 1) * boxHeight };
      const look = { class: "box", width: boxWidth, height: boxHeight, fill: colourOf(its) };
      const label = `${axes[0].name} ${columns.labels[Math.floor(box / MOST_BINS)]}, ${axes[1].name} ${rows.labels[box % MOST_BINS]}`;
      const rect = svg("rect", { ...corner, ...look, ...choosable(`box ${box}`, label, () => show(its)) }, tooltip(its, measure()));
      cellsOf.set(rect, its);
      return rect;
    };
    const plot = svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}` },
      svg("rect", { class: "ground", x: left, width: width - left, height: height - bottom }),
      [...boxes].map(drawBox),
      ticks(columns, (width - left) / PIXELS_A_TICK[0], (at) => ({ x: left + at * boxWidth, y: height - bottom + 16 })),
      ticks(rows, (height - bottom) / PIXELS_A_TICK[1], (at) => ({ class: "row", x: left - 6, y: height - bottom - at * boxHeight })),
      svg("text", { x: (left + width) / 2, y: height - 6 }, axes[0].name),
      svg("text", { transform: `translate(12 ${(height - bottom) / 2}) rotate(-90)` }, axes[1].name),
    );
    holder.replaceChildren(plot);
    mark(chosen);
    navigable(holder);
  }

  function mark(cell) {
    chosen = cell;
    markChosen(holder.querySelectorAll(".box"), (box) => cellsOf.get(box).includes(cell));
  }

  draw();
  addEventListener("resize", () => holder.clientWidth !== width && draw());
  return mark;
}
