"""A few training episodes from one stage's start point, to see how they fail."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from archive.reader import open_reader
from goexplore import registry
from goexplore.envs.spec import Recipe
from goexplore.errors import GoExploreError
from goexplore.policies.policy import LATEST_FILE, Policy
from goexplore.views.video import Shot
from robustify.curriculum import Plan, Start, cut_into_stages
from robustify.storage import read_setup

_ATTEMPTS = 5


def attempts_at(directory: Path, number: int, seed: int, trust: bool) -> Iterator[Shot]:
    """The first stage is number 1."""
    with open_reader(directory) as reader:
        if reader.job.kind != "robustify":
            raise GoExploreError(f"{directory} was not trained on a demonstration, so it has no stages.")
        registry.require_trust([Recipe.of_job(reader.job).id], trust)
        setup = read_setup(reader.connection, shows=True)
        starts = {row["stage"]: row["start"] for row in reader.rows("SELECT * FROM curriculum ORDER BY frames")}
    stages = cut_into_stages(setup.courses, setup.settings)
    if not 1 <= number <= len(stages):
        raise GoExploreError(f"{directory} has stages 1 to {len(stages)}, not {number}.")
    policy = Policy.load((directory / LATEST_FILE).read_bytes(), str(directory / LATEST_FILE))
    policy.set_random_seed(seed)
    game, rng = setup.game(), np.random.default_rng(seed)
    plan = Plan(stages, [Start(number - 1, starts.get(number, stages[number - 1].start), is_judged=True)])
    for attempt in range(1, _ATTEMPTS + 1):
        game.take_up(None, plan, rng)
        steps, has_ended = 0, False
        while not has_ended and game.stage == number - 1:
            [action] = policy.act(game.view[None], np.array([game.last_action]))
            has_ended, steps = game.step(action).ended, steps + 1
            yield Shot(
                game.simulator.rgb, f"stage {number}, try {attempt}", game.score, steps, setup.spec.senses.is_atari
            )
