"""Where returning is by replay, half of the rollouts go to the atom, or single fact, that the fewest have shown.

Cells multiply, so the few that show a door newly open are lost among those that only combine old facts anew.
"""

from dataclasses import dataclass, field

from archive.memory import RolloutPlan
from goexplore.search.heuristics import Heuristic, Planning, Proposals
from goexplore.search.merge import Merge

_MOST_ATOMS = 5000


@dataclass
class _Known:
    detail: int = 0  # of the cells that these are of
    # By atom: the rollouts that have shown it or started from it, and the key of the nearest cell that shows it.
    counts: dict[str, int] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)


class RareAtoms(Heuristic):
    def _setup(self) -> None:
        self._known = self.archive.state_of("rare_atoms", _Known)
        detail = self.archive.counters.detail
        if self._known.detail != detail:
            vars(self._known).update(vars(_Known(detail)))

    def observe(self, merge: Merge) -> None:
        known = self._known
        cells = self.archive.cells
        nearest = {atom: visit for visit in reversed(merge.result.visits) for atom in visit.atoms}
        for atom, visit in nearest.items():
            if atom not in known.counts and len(known.counts) >= _MOST_ATOMS:
                continue
            known.counts[atom] = known.counts.get(atom, 0) + 1
            held = bytes.fromhex(known.keys.setdefault(atom, visit.cell.key.hex()))
            if cells[visit.cell.key].state.length < cells[held].state.length:
                known.keys[atom] = visit.cell.key.hex()

    def propose(self, planning: Planning, others: Proposals) -> Proposals:
        counts = self._known.counts
        for other in others:
            yield other
            if counts:
                _, atom = min(zip(counts.values(), counts, strict=True))
                counts[atom] += 1
                yield self.archive.cells[bytes.fromhex(self._known.keys[atom])], RolloutPlan()
