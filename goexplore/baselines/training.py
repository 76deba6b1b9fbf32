"""An agent that trains alone, with its frames and scores so far."""

from collections import deque
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from archive.errors import GoExploreError
from goexplore.agents.agent import RECENT_EPISODES, Agent
from goexplore.baselines.playing import PlayRound
from goexplore.baselines.settings import TrainSettings
from goexplore.policies import checkpoint
from goexplore.policies.acting import combine
from goexplore.policies.policy import BEST_FILE, LATEST_FILE, Policy, PolicySpec


class Training:
    def __init__(self, spec: PolicySpec, settings: TrainSettings, device: torch.device) -> None:
        self._spec, self.agent = spec, Agent(spec.spaces, settings, device)
        self.frames, self._episodes = 0, 0
        self._scores: deque[float] = deque(maxlen=RECENT_EPISODES)

    def start_from(self, other: Policy) -> None:
        """Take every layer that the two networks share. The optimiser and the bonus start afresh."""
        sees_alike = _inputs(other.spec) == _inputs(self._spec)
        if other.spec.spaces != self._spec.spaces or not sees_alike:
            differing = "actions" if sees_alike else "observations"
            raise GoExploreError(f"Cannot start from a policy for {other.spec.env} that has other {differing}.")
        if other.spec.design.learner != self._spec.design.learner:
            raise GoExploreError(f"That policy was learnt by {other.spec.design.learner}. Choose the same learner.")
        self.agent.adopt(other.network)

    def advance(self, play: PlayRound) -> None:
        played = play(self.agent.briefing())
        self.agent.learn(combine([each.record for each in played]))
        for each in played:
            self.frames, self._episodes = self.frames + each.frames, self._episodes + len(each.reports)
            self._scores.extend(each.reports)

    def counters(self) -> dict[str, Any]:
        return {
            "frames": self.frames,
            "episodes": self._episodes,
            "mean": fmean(self._scores) if self._scores else None,
        }

    def has_played_enough(self) -> bool:
        """For its mean score to end the job."""
        return len(self._scores) == RECENT_EPISODES

    def save(self, directory: Path) -> None:
        for name in (BEST_FILE, LATEST_FILE):
            Policy(self._spec, self.agent.network).save(directory / name)
        checkpoint.save(directory, self.agent, self.counters() | {"scores": list(self._scores)})

    def load(self, directory: Path) -> None:
        notes = checkpoint.load(directory, self.agent)
        self.frames, self._episodes = notes["frames"], notes["episodes"]
        self._scores.extend(notes["scores"])


def _inputs(spec: PolicySpec) -> tuple[object, ...]:
    """A game's chosen bytes are in its description even when it is seen as pixels."""
    senses = spec.senses
    chosen_bytes = (senses.ram_bytes, senses.ram_gaps) if senses.obs == "ram" else None
    return senses.obs, senses.view_shape, senses.categories, chosen_bytes
