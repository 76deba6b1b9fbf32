"""A comparison's jobs. A folder is named after what decides its result, so an old result cannot pass for new."""

import hashlib
import json
import re
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from archive import credentials, upgrade
from goexplore import registry
from goexplore.api.plans import plan_run, plan_solving, plan_training
from goexplore.api.scope import using_code
from goexplore.comparison.definition import GO_EXPLORE, SOLVE, Definition, Environment, Method, Values
from goexplore.envs import is_atari
from goexplore.errors import GoExploreError
from goexplore.limits import parse_limits

JOBS = "jobs"


class Work(NamedTuple):
    """What a method does in an environment, whatever the seed and whatever the two are called."""

    env: str
    use: str
    settings: Values
    frames: int | None
    seconds: float | None
    goal: float | None
    robustify_frames: int | None

    @property
    def restores(self) -> bool:
        return self.use in (GO_EXPLORE, SOLVE)

    @property
    def code(self) -> list[str]:
        """The user's files and modules that it names."""
        return sorted(each for each in (self.env, *self.settings.values()) if isinstance(each, str) and ":" in each)

    def settings_with(self, seed: int) -> Values:
        return self.settings | {"seed": seed} | ({} if self.restores else {"agent": self.use})


class Job(NamedTuple):
    work: Work
    seed: int
    folder: Path
    evaluation_episodes: int


class Pairing(NamedTuple):
    """A row of the table."""

    environment: Environment
    method: Method
    work: Work
    jobs: list[Job]


def plan(definition: Definition, directory: Path) -> list[Pairing]:
    pairings = []
    for env in definition.environments:
        for method in definition.methods:
            settings = {name: _concealed(name, value) for name, value in env.settings_for(method).items()}
            for name in settings.keys() & {"seed", "agent"}:
                key = "seeds" if name == "seed" else "use"
                raise GoExploreError(f"{method.name!r} cannot have the setting {name}. Choose that with `{key}`.")
            work = Work(env.id, method.use, settings, env.frames, env.seconds, env.goal, method.robustify_frames)
            folder = directory / JOBS / folder_name(work)
            episodes = 0 if work.use == GO_EXPLORE and not work.robustify_frames else definition.evaluation_episodes
            jobs = [Job(work, seed, folder / f"seed{seed}", episodes) for seed in definition.seeds]
            pairings.append(Pairing(env, method, work, jobs))
    return pairings


def _concealed(name: str, value: object) -> object:
    return credentials.conceal(value, [name.removeprefix("env.")]) if name.startswith("env.") else value


def folder_name(work: Work) -> str:
    """Stored comparisons find their jobs by it, so it must never change. A new field of `Work` must default to None."""
    try:
        settings = {
            _hashed_name(name): _spelling(name, value) for name, value in credentials.reveal(work.settings).items()
        }
    except TypeError as error:
        raise GoExploreError(f"Settings must be numbers or text, and code FILE.py:NAME. {error}.") from None
    fields = {name: _spelling(name, value) for name, value in work._asdict().items() if value is not None}
    digest = hashlib.sha256(json.dumps(fields | {"settings": settings}, sort_keys=True).encode())
    for reference in filter(registry.is_file_reference, work.code):
        path = Path(registry.absolute_reference(reference).rpartition(":")[0])
        digest.update(path.read_bytes() if path.is_file() else b"")  # the check refuses a missing one
    label = re.sub(r"[^A-Za-z0-9-]", "_", f"{re.split('[:/]', work.env)[-1]:.60}-{work.use:.60}")
    return f"{label}-{digest.hexdigest()[:10]}"


def _hashed_name(name: str) -> str:
    prefix, dot, last = name.rpartition(".")
    return name if prefix == "env" else prefix + dot + upgrade.EARLIER_NAMES.get(last, last)


def _spelling(name: str, value: object) -> str:
    """A flag's "1e-4" is a file's 0.0001, except to an environment."""
    written = json.dumps(value, sort_keys=True)
    if name.startswith("env."):
        return written
    text = value if isinstance(value, str) else written
    try:
        return str(Decimal(text).normalize())
    except ArithmeticError:
        return text


def check(pairing: Pairing, device: str | None, warn: Callable[[str], None]) -> None:
    """Refuse, before any job starts, what `run` or `train` would refuse."""
    work = pairing.work
    try:
        with using_code(True):
            if work.use == SOLVE:
                if is_atari(work.env):
                    raise GoExploreError(f"In Atari, seeds change nothing. Use {GO_EXPLORE} with robustify_frames.")
                plan_solving(work.env, work.settings)
            elif work.restores:
                chosen = plan_run(work.env, work.settings, parse_limits(work.robustify_frames, None), device, warn)[1]
                if chosen.returning == "policy":
                    raise GoExploreError("A comparison's Go-Explore restores. Use `run --return policy` by itself.")
            else:
                plan_training(work.env, work.settings_with(seed=0), device, warn)
    except GoExploreError as error:
        raise GoExploreError(f"{pairing.method.name!r} in {pairing.environment.name!r}: {error}") from None
