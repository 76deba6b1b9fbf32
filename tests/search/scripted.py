"""A search whose rollouts are written out by the test, and never played."""

from archive.memory import Archive
from archive.trajectories import Segment, State
from goexplore.cells.base import Description
from goexplore.envs.spec import EnvSpec
from goexplore.search.heuristics import Planning
from goexplore.search.loop import ArchiveSearch
from goexplore.search.merge import Merge
from goexplore.search.rollouts import RolloutReport, RolloutResult, RolloutVisit
from goexplore.settings import ExploreSettings

GAME = EnvSpec(id="ALE/MontezumaRevenge-v5")


class ScriptedWorkers:
    """Their rollouts each enter the given cells, at the given steps."""

    def __init__(self, *rollouts):
        self.rollouts = list(rollouts)
        self.requests = []

    def submit(self, method, request):
        self.requests.append(request)

    def result(self, task):
        steps = self.rollouts.pop(0)
        visits = [RolloutVisit(step, cell=Description(key.encode(), None, "", 0)) for key, step in steps.items()]
        return RolloutReport([RolloutResult(bytes(30), visits)], 0)


def rooted_archive():
    archive = Archive()
    root = State(Segment(0, None, 0, b"\0"), 1, 0.0)
    archive.add_cell(b"root", None, archive.region("start", 0), root)
    archive.offer_record("score", root)
    return archive


def search_of(archive, workers=None, branches=0, **settings):
    return ArchiveSearch(archive, GAME, ExploreSettings.parse(settings), workers or ScriptedWorkers(), branches)


def heuristic(kind, archive, **settings):
    return next(each for each in search_of(archive, **settings).heuristics if isinstance(each, kind))


def proposals(heuristic, others=(), rng=None, turn=1):
    return heuristic.propose(Planning(rng, turn), iter(others))


def merge(search, origin, result):
    """Returns the cells that a rollout with this result has touched."""
    archive = search.archive
    touched = Merge(archive, search.settings, search.heuristics, archive.plan(origin, False), result).run()
    archive.finish_rollout()
    return sorted(touched, key=lambda cell: cell.id)
