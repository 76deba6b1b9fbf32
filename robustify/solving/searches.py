"""Which layouts `solve` searches and when, and what it keeps of what they find."""

from collections import deque
from collections.abc import Callable
from statistics import fmean, median

import numpy as np
from pydantic import BaseModel
from sqlalchemy import Connection

from archive import schema
from archive.rows import all_rows, put_rows
from goexplore import jobs
from goexplore.envs.checks import SEEDS_COMPARED
from goexplore.errors import GoExploreError
from goexplore.limits import Allowance
from goexplore.policies.success import Ending, SuccessRule
from goexplore.training.collector import TRAINING_SEEDS
from goexplore.units import scores_agree
from goexplore.workers.pool import LocalPool
from robustify.par import Par
from robustify.solving.episodes import Aim, Recording
from robustify.solving.layouts import Layout, forget_starts, unmastered
from robustify.solving.search import LONG_PATIENCE, SHORT_PATIENCE, Attempt, Finding
from robustify.solving.settings import SolveSettings

_RECENT_SEARCHES = 4
_RECENT_SOLUTIONS = 15  # whose median is the par
_ENOUGH_STARTS = 8  # layouts, where solutions are luck
_SURVEY_SHARE = 0.1  # of the job's frames

_NOTHING_FOUND = (
    "The last {} searches ran out of new cells, and found nothing better than the policy's own play. If there is more "
    "to win, the cells are too coarse to tell the way there: try --cells state, or your own with --cells FILE.py:NAME."
)


class SearchNotes(BaseModel):
    """What a checkpoint holds about the searches."""

    frames: int  # of the whole job
    search_frames: int = 0
    survey_frames: int = 0
    layouts: int = 0  # the database may have more, from just before a crash
    most_frames: int  # for a search
    is_lucky: bool | None = None  # None: no solution has been put to the test yet.
    is_surveyed: bool = False  # A long search, or one that ran out of cells, has looked for better endings.


