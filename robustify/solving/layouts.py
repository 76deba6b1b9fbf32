"""Which layouts `solve` searches and when, and what it keeps of what they find."""

from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
from sqlalchemy import Connection

from archive import schema
from archive.rows import all_rows, put_rows
from archive.trajectories import Actions
from goexplore import jobs
from goexplore.envs.spec import TRAINING_SEEDS
from goexplore.errors import GoExploreError
from goexplore.limits import Allowance
from goexplore.training.trainer import Notes
from goexplore.units import scores_agree
from goexplore.workers.pool import Workers
from robustify.demo import Demo
from robustify.solving.earnings import Earnings
from robustify.solving.search import LONG_PATIENCE, SHORT_PATIENCE, Finding, SearchAim, SearchRequest
from robustify.solving.settings import SolveSettings

NO_START = -1  # A layout that is unsolved or mastered has this in place of a step.

_RECENT_SEARCHES, _SEARCHES_IN_VAIN = 4, 3
_SURVEY_SHARE = 0.25  # of the searches' frames
_LEAST_WORTH = 0.03  # A search that never had a frame could never show its worth.

_NOTHING_FOUND = (
    f"The last {_SEARCHES_IN_VAIN} searches ran out of new cells, and found nothing better than the policy's play. "
    "If there is more to win, the cells are too coarse to tell the way there: try --cells state, or your own with "
    "--cells FILE.py:NAME."
)


class SearchNotes(Notes):
    search_frames: int = 0
    survey_frames: int = 0
    replayed_frames: int = 0  # Where returning is by replay, these only led back to a state.
    detail: int = 0  # of the cells with which a search begins
    layouts: int = 0  # The database may have more, from just before a crash.
    credit: float = 0  # the frames that searches may still take
    earnings: Earnings = Earnings()
    most_frames: int  # for a search
    is_surveyed: bool = False  # A long search, or one that ran out of cells, has looked for better endings.


@dataclass
class Layout:
    """A row of the database."""

    id: int
    seed: int
    found_at: int
    frames: int
    cells: int
    is_solved: bool = False
    score: float = 0
    length: int = 0
    actions: Actions = b""
    start: int = NO_START  # the step at which its window of start points begins


