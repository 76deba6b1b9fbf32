const THUMBNAILS_AT_ONCE = 24;
const ORDERS = [
  { name: "an even sample", compare: () => 0 },  // they are stored shuffled
  { name: "the highest scores", compare: byMerit },
  { name: "the newest cells", compare: (a, b) => b.id - a.id },
  { name: "the longest way there", compare: (a, b) => b.length - a.length },
  { name: "the most visits", compare: (a, b) => b.seen - a.seen },
  { name: "the fewest visits", compare: (a, b) => a.seen - b.seen },
];

function readArchive(section) {
  const stored = JSON.parse(section.querySelector("script").textContent);
  const cells = stored.cells.map(([id, [score, length, seen, chosen, foundAt], values, spot]) => (
    { id, score, length, seen, chosen, foundAt, values, spot, picture: stored.pictures[id] }
  ));
  return { ...stored, cells, bySpot: groupBy(cells.filter((cell) => cell.spot !== null), (cell) => cell.spot) };
}

// Returns a function that marks a cell's picture.
function drawGallery(card, archive, show) {
  const pictured = archive.cells.filter((cell) => cell.picture);
  const order = offer(card.querySelector(".order"), ORDERS, () => draw(THUMBNAILS_AT_ONCE));
  const thumbnail = (cell) =>
    html(
      "button",
      { "data-key": `picture ${cell.id}`, onclick: () => show([cell]) },
      html("img", { src: cell.picture, alt: `Cell ${cell.id}` }),
      `score ${written(cell.score)}`,
      html("br"),
      counted(cell.length, "step"),
    );

  const thumbnails = card.querySelector(".thumbnails");
  let chosen;

  function mark(cell) {
    chosen = cell;
    markChosen(thumbnails.children, (button) => button.dataset.key === `picture ${cell?.id}`);
  }

  function draw(count) {
    thumbnails.replaceChildren(...pictured.toSorted(order().compare).slice(0, count).map(thumbnail));
    mark(chosen);
    const more = card.querySelector(".more");
    more.hidden = count >= pictured.length;
    more.onclick = () => {
      draw(2 * count);
      thumbnails.children[count].focus();
    };
  }

  draw(THUMBNAILS_AT_ONCE);
  return mark;
}

function drawArchive(section) {
  const archive = readArchive(section);
  const part = (name) => section.querySelector(`.${name}`);
  const markers = [
    archive.map && drawRoomMap(part("room-map"), part("close-up"), archive, show),
    part("heat-map") && drawHeatMap(part("heat-map"), archive, show),
    part("gallery") && drawGallery(part("gallery"), archive, show),
  ];
  const withNeighbours = (cell) => archive.bySpot.get(cell.spot) ?? [cell];

  // Shows one of these cells: the one given, or else the best that has a picture.
  function describe(cells, wanted) {
    const group = cells.toSorted(byMerit);
    const cell = wanted ?? group.find((each) => each.picture) ?? group[0];
    part("cell-id").value = cell.id;
    part("cell").replaceChildren(...describeCell(cell, group, archive, show));
    for (const mark of markers) mark?.(cell);
  }

  function show(cells, wanted) {
    keepingFocus(section, () => describe(cells, wanted));
    part("cell-panel").classList.add("open");
    if (part("views").contains(document.activeElement)) document.activeElement.scrollIntoView({ block: "nearest" });
  }

  part("close").onclick = () => part("cell-panel").classList.remove("open");
  part("cell-id").onchange = ({ target }) => {
    const cell = archive.cells.find(({ id }) => id === Number(target.value));
    if (cell) show(withNeighbours(cell), cell);
    else part("cell").replaceChildren(html("p", { class: "note" }, "This page lists no cell with that id."));
  };
  describe(withNeighbours(archive.cells[0]), archive.cells[0]);
}

document.querySelectorAll(".archive").forEach(drawArchive);
