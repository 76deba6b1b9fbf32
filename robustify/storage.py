"""A Phase 2 job's rows in its database."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, select

from archive import schema
from archive.reader import read_job
from archive.rows import put_rows
from goexplore.demonstrations import Demonstration
from goexplore.policies.policy import PolicySpec
from robustify.curriculum import Stage
from robustify.demos.position import Bearings
from robustify.demos.preparation import StoredDemo
from robustify.demos.prepared import Shortcut
from robustify.settings import RobustifySettings
from robustify.setup import Setup
from robustify.validation import Validation

_STORED = ("source", "actions", "score", "seed")


def put_lessons(connection: Connection, lessons: Sequence[StoredDemo]) -> None:
    for number, (each, shortcuts) in enumerate(lessons, start=1):
        row = {"id": number, "length": len(each.actions)} | {name: getattr(each, name) for name in _STORED}
        put_rows(connection, schema.demonstrations, [row])
        put_rows(connection, schema.shortcuts, ({"demonstration_id": number} | cut._asdict() for cut in shortcuts))


def read_setup(connection: Connection, shows: bool = False) -> Setup:
    """With `shows`, its games can be drawn."""
    job, columns = read_job(connection), schema.shortcuts.c
    lessons = []
    for row in connection.execute(select(schema.demonstrations).order_by("id")).all():
        shortcuts = select(columns.first, columns.last, columns.actions).filter_by(demonstration_id=row.id)
        found = sorted(Shortcut(*each) for each in connection.execute(shortcuts))
        lessons.append(StoredDemo(Demonstration(job.env, row.actions, row.score, row.source, seed=row.seed), found))
    spec, settings = PolicySpec.model_validate(job.counters["policy"]), RobustifySettings.parse(job.settings)
    if shows and spec.conditions:
        conditions = spec.conditions.model_copy(update={"recipe": spec.conditions.recipe.drawn()})
        spec = spec.model_copy(update={"conditions": conditions})
    bearings = job.counters.get("bearings")
    return Setup.of(spec, lessons, settings, bearings and Bearings.model_validate(bearings))


def put_progress(
    connection: Connection, frames: int, seconds: float, stages: Sequence[Stage], trials: Sequence[Validation]
) -> None:
    rows = (
        {"frames": frames, "seconds": seconds, "stage": number, "demonstration_id": stage.course + 1}
        | stage.model_dump(include={"first", "goal", "start", "success_rate"})
        for number, stage in enumerate(stages, start=1)
    )
    put_rows(connection, schema.curriculum, rows)
    failures: Counter[tuple[int, int]] = Counter()
    for stage in stages:
        failures.update({(stage.course + 1, step): episodes for step, episodes in stage.failures.items()})
    counted = ({"demonstration_id": at[0], "step": at[1], "episodes": episodes} for at, episodes in failures.items())
    put_rows(connection, schema.failures, counted)
    put_rows(connection, schema.evaluations, (trial.model_dump(exclude={"cost"}) for trial in trials))
