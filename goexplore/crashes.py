"""When a user's environment raises an exception, the way there is a finding: people explore games to find bugs."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from archive.trajectories import Action, as_actions
from goexplore import demonstrations
from goexplore.demonstrations import Demonstration
from goexplore.envs.simulator import stock_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import describe_users_error
from goexplore.playback import PlayedStep, play


def note_crash(error: Exception, env_spec: EnvSpec, actions: Sequence[Action]) -> None:
    """An environment's exception gets a note of the seed and, if these actions raise it again, a `crash`."""
    if env_spec.traits.is_user_code and "crash" not in vars(error) and describe_users_error(error):
        error.add_note(f"That was in an episode with the seed {env_spec.seed}.")
        vars(error)["crash"] = _reproduce(env_spec, actions)


@contextmanager
def saving_crashes(env_spec: EnvSpec | None, directory: Path) -> Iterator[None]:
    """The exception gets a note that says where its demonstration is.

    `env_spec` is that of a search. Without one, it is the simulator that raised which tells the episode.
    """
    try:
        yield
    except Exception as error:
        actions = vars(error).get("actions")
        if not actions and (episode := vars(error).get("episode")):
            note_crash(error, episode, vars(error).get("actions_since_reset", ()))
        crash = vars(error).get("crash")
        if not crash and actions and env_spec and env_spec.traits.is_user_code:
            crash = _reproduce(env_spec, actions)
        if crash:
            error.add_note(_save(crash, directory))
        raise


def _save(crash: Demonstration, directory: Path) -> str:
    """Returns a sentence on how to use the file."""
    names = (f"crash-{number}.json" if number > 1 else "crash.json" for number in count(1))
    path = next(directory / name for name in names if not _holds_another(directory / name, crash))
    directory.mkdir(parents=True, exist_ok=True)
    demonstrations.write(crash, path)
    # A command would take a path that begins with a hyphen for an option.
    file = shlex.quote(f"./{path}" if str(path).startswith("-") else str(path)) + " --trust" * (":" in crash.env)
    return (
        f"The {len(crash.actions):,} actions that lead there are saved in {path}. "
        f"Replay them with `goexplore verify {file}`, or film them with `goexplore replay {file} -o crash.mp4`."
    )


def _reproduce(env_spec: EnvSpec, actions: Sequence[Action]) -> Demonstration | None:
    """Only if the environment raises again, in a new instance. Its score is that before the last action."""
    try:
        simulator = stock_simulator(env_spec)
    except Exception:
        return _crash_at_reset(env_spec)
    played: list[PlayedStep] = []
    try:
        played.extend(play(simulator, actions))
    except Exception:
        score = sum(step.reward for step in played)
        return Demonstration.of(env_spec, as_actions(actions[: len(played) + 1]), score, "")
    return None


def _crash_at_reset(env_spec: EnvSpec) -> Demonstration | None:
    """It has one idle action, as no demonstration is empty. None if the seed is not to blame."""
    try:
        controls = stock_simulator(env_spec.but(seed=0)).controls
    except Exception:
        return None
    return Demonstration.of(env_spec, as_actions([controls.from_agent(controls.noop)]), 0, "")


def _holds_another(path: Path, crash: Demonstration) -> bool:
    return path.exists() and path.read_text("utf-8", "replace") != demonstrations.as_text(crash, path.parent)
