"""The episodes of `robustify`. They often take up from a failure: a little before it, or after it with a life fewer."""

from typing import Any

from goexplore.agents.sparse import LEG, PHASE, PHASES
from goexplore.cells.base import DYING
from goexplore.cells.catalogue import cells_to_count
from goexplore.training.collector import Step
from robustify.curriculum import Start
from robustify.env import BackwardEnv, BackwardEpisode
from robustify.progress import identify
from robustify.settings import RobustifySettings
from robustify.setup import Setup

_SAVE_EVERY = 12  # steps
_SAVES_KEPT = 4  # So a retry goes back by up to 48 steps.
_LONGEST_DEATH = 100  # steps
_LONGEST_IDLE = 32  # steps
_RETIMED_SHARE = 0.5  # This share of starts meet the next hazard at another moment.


class RetryingEnv(BackwardEnv):
    _settings: RobustifySettings

    def __init__(self, setup: Setup, number: int, seed: int) -> None:
        spec = setup.spec
        settings = setup.settings
        super().__init__(spec, settings, number, seed)
        self._cells = setup.progress_cells()
        if settings.counts_cells:
            self._counted = cells_to_count(setup.env_spec, spec.preprocessor.parts, settings.knowledge, settings.cells)
        self._clock = setup.findings.clock
        self._is_privileged = spec.is_privileged
        self._trail: list[Start] = []  # the latest states of this episode
        self._last_failure: list[Start] = []  # the trail that led to it

    def reset(self) -> None:
        """Waiting out a death takes many frames, so recoveries are left until deaths are rare."""
        settings = self._settings
        failed = self.episode if self.episode and self.episode.has_failed else None
        recovery_share = 0.0
        if failed:
            self._last_failure = self._trail
            recovery_share = settings.recovery_share * self.plan.stages[failed.stage].mastery
        self._trail = []
        draw = self.rng.random()
        if self._last_failure and draw < settings.retry_share:
            self._retry()
        elif not (failed and draw < settings.retry_share + recovery_share and self._recover(failed)):
            super().reset()
            # Setting the clock may doom one who starts beside a hazard, so such an episode moves no window.
            if self.episode and self.rng.random() < _RETIMED_SHARE and self._shift_clock():
                self.episode.start = None
        self.tell()

    def step(self, action: Any) -> Step:
        if self.episode and self.episode.steps % _SAVE_EVERY == 0 and self._settings.retry_share:
            self._trail = [*self._trail, self._here(self.episode)][-_SAVES_KEPT:]
        step = super().step(action)
        self.tell()
        return step

    def tell(self) -> None:
        """Put the privileged information in the latest frame."""
        if self._is_privileged and self.episode:
            frames = self.obs.frames.copy()
            frames[-1, PHASE] = self._clock.phase(self.simulator) if self._clock else 0
            frames[-1, LEG] = self.episode.course.route.segments[self.episode.tracker.segment].leg
            self.obs = self.obs._replace(frames=frames)

    def _retry(self) -> None:
        """Frames then go to the places where the policy fails, in states that it really comes to."""
        trail = self._last_failure
        chosen = self.rng.integers(max(len(trail) - 1, 1))  # The last may already be doomed.
        self.start(trail[chosen])
        if self.rng.random() < _RETIMED_SHARE:
            # Some hazards keep a time of their own, so half of these stand still even where there is a clock to set.
            is_shifted = self.rng.random() < 0.5 and self._shift_clock()
            if not is_shifted and not self._idle():
                self.start(trail[chosen])
        self._trail = trail[:chosen]

    def _shift_clock(self) -> bool:
        """Meet a hazard at another moment, for no frames. Says whether there is a clock to set."""
        if self._clock:
            self._clock.set_phase(self.simulator, int(self.rng.integers(PHASES)))
        return bool(self._clock)

    def _idle(self) -> bool:
        """Stand for a while, to meet a hazard at another moment. Says whether that left the player where it was."""
        cell = identify(self._cells, self.simulator)
        for _ in range(0 if cell in (None, DYING) else self.rng.integers(1, _LONGEST_IDLE)):
            points = self.play(self.eval_config.controls.noop)
            if points or self.done or identify(self._cells, self.simulator) != cell:
                return False
        return True

    def _recover(self, failed: BackwardEpisode) -> bool:
        """Play on, as an evaluation does. No demonstration shows the way on from a death or a wrong turn."""
        for _ in range(_LONGEST_DEATH if self._cells else 0):
            if self.done or identify(self._cells, self.simulator) not in (None, DYING):
                break
            self.play(self.eval_config.controls.noop)
        failed.tracker.is_adrift = True
        episode = self._begin(failed.stage, failed.tracker)
        has_died = failed.steps < failed.deadline
        if has_died and not self.done:  # It is another way into the stage, and one that need not be waited for again.
            self.reports.append(self._here(episode))
        return not self.done
