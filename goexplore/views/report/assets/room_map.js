// Draws every level's rooms. Returns a function that shows a cell's room in close-up.
function drawRoomMap(card, closeUp, archive, show) {
  const { columns, spots, ends, spotSize: [spotWidth, spotHeight], window: [left, top, width, height] } = archive.map;
  const rooms = archive.map.rooms.map(([level, room, row, column, picture, route]) => ({ level, room, row, column, picture, route }));
  const keyOf = (level, room) => `${level} ${room}`;
  const nameOf = ({ level, room }) => (level === null ? `Room ${room}` : `Level ${level}, room ${room}`);
  const roomKeyOf = (spot) => keyOf(...spots[spot][0]);
  const spotsOf = groupBy(archive.bySpot.keys(), roomKeyOf);
  const measure = offer(card.querySelector(".measure"), measuresOf(archive), draw);
  // A route that ends where it began is labelled once.
  const namedEnds = Object.entries(ends).filter(([name, place]) => name === "start" || `${place}` !== `${ends.start}`);
  let colourOf, chosen;

  // On the whole map a room is the keyboard's stop, and in the close-up each of its spots is.
  function drawSpot(spot, isCloseUp) {
    const cells = archive.bySpot.get(spot);
    const [, [x, y]] = spots[spot];
    const box = { x: x - spotWidth / 2 + 0.5, y: y - spotHeight / 4, width: spotWidth - 1, height: spotHeight / 2, rx: 2 };
    const onclick = (event) => { event.stopPropagation(); show(cells); };
    const handle = isCloseUp ? choosable(`spot ${spot}`, summary(cells, measure()), onclick) : { onclick };
    return svg("rect", { ...box, ...handle, class: "spot", "data-spot": spot, fill: colourOf(cells) }, tooltip(cells, measure()));
  }

  function drawEnd([name, [, [x, y]]]) {
    const inside = { x: Math.min(Math.max(x, left + 26), left + width - 26), y: Math.max(y - 9, top + 14) };
    return svg("text", { class: "route-end", ...inside }, name);
  }

  function drawRoom({ level, room, picture, route }, isCloseUp) {
    const key = keyOf(level, room);
    return svg(
      "svg",
      { viewBox: `${left} ${top} ${width} ${height}` },
      picture ? svg("image", { href: picture, x: left, y: top, width, height }) : [],
      (spotsOf.get(key) ?? []).map((spot) => drawSpot(spot, isCloseUp)),
      route.map((points) => svg("polyline", { class: "route", points })),
      namedEnds.filter(([, [place]]) => keyOf(...place) === key).map(drawEnd),
    );
  }

  function drawTile(room) {
    const key = keyOf(room.level, room.room);
    const style = `grid-area: ${room.row + 1} / ${room.column + 1}; aspect-ratio: ${width} / ${height}`;
    const number = html("span", { class: "number" }, room.room);
    if (!spotsOf.has(key)) return html("div", { class: "room unreached", style, title: "No cell here" }, number);
    const onclick = () => show(spotsOf.get(key).flatMap((spot) => archive.bySpot.get(spot)));
    return html("div", { class: "room", style, "data-room": key, ...choosable(`room ${key}`, nameOf(room), onclick) }, drawRoom(room), number);
  }

  function draw() {
    colourOf = colouring([...archive.bySpot.values()], measure(), card.querySelector(".scale"));
    const levels = [...groupBy(rooms, (room) => room.level)].flatMap(([level, its]) => [
      ...(level === null ? [] : [html("h4", {}, `Level ${level}`)]),
      html("div", { class: "rooms", style: `grid-template-columns: repeat(${columns}, 1fr)` }, its.map(drawTile)),
    ]);
    card.querySelector(".levels").replaceChildren(...levels);
    if (chosen) magnify(chosen);
    navigable(card.querySelector(".levels"));
  }

  function magnify(cell) {
    chosen = cell;
    const key = cell.spot === null ? null : roomKeyOf(cell.spot);
    const room = rooms.find(({ level, room }) => keyOf(level, room) === key);
    closeUp.replaceChildren(...(room ? [html("b", {}, nameOf(room)), drawRoom(room, true)] : []));
    markChosen(card.querySelectorAll(".room"), (tile) => tile.dataset.room === key);
    for (const part of [card, closeUp]) markChosen(part.querySelectorAll(".spot"), (spot) => spot.dataset.spot === String(cell.spot));
    navigable(closeUp);
  }

  draw();
  return magnify;
}
