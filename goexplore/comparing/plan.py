"""A comparison's jobs. A folder is named after what decides its result, so an old result cannot pass for new."""

import hashlib
import json
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from archive.errors import GoExploreError
from goexplore import names
from goexplore.comparing.definition import GO_EXPLORE, Definition, Environment, Method, Values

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
        return self.use == GO_EXPLORE

    @property
    def files(self) -> list[Path]:
        """The user's Python files that it loads."""
        texts = (each for each in (self.env, *self.settings.values()) if isinstance(each, str))
        return sorted(Path(text.rpartition(":")[0]) for text in texts if names.is_file_reference(text))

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
            settings = env.settings_for(method)
            for name in settings.keys() & {"seed", "agent"}:
                key = "seeds" if name == "seed" else "use"
                raise GoExploreError(f"{method.name!r} cannot have the setting {name}. Choose that with `{key}`.")
            work = Work(env.id, method.use, settings, env.frames, env.seconds, env.goal, method.robustify_frames)
            folder = directory / JOBS / _folder_name(work)
            episodes = 0 if work.restores and not work.robustify_frames else definition.evaluation_episodes
            jobs = [Job(work, seed, folder / f"seed{seed}", episodes) for seed in definition.seeds]
            pairings.append(Pairing(env, method, work, jobs))
    return pairings


def _folder_name(work: Work) -> str:
    # A flag's values are text, and a file's are numbers.
    spelt = {
        name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in work.settings.items()
    }
    digest = hashlib.sha256(json.dumps([work._replace(settings=spelt), _release()], sort_keys=True).encode())
    for path in filter(Path.is_file, work.files):
        digest.update(path.read_bytes())
    env = re.sub(r"[^A-Za-z0-9-]", "_", work.env.rpartition("/")[2])
    return f"{env:.60}-{work.use}-{digest.hexdigest()[:10]}"


@cache
def _release() -> str:
    """Defaults may change with it."""
    return version("goexplore")
