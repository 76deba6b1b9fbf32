"""Demonstration files: actions that give a score in stock Gymnasium."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from archive.trajectories import Actions, as_actions
from goexplore import playback, projects, registry
from goexplore.envs.games import FLAVOURS
from goexplore.envs.simulator import Simulator, make_simulator, stock_simulator
from goexplore.envs.spec import MAX_EPISODE_STEPS, EnvSpec
from goexplore.errors import GoExploreError
from goexplore.files import Output, head_of, read_text
from goexplore.units import plain_number, scores_agree

FORMAT = 1

_LARGEST_FILE = 50_000_000  # bytes
# Parsing takes far more memory than the text does, so these are counted first.
_MOST_LISTS = 1_000_000
_MOST_VALUES = 6_000_000
_AS_WRITTEN = re.compile(rb'\{"format": 1, "env": "[^\n]*?", "env_kwargs": \{[^\n]*?\}, "seed": \d+, "score": ')
_CRASH = re.compile(r"crash(-\d+)?\.json")
_STOCK_KWARGS = {"repeat_action_probability": 0.0, "frameskip": 4, "full_action_space": False}


def _is_exported(path: Path) -> bool:
    """The way to a crash has the same form, but it is a finding and no earlier export."""
    return bool(_AS_WRITTEN.match(head_of(path))) and not _CRASH.fullmatch(path.name)


OUTPUT = Output("demonstration", _is_exported)


class Demonstration(NamedTuple):
    env: str
    actions: Actions
    score: float
    source: str  # for messages
    kwargs: dict[str, Any] | None = None
    seed: int = 0  # only outside Atari

    @classmethod
    def of(cls, env_spec: EnvSpec, actions: Actions, score: float, source: str) -> "Demonstration":
        return cls(registry.usual_name(env_spec.id), actions, score, source, env_spec.kwargs, env_spec.seed)

    @property
    def env_spec(self) -> EnvSpec:
        return EnvSpec(id=self.env, kwargs=self.kwargs or {}, seed=self.seed)


class _File(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    format: int = FORMAT
    env: str
    actions: list[Any] = Field(min_length=1, max_length=MAX_EPISODE_STEPS)
    score: float
    seed: Annotated[int, Field(ge=0)] | None = 0  # without sticky actions, no Atari game depends on it
    env_kwargs: dict[str, Any] | None = None


def read(path: Path, choose_env: Callable[[str], str] | None = None) -> Demonstration:
    """`choose_env` gives the environment to load, in place of the one that the file names."""
    file = _parse(path)
    named = choose_env(file.env) if choose_env and ":" in file.env else _own_environment(file.env, path)
    env = EnvSpec.of(named)
    kwargs = file.env_kwargs or {}
    if env.is_atari:
        env_spec = EnvSpec.of(env.id, _flavour(kwargs, path))
    else:
        env_spec = EnvSpec(id=env.id, kwargs=kwargs, seed=file.seed or 0)
    controls = make_simulator(env_spec).controls
    actions = []
    for step, raw in enumerate(file.actions):
        try:
            actions.append(controls.from_env(raw))
        except (ValueError, TypeError):
            raise GoExploreError(f"{path} has action {raw!r:.40} at step {step}, which {env_spec.id} lacks.") from None
    return Demonstration.of(env_spec, as_actions(actions), file.score, str(path))


def _flavour(kwargs: dict[str, Any], path: Path) -> dict[str, Any]:
    """A game's mode and difficulty. Any other argument that changes its play must have its stock value."""
    for name, value in kwargs.items():
        if name not in ("obs_type", "render_mode", *FLAVOURS) and (name, value) not in _STOCK_KWARGS.items():
            raise GoExploreError(f"{path} needs {name}={value!r:.40}, but only stock v5 games can be replayed.")
    return {name: value for name, value in kwargs.items() if name in FLAVOURS and value is not None}


def _own_environment(name: str, path: Path) -> str:
    """A relative path starts at the demonstration's folder. An absolute one may lead back to a copy's original."""
    file, _, attribute = name.rpartition(":")
    if registry.is_file_reference(name) and Path(file).is_absolute():
        return f"{projects.own_copy(file, path.resolve())}:{attribute}"
    return registry.absolute_reference(name, path.parent)


def _parse(path: Path) -> _File:
    text = read_text(path, _LARGEST_FILE)
    if text.count("[") + text.count("{") > _MOST_LISTS or text.count(",") > _MOST_VALUES:
        raise GoExploreError(f"{path} is past the limit of {_MOST_LISTS:,} lists or {_MOST_VALUES:,} values.")
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise GoExploreError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise GoExploreError(f"{path} is not a demonstration: it needs an object with env, actions and score.")
    fields = {name.strip().lower(): value for name, value in content.items()}
    if len(fields) < len(content):
        raise GoExploreError(f"{path} has a key twice, in two letter cases. Keep one.")
    if isinstance(fields.get("format"), int) and fields["format"] > FORMAT:
        raise GoExploreError(f"{path} has format {fields['format']}, from a newer goexplore. Upgrade to open it.")
    try:
        return _File.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise GoExploreError(f"{path} is not a demonstration: {problem['loc'][0]}: {problem['msg'].lower()}.") from None


def write(demonstration: Demonstration, path: Path) -> None:
    text = as_text(demonstration, path.parent)
    if _CRASH.fullmatch(path.name) and path.is_file() and path.read_bytes() == text.encode():
        return  # the same crash has been found again
    with OUTPUT.replacing(path) as draft:
        draft.write_bytes(text.encode())


def as_text(demonstration: Demonstration, folder: Path) -> str:
    env_spec = demonstration.env_spec
    content = {
        "format": FORMAT,
        "env": registry.relative_reference(env_spec.id, folder),
        "env_kwargs": env_spec.replay_kwargs,
        "seed": env_spec.seed,
        "score": plain_number(demonstration.score),
        "actions": list(map(make_simulator(env_spec.but(seed=0)).controls.to_json, demonstration.actions)),
    }
    return json.dumps(content) + "\n"


def play(demonstration: Demonstration, shows: bool = False) -> Iterator[tuple[Simulator, float]]:
    """Stock Gymnasium and the score, at the start and after each step. Raises where the actions are untrue."""
    source = demonstration.source
    actions = demonstration.actions
    simulator = stock_simulator(demonstration.env_spec, shows)
    for number, action in enumerate(actions):
        if isinstance(action, int) and action >= simulator.controls.size:
            raise GoExploreError(f"{source} has action {action} at step {number}, which {demonstration.env} lacks.")
    score = 0.0
    yield simulator, score
    for number, step in enumerate(playback.play(simulator, actions), start=1):
        score = step.score
        yield simulator, score
        if step.is_over and number < len(actions):
            raise GoExploreError(f"{source} has {len(actions)} actions, but ends after {number}.")
    if not scores_agree(score, demonstration.score):
        claimed = plain_number(demonstration.score)
        raise GoExploreError(f"{source} claims a score of {claimed}, but its actions give {plain_number(score)}.")


def check(demonstration: Demonstration) -> None:
    """Raises unless the actions give the score."""
    for _ in play(demonstration):
        pass
