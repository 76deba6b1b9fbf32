"""A worker of `solve`. Beside playing episodes, it searches layouts and replays their solutions."""

import time
from functools import cached_property, partial

from archive.trajectories import Actions
from goexplore import watchdog
from goexplore.crashes import note_crash
from goexplore.limits import Allowance
from goexplore.policies.env import PolicyEnv
from goexplore.training.collector import Collector
from robustify.demo import Demo, record
from robustify.solving.env import SolveEnv
from robustify.solving.goal_archive import GoalArchive
from robustify.solving.rarity import Rarity
from robustify.solving.search import Finding, LayoutSearch, SearchAim, SearchRequest, SolveTask
from robustify.solving.settings import SolveSettings

_FRAMES_A_TASK = 1000  # A search pauses after this many, so that a job can stop soon.


class SolveWorker(Collector):
    def __init__(self, task: SolveTask, settings: SolveSettings) -> None:
        super().__init__(task.spec, partial(SolveEnv, task, settings, GoalArchive(), Rarity()))
        self._task = task
        self._search: LayoutSearch | None = None

    @cached_property
    def _env(self) -> PolicyEnv:
        return PolicyEnv(self._task.spec.eval_config, self._task.spec.preprocessor)

    def search(
        self, request: SearchRequest, guide: bytes | None, aim: SearchAim, most_frames: int, allowance: Allowance
    ) -> tuple[Finding | None, int, int]:
        """Begins that search, or goes on with it.

        Returns what it found if it is over, the frames just used, and how many of those were replayed.
        """
        search = self._search if self._search and self._search.request == request else None
        self._search = None
        before = search.frames if search else 0
        replayed_before = search.replayed_frames if search else 0
        try:
            with watchdog.giving_up_after(allowance.deadline - time.time()):
                search = search or LayoutSearch(self._task, self._env, request, guide, most_frames)
                while not (finding := search.advance(aim, allowance.less(search.frames - before))):
                    if allowance.at_most(_FRAMES_A_TASK).is_spent(search.frames - before):
                        self._search = search
                        break
        except watchdog.TimeIsUp:
            finding = None
        except Exception as error:
            actions = vars(error).get("actions") or ()
            note_crash(error, self._env.eval_config.env_spec.but(seed=request.seed), actions)
            raise
        if not search:
            return None, 0, 0
        return finding, search.frames - before, search.replayed_frames - replayed_before

    def replay(self, seed: int, actions: Actions) -> Demo:
        return record(self._env, seed, actions, most_starts=self._task.start_points)
