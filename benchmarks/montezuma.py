"""What `evaluate` cannot say about an episode of Montezuma's Revenge, as it never reads RAM."""

from pathlib import Path
from statistics import fmean, median
from typing import Any

from goexplore.api.evaluate import read_policy
from goexplore.cells.montezuma_revenge import LEVEL, ROOM, TIME_IS_UP, TREASURE_ROOM, TREASURE_TIMER
from goexplore.policies.evaluation import Evaluator
from goexplore.training.device import torch_threads

_TOGETHER = 10


def evaluate(directory: Path, episodes: int) -> dict[str, Any]:
    """The same episodes. One that falls into the treasure-room bug keeps only its points from before that."""
    evaluator, played = Evaluator(read_policy(directory, latest=False)[0]), []
    for first in range(0, episodes, _TOGETHER):
        seeds, fair = range(first, min(first + _TOGETHER, episodes)), dict[int, float]()
        with torch_threads(1):
            for results in evaluator.play_together(seeds):
                rams = [game.simulator.ram for game in evaluator.games[: len(seeds)]]
                for row, ram in enumerate(rams):
                    if (ram[ROOM], ram[TREASURE_TIMER]) != (TREASURE_ROOM, TIME_IS_UP):
                        fair[row] = results[row].score
        played += [(fair[row], each.score, each.steps, rams[row][LEVEL]) for row, each in enumerate(results)]
    scores, with_the_bug, lengths, levels = zip(*played, strict=True)
    return {
        "scores": scores,
        "mean": fmean(scores),
        "median": median(scores),
        "mean_with_the_bug": fmean(with_the_bug),
        "lengths": lengths,
        "finished_level_1": sum(level >= 1 for level in levels),
        "finished_level_2": sum(level >= 2 for level in levels),
    }
