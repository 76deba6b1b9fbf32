"""One round of training after another. Workers play the next round while the learner learns from the last."""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from goexplore.agents.agent import Agent
from goexplore.policies import checkpoint, policy
from goexplore.policies.acting import Played, combine
from goexplore.policies.policy import Policy, PolicySpec
from goexplore.workers.pool import Pool, Task
from robustify.course import Course
from robustify.curriculum import Curriculum, Stage, cut_into_stages
from robustify.imitation import Imitation, as_experience
from robustify.settings import RobustifySettings
from robustify.trials import Trial, Trials

_GAMES_A_STAGE, _LEAST_GAMES, _MOST_GAMES = 8, 32, 128
_STARTS_A_GAME = 2  # planned for each round


class Training:
    def __init__(
        self, spec: PolicySpec, courses: Sequence[Course], settings: RobustifySettings, device: torch.device
    ) -> None:
        self._spec, self._courses, self._settings = spec, courses, settings
        self.agent = Agent(spec.spaces, settings, device)
        self.agent.adapt(torch.from_numpy(np.concatenate([course.glances for course in courses])))
        self._average = deepcopy(self.agent.network).requires_grad_(False)
        self._learnt = nn.ModuleDict({"agent": self.agent, "average": self._average})
        self.curriculum, self.trials = Curriculum(cut_into_stages(courses, settings), settings), Trials()
        shown = as_experience(courses, self.curriculum.stages, spec.spaces.view_shape[0], settings)
        self.agent.learner.keep_demonstration(shown)
        self.games = settings.games or min(max(_GAMES_A_STAGE * len(self.curriculum.stages), _LEAST_GAMES), _MOST_GAMES)
        self.frames, self._rounds = 0, 0
        self._tasks: list[Task] = []

    def advance(self, pool: Pool) -> None:
        settings, network = self._settings, self.agent.network
        rng = np.random.default_rng([settings.seed, self._rounds])
        if not self._rounds:
            self.frames += self._imitation.probing_frames
            for _ in range(settings.warm_up):
                self.agent.learner.descent.step(self._imitation.loss(self.curriculum.stages, rng))
        if not self._tasks:
            self._submit(pool, [[None] * len(games) for games in np.array_split(range(self.games), pool.size)], rng)
        played: list[Played] = [pool.result(task) for task in self._tasks]
        self.frames += sum(each.frames for each in played)
        self._rounds += 1
        self.curriculum.record(report for each in played for report in each.reports)
        self._submit(pool, [each.paused for each in played], rng)

        experience = combine([each.record for each in played])
        self.agent.learn(experience, lambda: self._imitation.loss(self.curriculum.stages, rng))
        # Early on, the average reaches back over only a fifth of the updates, so as not to lag.
        share = 1 / min(settings.averaging, 1 + self._rounds / 5)
        for average, weights in zip(self._average.parameters(), network.parameters(), strict=True):
            average.lerp_(weights.detach(), share)

    def hold_trial(self, pool: Pool) -> Trial:
        saved = self._policy().to_bytes()
        tasks = [pool.submit("examine", saved, seed) for seed in self.trials.seeds(self._settings.trial_episodes)]
        trial = self.trials.add([pool.result(task) for task in tasks], self.frames)
        self.frames = trial.frames
        return trial

    def standing(self) -> dict[str, float | None]:
        latest = self.trials.done[-1] if self.trials.done else None
        return {
            "frames": self.frames,
            "steps_left": self.curriculum.steps_left,
            "success": latest.success if latest else None,
            "mean_score": latest.mean if latest else None,
        }

    def save(self, directory: Path) -> None:
        """The policies go first, so that a checkpoint never names a best one that was not written."""
        best = self.trials.best
        self._policy().save(directory / policy.LATEST_FILE)
        if best is None or best.frames == self.frames:
            self._policy().save(directory / policy.BEST_FILE)
        notes = {
            "frames": self.frames,
            "rounds": self._rounds,
            "stages": [stage.model_dump() for stage in self.curriculum.stages],
            "trials": self.trials.model_dump(),
        }
        checkpoint.save(directory, self._learnt, notes)

    def load(self, directory: Path) -> None:
        notes = checkpoint.load(directory, self._learnt)
        self.frames, self._rounds = notes["frames"], notes["rounds"]
        self.curriculum = Curriculum([Stage.model_validate(stage) for stage in notes["stages"]], self._settings)
        self.trials = Trials.model_validate(notes["trials"])

    @cached_property
    def _imitation(self) -> Imitation:
        """Made when first needed, as it tries every action at every step of the demonstrations."""
        return Imitation(self.agent.network, self._spec, self._courses, self._settings)

    def _policy(self) -> Policy:
        return Policy(self._spec, self._average)

    def _submit(self, pool: Pool, paused: Sequence[Sequence[object]], rng: np.random.Generator) -> None:
        settings, briefing = self._settings, self.agent.briefing()
        self._tasks = []
        for number, episodes in enumerate(paused, start=1):
            plan = self.curriculum.plan(_STARTS_A_GAME * len(episodes), rng)
            seed = [settings.seed, self._rounds, number]
            self._tasks.append(pool.submit("play", briefing, episodes, plan, settings.steps, seed))
