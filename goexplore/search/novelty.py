"""The rules for downscaled cells, whose novelty atoms decide which screens are kept, and which area each is in."""

from collections.abc import Iterable

from archive.memory import Archive, Cell, Region
from goexplore.cells.base import Description
from goexplore.cells.downscale import boxes_changed, is_another_scene

LONGEST_TRANSITION = 2  # steps. A game that flickers for longer must still have cells.


class Screener:
    """It lives in a worker, and passes over the screens of one rollout that are not worth a snapshot."""

    def __init__(self, start: Description) -> None:
        self._last = start
        self._cuts_in_a_row = 0
        self.shown = 0  # The atoms since the last reward.

    def admits(self, screen: Description) -> bool:
        """Between two rooms the screen may be blank, or lag behind RAM. That would look like an area of its own."""
        is_cut = screen.area != self._last.area or is_another_scene(screen.atoms, self._last.atoms)
        self._last = screen
        self._cuts_in_a_row = self._cuts_in_a_row + 1 if is_cut else 0
        if 0 < self._cuts_in_a_row <= LONGEST_TRANSITION or not screen.atoms & ~self.shown:
            return False
        self.shown |= screen.atoms
        return True


def claim_atoms(archive: Archive, region: Region, atoms: int, safe: bool) -> int | None:
    """Note a screen's atoms, and return the number of one that was new.

    A player's positions and an enemy's then add up, where whole screens would multiply them. A state that
    may be doomed does not keep a safe one out.
    """
    new = atoms & ~(region.safe_atoms if safe else region.atoms)
    if not new:
        return None
    region.atoms |= atoms
    if safe:
        region.safe_atoms |= atoms
    archive.changes.regions.add(region)
    return new.bit_length() - 1


def shown_again(archive: Archive, region: Region, screens: Iterable[int]) -> set[Cell]:
    """The region's cells whose own atom is in one of these screens. Whole screens too seldom recur to count."""
    shown = 0
    for atoms in screens:
        if not is_another_scene(atoms, archive.looks[region.area]):
            shown |= atoms
    return {cell for cell in archive.cells_in[region] if cell.atom is not None and shown >> cell.atom & 1}


def area_of_screen(archive: Archive, screen: Description, came_from: Region | None) -> str:
    """The area that it came from if that looks alike, or else the most alike, or else a new one."""

    def fits(area: str) -> bool:
        return area.startswith(screen.area) and not is_another_scene(screen.atoms, archive.looks[area])

    if came_from and fits(came_from.area):
        return came_from.area
    fitting = [(boxes_changed(screen.atoms, look), area) for area, look in archive.looks.items() if fits(area)]
    return min(fitting)[1] if fitting else archive.add_area(screen.atoms, prefix=screen.area)