class Layouts:
    """A *survey* is the search of a new seed for its best ending. Any other is of a seed that the policy has failed."""

    def __init__(self, context: jobs.Context, pool: Workers, settings: SolveSettings, notes: SearchNotes) -> None:
        self._context = context
        self._pool = pool
        self._settings = settings
        self._notes = notes
        rows = context.writer.transact(lambda connection: list(all_rows(connection, schema.layouts)))
        self._all = [Layout(*row) for row in rows[: notes.layouts]]
        self.failures = deque[SearchRequest](maxlen=pool.size)
        self.unsaved = set[int]()  # the ids of layouts
        self._under_way: dict[int, SearchRequest] = {}  # by worker

    @property
    def solved(self) -> list[Layout]:
        return [each for each in self._all if each.is_solved]

    def change(self, layout_id: int, start: int, is_solved: bool = True) -> None:
        layout = self._all[layout_id - 1]
        if (layout.start, layout.is_solved) != (start, is_solved):
            layout.start = start
            layout.is_solved = is_solved
            self.unsaved.add(layout_id)

    def replay(self, layout: Layout) -> Demo:
        """Only a solution's actions are stored."""
        demo: Demo = self._pool.result(self._pool.submit("replay", layout.seed, layout.actions))
        self._notes.frames += demo.length
        if demo.length != layout.length or not scores_agree(demo.ending.score, layout.score):
            raise GoExploreError(
                f"This job cannot go on: the solution of seed {layout.seed} no longer replays. Nothing was changed."
                "\nIf its environment was edited, undo that or start a new job."
            )
        return demo

    @property
    def share(self) -> float:
        """Of the job's frames, at present."""
        earnings = self._notes.earnings
        return self._settings.search_share * max(earnings.worth / (1 + earnings.in_vain), _LEAST_WORTH)

    def fund(self, trained_frames: int) -> None:
        """What was not needed at the time is not saved up beyond the present share."""
        notes = self._notes
        share = self.share
        notes.credit = min(notes.credit + trained_frames * share / (1 - share), share * notes.frames)

    def plan(self, wants_survey: bool, needs_survey: bool) -> bool:
        """Gives idle workers a layout, if the searches have not had their share of frames. Says whether any has one.

        A survey that is only wanted waits until no failure is left to search. One that is needed waits for nothing.
        """
        notes = self._notes
        if notes.credit <= 0 and not needs_survey:
            return False
        wants_survey &= notes.survey_frames < _SURVEY_SHARE * self.share * notes.frames and not self.failures
        for worker in (each for each in range(self._pool.size) if each not in self._under_way):
            is_surveying = any(each.patience for each in self._under_way.values())
            seed = int(np.random.default_rng([self._settings.seed, notes.frames, worker]).integers(*TRAINING_SEEDS))
            if (needs_survey or wants_survey) and not is_surveying:
                self._under_way[worker] = SearchRequest(seed, patience=LONG_PATIENCE, detail=notes.detail)
            elif not self.solved:
                request = self.failures.pop() if self.failures and notes.layouts else SearchRequest(seed)
                self._under_way[worker] = request._replace(patience=SHORT_PATIENCE, detail=notes.detail)
            elif self.failures:
                self._under_way[worker] = self.failures.pop()._replace(detail=notes.detail)
        return bool(self._under_way)

    def search(
        self, guide: bytes | None, aim: SearchAim, allowance: Allowance
    ) -> Iterator[tuple[SearchRequest, Finding]]:
        """A little more in each worker that has a layout. Yields those that are over."""
        notes = self._notes
        share = allowance.shared_by(len(self._under_way))
        tasks = {
            worker: self._pool.submit("search", request, guide, aim, notes.most_frames, share, worker=worker)
            for worker, request in self._under_way.items()
        }
        results = {worker: self._pool.result(task) for worker, task in tasks.items()}
        for worker, (finding, frames, replayed_frames) in results.items():
            notes.replayed_frames += replayed_frames
            notes.frames += frames
            notes.search_frames += frames
            notes.credit -= frames
            notes.earnings.add_search(frames, notes.frames)
            notes.survey_frames += frames if self._under_way[worker].patience else 0
            if finding:
                yield self._under_way.pop(worker), finding

    def add(self, request: SearchRequest, finding: Finding, is_solved: bool) -> Layout:
        notes = self._notes
        notes.layouts += 1
        if is_solved or finding.detail < notes.detail:  # A layout that cannot be won makes any cells seem too coarse.
            notes.detail = finding.detail
        layout = Layout(notes.layouts, request.seed, notes.frames, finding.frames, finding.cells, is_solved)
        if demo := finding.demo:
            layout.score = demo.ending.score
            layout.length = demo.length
            layout.actions = demo.played
        self._all.append(layout)
        self.unsaved.add(layout.id)
        if request.patience and not finding.is_cut_short and self.solved:
            notes.is_surveyed |= finding.frames >= LONG_PATIENCE or finding.is_exhausted

        earnings = notes.earnings
        earnings.in_vain = earnings.in_vain + 1 if finding.is_exhausted and not is_solved else 0
        if is_solved:  # Some layouts are far harder than others, and those can wait until the policy is a better guide.
            notes.most_frames = max(self._settings.search_frames, 2 * finding.frames)
        elif earnings.in_vain == _SEARCHES_IN_VAIN and not self.solved:
            self._context.observer.warn(_NOTHING_FOUND)
        elif finding.frames >= notes.most_frames and not any(each.is_solved for each in self._all[-_RECENT_SEARCHES:]):
            notes.most_frames *= 2
            self._context.observer.say(
                f"Seed {layout.seed} was not solved. Searches now get {notes.most_frames:,} frames."
            )
        return layout

    def store(self, connection: Connection) -> None:
        connection.execute(schema.layouts.delete().where(schema.layouts.c.id > len(self._all)))
        put_rows(connection, schema.layouts, (asdict(self._all[each - 1]) for each in self.unsaved))
