const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// The attributes of a mark that can be chosen. Its `key` finds it again once it has been redrawn.
const choosable = (key, label, onclick) => ({ role: "button", tabindex: -1, "aria-label": label, "data-key": key, onclick });

// A drawing may have thousands of marks, so it is one stop for Tab, and the arrow keys move within it.
function navigable(drawing) {
  const marks = () => [...drawing.querySelectorAll("[role=button]")];
  const centre = (mark) => {
    const { x, y, width, height } = mark.getBoundingClientRect();
    return [x + width / 2, y + height / 2];
  };
  (drawing.querySelector(".chosen[role=button]") ?? marks()[0])?.setAttribute("tabindex", 0);
  drawing.onkeydown = (event) => {
    const [arrow, here] = [ARROWS[event.key], event.target];
    if (event.key === "Enter" || event.key === " ") here.dispatchEvent(new MouseEvent("click"));
    else if (!arrow) return;
    event.preventDefault();
    if (!arrow) return;
    const [x, y] = centre(here);
    const ahead = marks().flatMap((mark) => {
      const [across, down] = centre(mark).map((at, axis) => at - [x, y][axis]);
      const [along, aside] = [across * arrow[0] + down * arrow[1], Math.abs(across * arrow[1] + down * arrow[0])];
      return along > 1 ? { mark, distance: along + 3 * aside } : [];
    });
    const next = ahead.sort((a, b) => a.distance - b.distance)[0]?.mark;
    if (!next) return;
    here.setAttribute("tabindex", -1);
    next.setAttribute("tabindex", 0);
    next.focus();
  };
}

function keepingFocus(section, redraw) {
  const key = document.activeElement.dataset.key;
  redraw();
  if (key) section.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
}

// Marks those that hold the cell that is shown.
function markChosen(marks, holdsIt) {
  for (const mark of marks) mark.classList.toggle("chosen", holdsIt(mark));
}
