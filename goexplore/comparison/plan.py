"""A comparison's jobs. A folder is named after what decides its result, so an old result cannot pass for new."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from archive import credentials
from archive.upgrade.jobs import EARLIER_NAMES
from goexplore import registry
from goexplore.api.kinds import make_plan
from goexplore.api.plans import Request
from goexplore.api.run import combine
from goexplore.api.scope import using_code
from goexplore.comparison.definition import GO_EXPLORE, SOLVE, Definition, Work
from goexplore.envs.spec import EnvSpec
from goexplore.envs.traits import traits_of
from goexplore.errors import GoExploreError
from goexplore.limits import parse_limits
from goexplore.settings import split_off
from goexplore.views.progress import Progress

JOBS = "jobs"


class PlannedJob(NamedTuple):
    environment: str
    method: str
    work: Work
    seed: int
    folder: Path
    evaluation_episodes: int

    def request(self, observer: Progress, device: str | None) -> Request:
        """What its command would ask for."""
        work = self.work
        kind = {GO_EXPLORE: "explore", SOLVE: "solve"}.get(work.use, "train")
        values = combine(work.settings, None, seed=self.seed, agent=work.use if kind == "train" else None)
        given = {"frames": work.frames, "seconds": work.seconds, "score" if kind == "explore" else "mean": work.goal}
        limits = {name: limit for name, limit in given.items() if limit is not None}
        phase_2_limits = parse_limits(work.robustify_frames, None)
        return Request(kind, work.env, values, observer, limits, phase_2_limits, device=device)


def plan(definition: Definition, directory: Path) -> Iterator[PlannedJob]:
    """The seeds of one method in one environment come together. Two methods that do the same share their folders."""
    for environment, method, work in definition.works:
        folder = directory / JOBS / folder_name(work)
        has_policy = work.use != GO_EXPLORE or work.robustify_frames
        episodes = definition.evaluation_episodes if has_policy else 0
        for seed in definition.seeds:
            yield PlannedJob(environment, method, work, seed, folder / f"seed{seed}", episodes)


def code_of(work: Work) -> list[str]:
    """The user's files and modules that it names."""
    return sorted(each for each in (work.env, *work.settings.values()) if isinstance(each, str) and ":" in each)


def needs_of(jobs: Iterable[PlannedJob]) -> tuple[set[str], list[EnvSpec]]:
    """For a cluster's node: whatever they name that may be code, and their environments."""
    names = set()
    env_specs = []
    for work in {job.folder.parent: job.work for job in jobs}.values():
        settings, arguments = split_off("env", work.settings)
        names |= {registry.absolute_reference(str(name)) for name in (work.env, *settings.values())}
        env_specs.append(EnvSpec.of(work.env, arguments))
    return names, env_specs


def folder_name(work: Work) -> str:
    """Stored comparisons find their jobs by it, so it must never change. A new field of `Work` must default to None."""
    revealed = credentials.reveal(work.settings)
    try:
        settings = {_hashed_name(name): _spelling(name, value) for name, value in revealed.items()}
    except TypeError as error:
        raise GoExploreError(f"Settings must be numbers or text, and code FILE.py:NAME. {error}.") from None
    fields = {name: _spelling(name, value) for name, value in work._asdict().items() if value is not None}
    digest = hashlib.sha256(json.dumps(fields | {"settings": settings}, sort_keys=True).encode())
    for reference in filter(registry.is_file_reference, code_of(work)):
        path = Path(registry.absolute_reference(reference).rpartition(":")[0])
        digest.update(path.read_bytes() if path.is_file() else b"")  # `check` refuses a missing one.
    label = re.sub(r"[^A-Za-z0-9-]", "_", f"{re.split('[:/]', work.env)[-1]:.60}-{work.use:.60}")
    return f"{label}-{digest.hexdigest()[:10]}"


def _hashed_name(name: str) -> str:
    prefix, dot, last = name.rpartition(".")
    return name if prefix == "env" else prefix + dot + EARLIER_NAMES.get(last, last)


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


def check(job: PlannedJob, device: str | None, observer: Progress) -> None:
    """Refuse, before any job starts, what its command would refuse."""
    request = job.request(observer, device)
    try:
        if job.work.use == SOLVE and not traits_of(job.work.env).seed_matters:
            raise GoExploreError(f"In Atari, seeds change nothing. Use {GO_EXPLORE} with robustify_frames.")
        with using_code(True):
            make_plan(request)
        if request.values.get("returning") == "policy":
            raise GoExploreError("A comparison's Go-Explore restores. Use `run --return policy` by itself.")
    except GoExploreError as error:
        raise GoExploreError(f"{job.method!r} in {job.environment!r}: {error}") from None
