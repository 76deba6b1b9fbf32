"""A region that has gained nothing for a while is stuck, and keeps other states of its cells too, as their twins."""

from archive.memory import Cell
from archive.trajectories import State
from goexplore.search.guides import CYCLE
from goexplore.search.heuristics import Heuristic, Planning, Proposals
from goexplore.search.merge import PATIENCE
from goexplore.search.rollouts import RolloutVisit, short_rollout

STUCK_AFTER = 60  # rollouts without a new cell

_RENEW_AFTER = 3 * STUCK_AFTER
_OUTLIVING_EVERY = 4  # Of the rollouts that may play past a death, these keep all of their steps, as dying is slow.
_PHASE_STEPS = 8
_SELDOM_SEEN = 0.2  # of its region's rollouts


class Twins(Heuristic):
    def propose(self, planning: Planning, others: Proposals) -> Proposals:
        """It only changes the others' plans."""
        counters = self.archive.counters
        for cell, plan in others:
            region = cell.region
            region.is_refined |= region.idle >= STUCK_AFTER and not counters.resolution
            if region.is_refined:
                plan["refines"] = True
                outlives = self.search.plays_past_deaths(region) and (counters.rollouts + 1) % _OUTLIVING_EVERY == 0
                # What holds up a game is a precise move, which needs many short tries.
                if self.search.env_spec.traits.holds_actions and not outlives:
                    plan["steps"] = short_rollout(self.settings)
            # Screens have no twins. But once their atoms are forgotten, those with other timing can become cells.
            if (region.idle + 1) % _RENEW_AFTER == 0:
                region.safe_atoms = 0
            yield cell, plan

    def twin_suffixes(self, cell: Cell, visit: RolloutVisit, state: State) -> list[bytes]:
        """First for another spot within the cell, and then for another phase of the hazards' cycle.

        The quickest way to a cell may always meet a moving hazard at a bad moment.
        """
        region = cell.region
        suffixes = [visit.detail] if visit.detail and region.is_refined else []
        if region.idle >= STUCK_AFTER and region.is_deadly and not visit.cell.atoms:
            # Where little of a room can be reached, all of that is often seen.
            is_at_the_border = cell.seen <= _SELDOM_SEEN * region.chosen or region.idle >= PATIENCE
            if is_at_the_border:
                suffixes.append(bytes([state.length % CYCLE // _PHASE_STEPS]))
        return suffixes
