"""Telling how training is going: on the terminal, and in TensorBoard."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from goexplore.jobs import Observer
from goexplore.policies.board import Board
from goexplore.quantities import format_score
from robustify.curriculum import Stage
from robustify.setup import Setup
from robustify.trials import Trial


def describe(stages: Sequence[Stage]) -> list[str]:
    """Such as "3: 110→144 85%": the stage, its start point, its goal and its success rate."""
    rates = ("" if stage.success_rate is None else f" {stage.success_rate:.0%}" for stage in stages)
    return [
        f"{number}: {stage.start}→{stage.goal}{rate}"
        for number, (stage, rate) in enumerate(zip(stages, rates, strict=True), start=1)
    ]


class Reporter:
    def __init__(self, directory: Path, setup: Setup, frames: int, observer: Observer) -> None:
        self._directory, self._setup, self._observer = directory, setup, observer
        self.board = Board(directory, frames)
        self._stalled: set[int] = set()

    def close(self) -> None:
        self.board.close()

    def note_stages(self, stages: Sequence[Stage], frames: int) -> None:
        for number, stage in enumerate(stages, start=1):
            self.board.add(
                {f"start_point/{number:03}": stage.start, f"success_rate/{number:03}": stage.success_rate}, frames
            )
            if stage.setbacks < self._setup.settings.stall_after:
                self._stalled.discard(number)
            elif number not in self._stalled:
                self._stalled.add(number)
                self._observer.say(self._stall(number, stage))

    def note_trial(self, trial: Trial, is_best: bool, stages: Sequence[Stage]) -> None:
        self.board.add({"evaluation/mean_score": trial.mean, "evaluation/success": trial.success}, trial.frames)
        self._observer.say(
            f"Evaluation: a mean of {format_score(trial.mean)}; {trial.success:.0%} match the demonstration."
            f"{' This is now the best policy.' if is_best else ''}\nStages {' | '.join(describe(stages))}"
        )

    def _stall(self, number: int, stage: Stage) -> str:
        area = self._setup.courses[stage.course].areas[stage.start]
        return (
            f"Stage {number} has stalled at step {stage.start}{f' ({area})' if area else ''}: "
            f"few of its last {stage.setbacks:,} episodes succeeded. To watch some:\n"
            f"  goexplore replay {shlex.quote(str(self._directory))} --stage {number} -o stall.mp4"
        )
