"""The place where Phase 2 most often fails."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from archive import schema
from archive.reader import Reader
from archive.trajectories import Action
from goexplore.errors import GoExploreError
from goexplore.playback import play_all
from goexplore.views.history import StageHistory
from goexplore.views.report.film import encode_picture
from goexplore.views.report.subject import Subject


def hardest_place(subject: Subject, stages: Sequence[StageHistory]) -> dict[str, Any] | None:
    """The step at which most training episodes have failed, with its stage and a picture."""
    reader = subject.reader
    worst = reader.query("SELECT demonstration, step FROM failures ORDER BY episodes DESC, 1, 2 LIMIT 1")[1]
    if not (worst and stages):
        return None
    [(number, step)] = worst
    stage = max(save.stage for save, *_ in stages if save.demonstration == number and save.first <= step)
    demonstration = reader.connection.execute(select(schema.demonstrations).filter_by(id=number)).one()
    try:
        simulator = subject.make_simulator()
        simulator.reset(demonstration.seed)
        play_all(simulator, _actions_to(reader, demonstration, max(step, simulator.env_spec.traits.screen_lags)))
        picture = encode_picture(simulator.rgb)
    except GoExploreError:  # The policy's card says why.
        picture = None
    return {"step": step, "stage": stage, "picture": picture}


def _actions_to(reader: Reader, demonstration: Any, step: int) -> list[Action]:
    """That step of the shortened demonstration. Each shortcut begins at a state of the original."""
    shortcuts = select(schema.shortcuts).filter_by(demonstration_id=demonstration.id).order_by("first")
    for shortcut in reader.connection.execute(shortcuts):
        if step <= shortcut.first:
            break
        if step <= shortcut.first + len(shortcut.actions):
            return [*demonstration.actions[: shortcut.first], *shortcut.actions[: step - shortcut.first]]
        step += shortcut.last - shortcut.first - len(shortcut.actions)
    return list(demonstration.actions[:step])
