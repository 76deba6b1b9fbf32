"""Evaluations during training: whole episodes in stock Gymnasium, on seeds that `evaluate` does not default to."""

import math
from collections.abc import Sequence
from itertools import pairwise, takewhile
from statistics import fmean
from typing import Any

from pydantic import BaseModel

from goexplore.jobs import Context, Job
from goexplore.limits import Allowance
from goexplore.policies.evaluation import STALL_STEPS, EpisodeResult, Evaluator
from goexplore.policies.policy import Policy, PolicySpec
from goexplore.policies.success import Ending, SuccessRule, no_success_defined
from goexplore.training.collector import Collector
from goexplore.units import format_score
from goexplore.workers.pool import LocalPool
from robustify.env import EnvFactory

FIRST_SEED = 10**9
_TRAINING_PER_EVALUATED_FRAME = 12  # so that they take less than a tenth of the frames
_IF_URGENT = 3
_SPARE_STEPS = 300


class Validation(BaseModel):
    frames: int  # of the job, once it was over
    cost: int  # in frames
    mean: float
    success: float | None  # the share of its episodes, if a success is defined
    is_partial: bool = False  # It was cut short, so it had fewer episodes than were wanted.
    episodes: int = 0
    # Releases 1 and 2 stored neither of these.
    updates: int | None = None  # that the policy had had
    endings: list[Ending] = []

    @property
    def curves(self) -> dict[str, float | None]:
        return {"evaluation/mean_score": self.mean, "evaluation/success": self.success}


class Validations(BaseModel):
    done: list[Validation] = []
    best_frames: int | None = None  # those of the one whose policy is kept as the best
    # The job's frames after the last one, and that one's cost. It is not among `done` if no episode was played out.
    last_try: tuple[int, int] | None = None

    def model_post_init(self, context: Any) -> None:
        if "best_frames" not in self.model_fields_set and self.done:  # This is how releases 1 and 2 chose it.
            self.best_frames = max(reversed(self.done), key=lambda each: (not each.is_partial, each.mean)).frames

    @property
    def best(self) -> Validation | None:
        return next((each for each in self.done if each.frames == self.best_frames), None)

    @property
    def latest(self) -> Validation | None:
        return self.done[-1] if self.done else None

    @property
    def is_unsettled(self) -> bool:
        """The latest was cut short, or judged by an earlier release's rule, so its figures may not end the job."""
        return bool(self.latest and (self.latest.is_partial or not self.latest.endings))

    @property
    def counters(self) -> dict[str, Any]:
        """For the job's record. Evaluations are named by their frames."""
        return {
            "best_evaluation": self.best_frames,
            "short_evaluations": {str(each.frames): each.episodes for each in self.done if each.is_partial},
        }

    def is_best(self, updates: int, frames: int) -> bool:
        """Whether the policy that has had so many updates is the one to keep as the best."""
        return self.best is None or self.best.updates == updates or self.best.frames == frames

    def is_up_to_date(self, updates: int) -> bool:
        return bool(self.latest and self.latest.updates == updates)

    def is_due(self, frames: int, least_between: int, is_urgent: bool = False) -> bool:
        ended_at, cost = self.last_try or ((self.latest.frames, self.latest.cost) if self.latest else (0, 0))
        ratio = _IF_URGENT if is_urgent else _TRAINING_PER_EVALUATED_FRAME
        return frames - ended_at >= max(least_between, ratio * cost)

    def seeds(self, count: int) -> range:
        first = FIRST_SEED + len(self.done) * count
        return range(first, first + count)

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

    def describe_latest(self) -> str:
        latest = self.done[-1]
        success = "" if latest.success is None else f", and {latest.success:.0%} succeed"
        episodes = f"{latest.episodes:,} {'episode' if latest.episodes == 1 else 'episodes'}"
        verdict = " This is now the best policy." if latest is self.best else ""
        return f"Evaluation of {episodes}: a mean of {format_score(latest.mean)}{success}.{verdict}"


def require_success(job: Job, context: Context, spec: PolicySpec) -> None:
    """A limit on successes is refused if nothing defines one. It is dropped, so that the job can be resumed."""
    if "success" in context.limits and not spec.success.source:
        context.limits = {name: limit for name, limit in context.limits.items() if name != "success"}
        job.save()
        error = no_success_defined(spec.env)
        error.add_note("Resume the job with that, or with another limit.")
        raise error


def play_episodes(
    pool: LocalPool, policy: Policy, seeds: range, together: int, allowance: Allowance
) -> list[EpisodeResult]:
    """A worker is given `together` of them at once. Play stops where the allowance runs out."""
    saved = policy.to_bytes()
    results: list[EpisodeResult] = []
    while len(results) < len(seeds) and not allowance.is_spent() and all(each.is_over for each in results):
        due = seeds[len(results) :][: together * pool.size]
        shares = [due[at : at + together] for at in range(0, len(due), together)]
        tasks = [pool.submit("evaluate", saved, share, allowance.shared_by(len(shares))) for share in shares]
        played = [result for task in tasks for result in pool.result(task)]
        results += played
        allowance = allowance.less(sum(each.frames for each in played))
        if len(played) < len(due):
            break
    return results


class EvaluatingCollector(Collector):
    """Phase 2's worker."""

    def __init__(self, factory: EnvFactory) -> None:
        super().__init__(factory.spec, factory.make)
        self._stall_steps, self._enough = STALL_STEPS, math.inf
        if not any(demo.par for demo in factory.demos):  # an episode can then be judged long before it ends
            ends = ([0] + [each.last for each in demo.route.segments] for demo in factory.demos)
            longest = max(last - first for each in ends for first, last in pairwise(each))
            self._stall_steps = _SPARE_STEPS + 2 * longest  # enough for the longest segment and a few deaths
            self._enough = max(factory.spec.target or 0, factory.spec.success.mark or 0, 0) or math.inf
        self._evaluator: Evaluator | None = None

    def evaluate(self, saved_policy: bytes, seeds: Sequence[int], allowance: Allowance) -> list[EpisodeResult]:
        self._evaluator = self._evaluator or Evaluator(saved_policy, self._stall_steps, self._enough)
        self._evaluator.policy = Policy.load(saved_policy)
        return self._evaluator.evaluate_together(seeds, keeps_rom=True, allowance=allowance)
