"""All that a `robustify` job settles before it trains, and keeps in its database."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

from pydantic import BaseModel
from sqlalchemy import Connection, select

from archive import schema
from archive.reader import read_job
from archive.rows import put_rows
from goexplore import demonstrations
from goexplore.cells.base import Cells
from goexplore.cells.catalogue import progress_cells
from goexplore.cells.ram_map import RamMap
from goexplore.demonstrations import Demonstration
from goexplore.envs.determinism import with_first_state
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.policies.env import PolicyEnv
from goexplore.policies.policy import PolicySpec
from goexplore.policies.success import SuccessRule
from robustify.backward import start_along
from robustify.curriculum import Stage, Start, new_stage
from robustify.demo import Demo, Shortcut, record
from robustify.privileged import Clock, add_privileged_information
from robustify.settings import RobustifySettings


class StoredDemo(NamedTuple):
    demonstration: Demonstration
    shortcuts: list[Shortcut]


class ShortcutSearch(BaseModel):
    """For a shorter way along these steps of a demonstration."""

    demo: int
    first: int
    last: int
    budget: int  # in frames
    frames: int = 0  # that it has used


class Findings(BaseModel):
    """How far preparing has come."""

    frames: int = 0  # that it has used
    is_pretrained: bool = False  # The job was stored with another's policy, in place of an untrained one.
    searches: list[ShortcutSearch] | None = None  # those still to finish, once they have been planned
    is_shortened: bool = False
    equal_actions: list[int] = []  # for the steps of all demonstrations, in order
    timers: list[bool] | None = None
    clock: Clock | None = None
    is_complete: bool = False


@dataclass
class Setup:
    spec: PolicySpec
    settings: RobustifySettings
    demos: list[StoredDemo]
    findings: Findings
    position: RamMap | None = None  # of the player, in a game that has no cells

    @classmethod
    def read(cls, connection: Connection) -> Self:
        job = read_job(connection)
        spec = PolicySpec.model_validate(job.counters["policy"])
        kwargs = spec.eval_config.env_spec.kwargs
        demos = []
        for row in connection.execute(select(schema.demonstrations).order_by("id")).all():
            shortcuts = select(*schema.shortcuts.c[Shortcut._fields]).filter_by(demonstration_id=row.id)
            demonstration = Demonstration(job.env, row.actions, row.score, row.source, kwargs, row.seed)
            demos.append(StoredDemo(demonstration, sorted(Shortcut(*each) for each in connection.execute(shortcuts))))
        position = job.counters.get("position")
        settings = RobustifySettings.of_stored(job.settings)
        return cls(spec, settings, demos, Findings(**job.counters["findings"]), position and RamMap(**position))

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

    @property
    def env_spec(self) -> EnvSpec:
        return self.spec.eval_config.env_spec

    def check_environment(self) -> None:
        """Refuse one that has been edited since, and note its first state, against which snapshots are kept small."""
        if not self.env_spec.traits.is_user_code:
            return
        try:
            for demo, _ in self.demos:
                demonstrations.check(demo)
        except GoExploreError as error:
            raise GoExploreError(
                f"This job cannot go on. {error} Nothing was changed.\n"
                "If its environment was edited, undo that or start a new job."
            ) from None
        self.spec = self.spec.with_env_spec(with_first_state(self.env_spec))

    def progress_cells(self) -> Cells | None:
        parts = self.spec.preprocessor.parts
        return progress_cells(self.env_spec, parts, self.settings.knowledge, self.settings.cells, self.position)

    def make_env(self) -> PolicyEnv:
        return PolicyEnv(self.spec.eval_config, self.spec.preprocessor)

    def record_demos(self) -> list[Demo]:
        env = self.make_env()
        cells = self.progress_cells()
        demos = [record(env, each.seed, each.actions, cells, shortcuts) for each, shortcuts in self.demos]
        if self.position:
            demos = list(map(_with_rooms, demos))
        if self.spec.is_privileged:
            add_privileged_information(demos, self.findings.clock, env.simulator)
        return demos

    def success_rule(self, demos: Sequence[Demo]) -> SuccessRule:
        """The demonstrations are the best that a search has found, so a success is inferred from them if need be."""
        rule = self.spec.success.model_copy(update={"given": self.settings.success})
        if self.env_spec.traits.pays_in_points:
            return rule.model_copy(update={"demonstrated": max(each.score for each, _ in self.demos)})
        rule = rule.in_environment(self.make_env().simulator).after(demo.ending for demo in demos)
        return rule.model_copy(update={"is_searched": True})

    def stages(self, demos: Sequence[Demo]) -> list[Stage]:
        """Those of a trained policy begin at home, and move forward where it does not know the way."""
        stages = [
            new_stage(number, first, goal, self.settings)
            for number, demo in enumerate(demos)
            for first, goal in pairwise([0, *demo.course.stage_ends(self.settings.stage_steps)])
        ]
        if self.findings.is_pretrained:
            return [stage.model_copy(update={"start": stage.first}) for stage in stages]
        return stages

    def start_at(self, demo: Demo, stage: int, step: int) -> Start:
        """The first step is a reset where the policy is meant for new seeds. A snapshot of an opening is not exact."""
        eval_config = self.spec.eval_config
        if step == 0 and eval_config.new_seeds:
            return Start(stage, None, demo.course.tracker_at(0), 0)
        return start_along(demo, stage, max(step, eval_config.opening or 0))._replace(step=step)


def _with_rooms(demo: Demo) -> Demo:
    route = demo.course.route._replace(rooms=dict(zip(demo.cells, demo.areas, strict=True)))
    return demo._replace(course=demo.course._replace(route=route))
