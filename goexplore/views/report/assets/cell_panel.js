const MOST_NEIGHBOURS = 12;
const byMerit = (a, b) => b.score - a.score || a.length - b.length || a.id - b.id;

function pictureOf(cell, archive) {
  const standIn = cell.picture ? cell : archive.bySpot.get(cell.spot)?.find((other) => other.picture);
  if (!standIn) return html("figure", { class: "note" }, "No picture on this page.");
  const caption = `No picture of its own. This is cell ${standIn.id}, at the same spot.`;
  return html(
    "figure",
    {},
    html("img", { src: standIn.picture, alt: `Cell ${standIn.id}` }),
    standIn === cell ? [] : html("figcaption", { class: "note" }, caption),
  );
}

// `group` holds the cells under the mark that was clicked, the best first.
function describeCell(cell, group, archive, show) {
  const facts = [
    ["Score", cell.score],
    ["Steps", cell.length],
    ["Visits", cell.seen],
    ["Times chosen", cell.chosen],
    ["Found at frame", cell.foundAt],
  ];
  const features = cell.values.flatMap((value, at) => (value === null ? [] : html("li", {}, `${archive.names[at]} = ${value}`)));
  const button = (other) =>
    html("button", { "aria-pressed": other === cell, "data-key": `cell ${other.id}`, onclick: () => show(group, other) }, other.id);
  const heading = group.length > MOST_NEIGHBOURS ? `The best of ${written(group.length)} cells here:` : "Cells here:";
  return [
    html(
      "div",
      { class: "portrait" },
      pictureOf(cell, archive),
      html("dl", {}, facts.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, written(value))))),
    ),
    html("ul", { class: "features" }, features),
    html("code", { class: "command" }, `${archive.replay} --cell ${cell.id} -o cell-${cell.id}.mp4`),
    group.length > 1 ? html("p", { class: "neighbours note" }, heading, group.slice(0, MOST_NEIGHBOURS).map(button)) : "",
  ];
}
