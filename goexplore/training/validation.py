"""The evaluations that a job makes while it trains, and which of them was the best."""

from collections.abc import Sequence
from itertools import takewhile
from statistics import fmean
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Connection

from archive import schema
from archive.rows import put_rows
from goexplore.policies.evaluation import EpisodeResult
from goexplore.policies.success import Ending, SuccessRule
from goexplore.units import format_score

# Training takes this many times an evaluation's frames before the next, or the second number if a goal seems met.
_TRAINING_PER_EVALUATED_FRAME, _IF_URGENT = 12, 1


class Validation(BaseModel):
    frames: int  # of the job, once it was over
    cost: int  # in frames
    mean: float
    success: float | None  # the share of its episodes, if a success is defined
    is_partial: bool = False  # It was cut short, so it had fewer episodes than were wanted.
    episodes: int = 0
    updates: int | None = None  # that the policy had had
    endings: list[Ending] = []  # Without them, it cannot be judged by the present rule of success.

    @property
    def curves(self) -> dict[str, float | None]:
        return {"evaluation/mean_score": self.mean, "evaluation/success": self.success}


class Validations(BaseModel):
    done: list[Validation] = []
    best_frames: int | None = None  # those of the one whose policy is kept as the best
    # The job's frames after the last one, and that one's cost. It is not among `done` if no episode was played out.
    last_try: tuple[int, int] | None = None
    frames_in_vain: int = 0  # of those in which no episode was played out

    @property
    def best(self) -> Validation | None:
        return next((each for each in self.done if each.frames == self.best_frames), None)

    @property
    def latest(self) -> Validation | None:
        return self.done[-1] if self.done else None

    @property
    def is_unsettled(self) -> bool:
        """The latest was cut short or has no endings, so its figures may not end the job."""
        return bool(self.latest and (self.latest.is_partial or not self.latest.endings))

    @property
    def counters(self) -> dict[str, Any]:
        """For the job's record. Evaluations are named by their frames."""
        return {
            "best_evaluation": self.best_frames,
            "short_evaluations": {str(each.frames): each.episodes for each in self.done if each.is_partial},
        }

    @property
    def standing(self) -> dict[str, float | None]:
        """For the progress line."""
        spent = {"evaluation_frames": self.frames_in_vain + sum(each.cost for each in self.done)}
        return {**spent, "evaluated_at": self.latest.frames, **self.latest.curves} if self.latest else {**spent}

    def is_best(self, updates: int, frames: int) -> bool:
        """Whether the policy that has had so many updates is the one to keep as the best."""
        return self.best is None or self.best.updates == updates or self.best.frames == frames

    def is_up_to_date(self, updates: int) -> bool:
        return bool(self.latest and self.latest.updates == updates)

    def is_due(self, frames: int, least_between: int, is_urgent: bool = False) -> bool:
        ended_at, cost = self.last_try or ((self.latest.frames, self.latest.cost) if self.latest else (0, 0))
        ratio = _IF_URGENT if is_urgent else _TRAINING_PER_EVALUATED_FRAME
        return frames - ended_at >= max(least_between, ratio * cost)

    def add(self, results: Sequence[EpisodeResult], wanted: int, updates: int, frames: int) -> Validation | None:
        """`frames` are the job's, with those of these results. None is returned if they show nothing.

        Episodes count up to the first that was not played out, or the short ones would count too often. If that is
        the very first, the points that it has won so far are all that is known.
        """
        cost = sum(result.frames for result in results)
        self.last_try = frames, cost
        played_out = list(takewhile(lambda result: result.is_over, results))
        counted = played_out or [result for result in results[:1] if result.score > 0]
        if not counted:
            self.frames_in_vain += cost
            return None
        validation = Validation(
            frames=frames,
            cost=cost,
            mean=fmean(result.score for result in counted),
            success=None,
            is_partial=len(played_out) < wanted,
            episodes=len(counted),
            updates=updates,
            endings=[result.ending for result in counted],
        )
        if self._is_new_best(validation):
            self.best_frames = frames
        self.done.append(validation)
        return validation

    def _is_new_best(self, later: Validation) -> bool:
        """A later one wins a tie. The mean of a few episodes may be luck, so it does not stand against that of more."""
        best = self.best
        if best is None or later.mean >= best.mean:
            return True
        rivals = [each for each in self.done if each.episodes >= later.episodes or not each.is_partial]
        return all(later.mean >= each.mean for each in rivals)

    def judge(self, rule: SuccessRule) -> None:
        """A mark that has risen applies to the earlier ones too."""
        for each in self.done:
            if each.endings:
                each.success = rule.share(each.endings)

    def store(self, connection: Connection) -> None:
        """Any that are later than these are of training that a crash undid."""
        last = self.latest.frames if self.latest else -1
        connection.execute(schema.evaluations.delete().where(schema.evaluations.c.frames > last))
        rows = (each.model_dump(include={"frames", "mean", "success"}) for each in self.done)
        put_rows(connection, schema.evaluations, rows)

    def describe_latest(self) -> str:
        latest = self.done[-1]
        success = "" if latest.success is None else f", and {latest.success:.0%} succeed"
        episodes = f"{latest.episodes:,} {'episode' if latest.episodes == 1 else 'episodes'}"
        verdict = " This is now the best policy." if latest is self.best else ""
        return f"Evaluation of {episodes}: a mean of {format_score(latest.mean)}{success}.{verdict}"