class Searches:
    """A *survey* is the search of a new seed for its best ending. Any other is of a seed that the policy has failed."""

    def __init__(
        self,
        context: jobs.Context,
        pool: LocalPool,
        settings: SolveSettings,
        notes: SearchNotes,
        keep: Callable[[Recording], None],
    ) -> None:
        """`keep` is given each solution."""
        self._context, self._pool, self._settings, self._notes, self._keep = context, pool, settings, notes, keep
        rows = context.writer.transact(lambda connection: list(all_rows(connection, schema.layouts)))
        self.layouts = [Layout(*row) for row in rows[: notes.layouts]]
        self.failures = deque[Attempt](maxlen=pool.size)
        self.unsaved = set[int]()  # the ids of layouts
        self._under_way: dict[int, Attempt] = {}  # by worker
        self._in_vain = 0  # searches in a row that ran out of cells

    @property
    def solved(self) -> list[Layout]:
        return [each for each in self.layouts if each.is_solved]

    @property
    def par(self) -> Par | None:
        pars = sorted(each.par for each in self.solved[-_RECENT_SOLUTIONS:] if each.par)
        return pars[(len(pars) - 1) // 2] if pars else None

    @property
    def usual_length(self) -> float:
        return median(each.length for each in self.solved[-_RECENT_SOLUTIONS:])

    def replay_solutions(self, most_steps: int) -> list[Ending]:
        """Only their actions are stored. The newest are played, up to so many steps, and those that give starts."""
        wanted = {each.id for each in unmastered(self.layouts)}
        for layout in reversed(self.solved):
            if most_steps > 0:
                wanted.add(layout.id)
                most_steps -= layout.length
        endings = []
        for layout in (each for each in self.layouts if each.id in wanted):
            recording = self._pool.result(self._pool.submit("replay", layout.seed, layout.actions))
            self._notes.frames += len(recording.rewards)
            if len(recording.rewards) != layout.length or not scores_agree(recording.ending.score, layout.score):
                raise GoExploreError(
                    f"This job cannot go on: the solution of seed {layout.seed} no longer replays. Nothing was changed."
                    "\nIf its environment was edited, undo that or start a new job."
                )
            self._use(layout, recording)
            endings.append(recording.ending)
        return endings

    def plan(self, wants_survey: bool, needs_survey: bool) -> bool:
        """Gives idle workers a layout, if the searches have not had their share of frames. Says whether any has one.

        A survey that is only wanted waits until no failure is left to search. One that is needed waits for nothing.
        """
        notes = self._notes
        if notes.search_frames >= self._settings.search_share * notes.frames and not needs_survey:
            return False
        # Where solutions are luck the policy will always fail some seeds, and a solution gives it no more than starts.
        if notes.is_lucky and len(unmastered(self.layouts)) >= _ENOUGH_STARTS:
            self.failures.clear()
        wants_survey &= notes.survey_frames < _SURVEY_SHARE * notes.frames and not self.failures
        for worker in (each for each in range(self._pool.size) if each not in self._under_way):
            is_surveying = any(each.patience for each in self._under_way.values())
            seed = int(np.random.default_rng([self._settings.seed, notes.frames, worker]).integers(*TRAINING_SEEDS))
            if (needs_survey or wants_survey) and not is_surveying:
                self._under_way[worker] = Attempt(seed, patience=LONG_PATIENCE)
            elif not self.solved:
                self._under_way[worker] = Attempt(seed, patience=SHORT_PATIENCE)
            elif self.failures:
                self._under_way[worker] = self.failures.pop()
        return bool(self._under_way)

    def advance(self, guide: bytes | None, aim: Aim, allowance: Allowance) -> SuccessRule:
        """A little more in each worker that has a layout. Returns the rule, with what their findings show."""
        notes, pool = self._notes, self._pool
        share = allowance.shared_by(len(self._under_way))
        tasks = {
            worker: pool.submit("search", attempt, guide, aim, notes.most_frames, share, worker=worker)
            for worker, attempt in self._under_way.items()
        }
        for worker, (finding, frames) in [(worker, pool.result(task)) for worker, task in tasks.items()]:
            notes.frames += frames
            notes.search_frames += frames
            notes.survey_frames += frames if self._under_way[worker].patience else 0
            if finding:
                del self._under_way[worker]
                aim = self._add(finding, aim)
        if notes.is_lucky is None and self.solved:
            self._judge_luck(self.solved[-1], allowance)
        return aim.rule

    def drop_below(self, mark: float) -> bool:
        """Solutions that have turned out to win a lesser prize are none. Says whether there were any."""
        lesser = [each for each in self.solved if each.score < mark]
        for layout in lesser:
            layout.is_solved, layout.start = False, -1
            self.unsaved.add(layout.id)
        return bool(lesser)

    def store(self, connection: Connection) -> None:
        connection.execute(schema.layouts.delete().where(schema.layouts.c.id > len(self.layouts)))
        put_rows(connection, schema.layouts, (self.layouts[each - 1].row() for each in self.unsaved))

    def _add(self, finding: Finding, aim: Aim) -> Aim:
        notes, recording, attempt = self._notes, finding.recording, finding.attempt
        rule = aim.rule.after([recording.ending] if recording else [])
        is_survey = attempt.patience and not finding.is_cut_short
        aim = aim._replace(rule=rule.model_copy(update={"is_searched": True}) if is_survey else rule)
        is_solved = bool(recording and aim.is_solution(recording.ending))
        if is_survey and (is_solved or self.solved):
            notes.is_surveyed |= finding.frames >= LONG_PATIENCE or finding.is_exhausted
        notes.layouts += 1
        layout = Layout(
            id=notes.layouts,
            seed=attempt.seed,
            found_at=notes.frames,
            frames=finding.frames,
            cells=finding.cells,
            is_solved=is_solved,
            score=recording.ending.score if recording else 0,
            length=len(finding.actions),
            actions=finding.actions,
            start=-1,
        )
        self.layouts.append(layout)
        self.unsaved.add(layout.id)
        self._in_vain = self._in_vain + 1 if finding.is_exhausted and not self.solved else 0
        if recording and layout.is_solved:
            layout.start = max(recording.starts)
            self._use(layout, recording)
        elif self._in_vain == _RECENT_SEARCHES:
            self._context.observer.warn(_NOTHING_FOUND.format(_RECENT_SEARCHES))
        elif finding.frames >= notes.most_frames and self._share_solved_lately() < 0.5:
            notes.most_frames *= 2
            self._context.observer.say(
                f"Seed {layout.seed} was not solved. Searches now get {notes.most_frames:,} frames."
            )
        return aim

    def _share_solved_lately(self) -> float:
        return fmean(each.is_solved for each in self.layouts[-_RECENT_SEARCHES:])

    def _use(self, layout: Layout, recording: Recording) -> None:
        layout.starts = recording.starts
        # One that was cut short at a success had its starts spaced over its first length.
        layout.start = max(step for step in (-1, *recording.starts) if step <= layout.start)
        layout.par = Par.of(layout.score, recording.ending.terminated, self._settings.tolerance)
        forget_starts(self.layouts)
        self._keep(recording)

    def _judge_luck(self, layout: Layout, allowance: Allowance) -> None:
        """Whether solutions are worth imitating. That is left open if the job has no frames for it."""
        if allowance.is_spent(SEEDS_COMPARED * layout.length):
            return
        task = self._pool.submit("judge_luck", layout.seed, layout.actions, layout.par)
        self._notes.is_lucky, frames = self._pool.result(task)
        self._notes.frames += frames
        if self._notes.is_lucky:
            self._context.observer.say(
                "The solutions are owed to luck, so they give episodes their starts but are not imitated."
            )
