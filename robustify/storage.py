"""What a Phase 2 job keeps in its database."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel
from sqlalchemy import Connection, select

from archive import schema
from archive.reader import read_job
from archive.rows import put_rows
from goexplore import demonstrations
from goexplore.demonstrations import Demonstration
from goexplore.envs.determinism import with_first_state
from goexplore.errors import GoExploreError
from goexplore.policies.policy import PolicySpec
from robustify.curriculum import Stage
from robustify.demos.prepared import PreparedDemo, Shortcut, StoredDemo, survey
from robustify.demos.probes import PositionBytes
from robustify.demos.worker import Search
from robustify.privileged import Clock
from robustify.progress import ProgressCells
from robustify.settings import RobustifySettings
from robustify.validation import Validation


class Findings(BaseModel):
    """How far preparing has come."""

    frames: int = 0  # that it has used
    is_pretrained: bool = False  # the job was stored with another's policy, in place of an untrained one
    searches: list[Search] | None = None  # those still to finish, once they have been planned
    is_shortened: bool = False
    equal_actions: list[int] = []  # for the steps of all demonstrations, in order
    timers: list[bool] | None = None
    clock: Clock | None = None
    is_complete: bool = False


@dataclass
class Setup:
    """All that a job settles before it trains."""

    spec: PolicySpec
    settings: RobustifySettings
    demos: list[StoredDemo]
    findings: Findings
    position: PositionBytes | None = None

    @classmethod
    def read(cls, connection: Connection) -> Self:
        job, columns, demos = read_job(connection), schema.shortcuts.c, []
        spec, position = PolicySpec.model_validate(job.counters["policy"]), job.counters.get("position")
        for row in connection.execute(select(schema.demonstrations).order_by("id")).all():
            shortcuts = select(columns.first, columns.last, columns.actions).filter_by(demonstration_id=row.id)
            found = sorted(Shortcut(*each) for each in connection.execute(shortcuts))
            demos.append(
                StoredDemo(
                    Demonstration(
                        job.env, row.actions, row.score, row.source, spec.eval_config.env_spec.kwargs, row.seed
                    ),
                    found,
                )
            )
        # Release 1 shortened demonstrations before it stored a job, and kept no findings.
        findings = job.counters.get("findings", {"frames": job.counters["frames"], "is_shortened": True})
        settings = RobustifySettings.of_stored(
            RobustifySettings.in_effect(job.settings, spec.eval_config.env_spec.is_atari)
        )
        return cls(spec, settings, demos, Findings(**findings), position and PositionBytes(**position))

    def check_environment(self) -> None:
        """Refuse one that has been edited since, and note its first state, against which snapshots are kept small."""
        if not (eval_config := self.spec.gym_eval_config):
            return
        try:
            for demo, _ in self.demos:
                demonstrations.check(demo)
        except GoExploreError as error:
            raise GoExploreError(
                f"This job cannot go on. {error} Nothing was changed.\n"
                "If its environment was edited, undo that or start a new job."
            ) from None
        self.spec = self.spec.with_env_spec(with_first_state(eval_config.env_spec))

    @property
    def tracking(self) -> ProgressCells:
        env_spec, preprocessor = self.spec.eval_config.env_spec, self.spec.preprocessor
        return ProgressCells(env_spec, preprocessor, self.settings, self.position, self.findings.clock)

    def survey(self) -> list[PreparedDemo]:
        """Each demonstration has legs of its own, so a policy keeps to one where they part."""
        demos: list[PreparedDemo] = []
        for each in self.demos:
            first_leg = demos[-1].route.segments[-1].leg + 1 if demos else 0
            demos.append(survey(each, self.tracking, self.spec.eval_config, first_leg))
        return demos

    def counters(self) -> dict[str, Any]:
        return {
            "frames": self.findings.frames,
            "policy": self.spec.model_dump(),
            "findings": self.findings.model_dump(),
            "position": self.position and self.position.model_dump(),
        }

    def put_demos(self, connection: Connection) -> None:
        for number, (each, shortcuts) in enumerate(self.demos, start=1):
            row = {name: getattr(each, name) for name in ("source", "actions", "score", "seed")}
            put_rows(connection, schema.demonstrations, [row | {"id": number, "length": len(each.actions)}])
            put_rows(connection, schema.shortcuts, ({"demonstration_id": number} | cut._asdict() for cut in shortcuts))


def put_progress(
    connection: Connection, frames: int, seconds: float, stages: Sequence[Stage], validations: Sequence[Validation]
) -> None:
    rows = (
        {"frames": frames, "seconds": seconds, "stage": number, "demonstration_id": stage.demo + 1}
        | stage.model_dump(include={"first", "goal", "start", "success_rate"})
        for number, stage in enumerate(stages, start=1)
    )
    put_rows(connection, schema.curriculum, rows)
    failures: Counter[tuple[int, int]] = Counter()
    for stage in stages:
        failures.update({(stage.demo + 1, step): episodes for step, episodes in stage.failures.items()})
    counted = ({"demonstration_id": at[0], "step": at[1], "episodes": episodes} for at, episodes in failures.items())
    put_rows(connection, schema.failures, counted)
    put_validations(connection, validations)


def put_validations(connection: Connection, validations: Sequence[Validation]) -> None:
    """Any that are later than these are of training that a crash undid."""
    last = validations[-1].frames if validations else -1
    connection.execute(schema.evaluations.delete().where(schema.evaluations.c.frames > last))
    put_rows(
        connection, schema.evaluations, (each.model_dump(include={"frames", "mean", "success"}) for each in validations)
    )
