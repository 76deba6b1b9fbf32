"""A policy for the page: an episode of its play, and the place where its training episodes most often fail."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

from sqlalchemy import select

from archive import schema
from archive.credentials import scrub
from archive.reader import Reader
from archive.trajectories import Action
from goexplore.envs.simulator import Simulator
from goexplore.errors import GoExploreError
from goexplore.views.report.commands import Commands
from goexplore.views.report.curves import StageHistory
from goexplore.views.report.film import MOST_PICTURES, encode_film
from goexplore.views.report.page import Budget, Stopwatch
from goexplore.views.report.pictures import encode_picture
from goexplore.views.video import Shot


def film_policy(play: Callable[[], Iterator[Shot]], commands: Commands, budget: Budget) -> dict[str, Any]:
    """As much of an episode as the budget allows."""
    found: dict[str, Any] = {"command": commands.on_job("replay", "--policy", "-o", "policy.mp4"), "address": None}
    try:
        shots = play()
        first = last = next(shots)
        watch = Stopwatch(budget.seconds)  # only now, as loading torch takes seconds

        def screens() -> Iterator[Any]:
            nonlocal last
            yield first.screen
            for last in islice(takewhile(lambda _: watch.share_used < 1, shots), MOST_PICTURES):
                yield last.screen

        address = encode_film(screens(), MOST_PICTURES, budget, first.is_atari)
        is_cut = next(shots, None) is not None
    except GoExploreError as error:
        return found | {"why_not": scrub(str(error))}
    return found | {"address": address, "poster": encode_picture(last.screen), "last": last, "is_cut": is_cut}


def hardest_place(
    reader: Reader, stages: Sequence[StageHistory], commands: Commands, make_simulator: Callable[[], Simulator]
) -> dict[str, Any] | None:
    worst = reader.rows("SELECT * FROM failures ORDER BY episodes DESC, demonstration, step LIMIT 1")
    if not (worst and stages):
        return None
    number, step = worst[0]["demonstration"], worst[0]["step"]
    stage = max(each.number for each in stages if each.demonstration == number and each.first <= step)
    demonstration = reader.connection.execute(select(schema.demonstrations).filter_by(id=number)).one()
    try:
        simulator = make_simulator()
        simulator.reset(None if simulator.env_spec.is_atari else demonstration.seed)
        for action in _actions_to(reader, demonstration, max(step, simulator.env_spec.is_atari)):
            simulator.step(action)
        picture = encode_picture(simulator.rgb)
    except GoExploreError:  # the policy's card says why
        picture = None
    command = commands.on_job("replay", "--stage", stage, "-o", f"stage-{stage}.mp4")
    return worst[0] | {"stage": stage, "picture": picture, "command": command}


def _actions_to(reader: Reader, demonstration: Any, step: int) -> Sequence[Action]:
    """That step of the shortened demonstration. Each shortcut begins at a state of the original."""
    shortcuts = select(schema.shortcuts).filter_by(demonstration_id=demonstration.id).order_by("first")
    for shortcut in reader.connection.execute(shortcuts):
        if step <= shortcut.first:
            break
        if step <= shortcut.first + len(shortcut.actions):
            return [*demonstration.actions[: shortcut.first], *shortcut.actions[: step - shortcut.first]]
        step += shortcut.last - shortcut.first - len(shortcut.actions)
    return demonstration.actions[:step]  # type: ignore[no-any-return]
