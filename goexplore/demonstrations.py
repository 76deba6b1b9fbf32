"""Demonstration files: actions that give a score in stock Gymnasium."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from archive.trajectories import Actions, as_actions
from goexplore import registry
from goexplore.envs.atari import MAX_EPISODE_STEPS, unwrap_reward
from goexplore.envs.controls import Controls
from goexplore.envs.gym import GymSimulator
from goexplore.envs.spec import Recipe, action_count, make_stock
from goexplore.errors import GoExploreError
from goexplore.files import read_text, replacing
from goexplore.units import plain_number, scores_agree

FORMAT = 1

_LARGEST_FILE = 50_000_000  # bytes
_ENV_KWARGS = {"repeat_action_probability": 0.0}
_STOCK_KWARGS = {"frameskip": 4, "full_action_space": False}


class Demonstration(NamedTuple):
    env: str
    actions: Actions
    score: float
    source: str  # for messages
    kwargs: dict[str, Any] | None = None  # these two only outside Atari
    seed: int = 0

    @classmethod
    def of(cls, recipe: Recipe, actions: Actions, score: float, source: str) -> "Demonstration":
        return cls(recipe.id, actions, score, source, recipe.kwargs, recipe.seed)

    @property
    def recipe(self) -> Recipe:
        return Recipe(id=self.env, kwargs=self.kwargs or {}, seed=self.seed)


class _File(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    format: int = FORMAT
    env: str
    actions: list[Any] = Field(min_length=1, max_length=MAX_EPISODE_STEPS)
    score: float
    seed: Annotated[int, Field(ge=0)] | None = 0  # without sticky actions, no Atari game depends on it
    env_kwargs: dict[str, Any] | None = None


def read(path: Path, trust: bool = False) -> Demonstration:
    file = _parse(path)
    registry.require_trust([file.env], trust)
    recipe = Recipe.of(registry.absolute_reference(file.env, path.parent))
    if recipe.is_atari:
        for name, value in (file.env_kwargs or {}).items():
            if name not in ("obs_type", "render_mode") and (name, value) not in (_ENV_KWARGS | _STOCK_KWARGS).items():
                raise GoExploreError(f"{path} needs {name}={value!r:.40}, but only stock v5 games can be replayed.")
    else:
        recipe = Recipe(id=recipe.id, kwargs=file.env_kwargs or {}, seed=file.seed or 0)
    controls, actions = _controls(recipe), []
    for step, raw in enumerate(file.actions):
        try:
            actions.append(controls.from_env(raw))
        except (ValueError, TypeError):
            raise GoExploreError(f"{path} has action {raw!r:.40} at step {step}, which {recipe.id} lacks.") from None
    return Demonstration.of(recipe, as_actions(actions), file.score, str(path))


def _parse(path: Path) -> _File:
    try:
        content = json.loads(read_text(path, _LARGEST_FILE))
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


def _controls(recipe: Recipe) -> Controls:
    return Controls.of_count(action_count(recipe.id)) if recipe.is_atari else GymSimulator(recipe).controls


def write(demonstration: Demonstration, path: Path) -> None:
    recipe = demonstration.recipe
    content = {
        "format": FORMAT,
        "env": recipe.id,
        "env_kwargs": _ENV_KWARGS if recipe.is_atari else recipe.kwargs,
        "seed": recipe.seed,
        "score": plain_number(demonstration.score),
        "actions": list(map(_controls(recipe).to_json, demonstration.actions)),
    }
    with replacing(path) as draft:
        draft.write_text(json.dumps(content) + "\n", encoding="utf-8")


def stock_env(recipe: Recipe, obs_type: str = "rgb") -> Any:
    return make_stock(recipe.id, obs_type=obs_type, **_ENV_KWARGS) if recipe.is_atari else recipe.make()


def play(demonstration: Demonstration, obs_type: str = "rgb") -> Iterator[tuple[Any, float]]:
    """The score after each step in stock Gymnasium, and with "rgb" the screen. Raises where the actions are untrue."""
    source, score, over = demonstration.source, 0.0, False
    steps = (_in_atari if demonstration.recipe.is_atari else _elsewhere)(demonstration, obs_type)
    for step in range(len(demonstration.actions)):
        if over:
            raise GoExploreError(f"{source} has {len(demonstration.actions)} actions, but ends after {step}.")
        screen, reward, over = next(steps)
        score += reward
        yield screen, score
    if not scores_agree(score, demonstration.score):
        claimed = plain_number(demonstration.score)
        raise GoExploreError(f"{source} claims a score of {claimed}, but its actions give {plain_number(score)}.")


def _in_atari(demonstration: Demonstration, obs_type: str) -> Iterator[tuple[Any, float, bool]]:
    with stock_env(demonstration.recipe, obs_type) as env:
        env.reset(seed=0)
        for step, action in enumerate(demonstration.actions):
            if action not in env.action_space:
                raise GoExploreError(
                    f"{demonstration.source} has action {action} at step {step}, which this game lacks."
                )
            observation, reward, terminated, truncated, _ = env.step(action)
            yield observation, unwrap_reward(float(reward)), terminated or truncated


def _elsewhere(demonstration: Demonstration, obs_type: str) -> Iterator[tuple[Any, float, bool]]:
    simulator = GymSimulator(demonstration.recipe, shows=obs_type == "rgb")
    for action in demonstration.actions:
        reward, over = simulator.step(action)
        yield simulator.rgb if obs_type == "rgb" else None, reward, over


def check(demonstration: Demonstration) -> None:
    for _ in play(demonstration, "ram"):
        pass
