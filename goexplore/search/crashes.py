"""When a user's environment raises an exception, the way there is a finding: people explore games to find bugs."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from archive.trajectories import Action, as_actions
from goexplore import demonstrations
from goexplore.demonstrations import Demonstration, stock_simulator
from goexplore.envs.spec import Recipe


@contextmanager
def saving_crashes(recipe: Recipe, directory: Path) -> Iterator[None]:
    """The exception gets a note that says where its demonstration is."""
    try:
        yield
    except Exception as error:
        actions = vars(error).get("actions") or vars(error).get("actions_since_reset")
        if actions and not recipe.is_atari and (crash := _reproduce(recipe, actions)):
            names = (f"crash-{number}.json" if number > 1 else "crash.json" for number in count(1))
            path = next(directory / name for name in names if not _holds_another(directory / name, crash))
            directory.mkdir(parents=True, exist_ok=True)
            demonstrations.write(crash, path)
            file = shlex.quote(str(path)) + " --trust" * (":" in recipe.id)
            error.add_note(
                f"The {len(crash.actions):,} actions that lead there are saved in {path}. "
                f"Replay them with `goexplore verify {file}`, or film them with `goexplore replay {file} -o crash.mp4`."
            )
        raise


def _reproduce(recipe: Recipe, actions: Sequence[Action]) -> Demonstration | None:
    """Only if the environment raises again, in a new instance. Its score is that before the last action."""
    simulator, score = stock_simulator(recipe), 0.0
    for step, action in enumerate(actions, start=1):
        try:
            reward, is_over = simulator.step(action)
        except Exception:
            return Demonstration.of(recipe, as_actions(actions[:step]), score, "")
        if is_over:
            break
        score += reward
    return None


def _holds_another(path: Path, crash: Demonstration) -> bool:
    return path.exists() and path.read_text("utf-8", "replace") != demonstrations.as_text(crash, path.parent)
