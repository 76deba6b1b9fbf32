"""The `solve` job: the backward algorithm, on demonstrations from searching the layouts that its policy fails."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from statistics import fmean, median
from typing import Any

import numpy as np
from gymnasium.wrappers import TimeLimit
from pydantic import Field
from sqlalchemy import Connection
from torch import nn

from goexplore import jobs
from goexplore.agents.agent import RECENT_EPISODES
from goexplore.agents.learners.sac import SAC
from goexplore.crashes import saving_crashes
from goexplore.envs.checks import examine
from goexplore.envs.determinism import with_first_state
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import bins_for
from goexplore.envs.spec import TRAINING_SEEDS, EnvSpec
from goexplore.policies.history import frames_surveyed
from goexplore.policies.policy import PolicySpec, make_policy_spec
from goexplore.policies.preprocessing import Preprocessor
from goexplore.policies.success import Ending, SuccessRule, no_success_defined
from goexplore.search.job import first_archive
from goexplore.settings import ExploreSettings
from goexplore.training.collector import Collected, Collector
from goexplore.training.imitation import Sampler
from goexplore.training.logger import Measures
from goexplore.training.trainer import Trainer, ValidationPlan, start_training
from robustify.aim import Aim
from robustify.backward import Backward, start_along
from robustify.curriculum import Stage, StageOutcome, Start, new_stage
from robustify.demo import Demo
from robustify.env import BackwardPlan
from robustify.rewards import RewardFunction, peak_return
from robustify.solving.env import EpisodeReport
from robustify.solving.examples import ExampleBuffer, Examples
from robustify.solving.hindsight import (
    RELABELLED_SHARE,
    Hindsight,
    HindsightImitation,
    HindsightReplay,
    reward_of_goals,
)
from robustify.solving.layouts import NO_START, Layout, Layouts, SearchNotes
from robustify.solving.search import SearchAim, SolveTask
from robustify.solving.settings import FOR_HINDSIGHT_REPLAY, SEARCH, SolveSettings, gamma_for
from robustify.solving.worker import SolveWorker

_SEEDS_SURVEYED = 20
_SOLUTION_STEPS, _OWN_STEPS = 100_000, 5000  # are kept to imitate
_MOST_DEMOS = 64  # Episodes start along this many of the newest. An older one may be beyond the policy for good.
_RECENT_SOLUTIONS = 15  # Their median is the par.
_LEAST_EPISODES = 30  # for a share of them to mean anything
_EVALUATION_SHARE = 0.03  # An evaluation is given up at this share of the job's frames.
_LEAST_WEIGHT = 0.01  # Examples that weigh less are not worth a pass of the network.
_LEAST_NEED = 0.05  # A smaller share of the bonus is not worth reading a cell at every step.
_LAST_SHARE = 0.1  # Nothing is searched in this part of a limit, as no time would be left to learn a solution.


class SolveNotes(SearchNotes):
    episodes: int = 0  # of training
    reward_unit: float | None = None  # in points, for an agent that does not find one itself
    # Of the latest training episodes from reset: whether they reached the aim, and how they ended.
    recent: list[bool] = Field(default_factory=list)
    endings: list[Ending] = Field(default_factory=list)


def create(new: jobs.NewJob, env_spec: EnvSpec, searching: ExploreSettings, values: dict[str, Any]) -> None:
    """Checks the environment, once for all of its seeds."""
    warn = new.observer.warn
    with saving_crashes(env_spec, new.directory):
        found = examine(env_spec, warn, returns=True, seeds=range(*TRAINING_SEEDS)[:_SEEDS_SURVEYED])
        if found.free_numbers and not searching.bins:
            searching = searching.model_copy(update={"bins": bins_for(found.free_numbers)})
        # Waves of a category or a flag would tell the network nothing new, and take five times as long.
        suited: dict[str, Any] = {} if any(part.is_binned(0) for part in found.parts) else {"octaves": 0}
        compared = 0  # frames
        has_goals = Preprocessor.of_parts(found.parts).can_change_goals
        if has_goals and found.controls.is_continuous and values.get("agent", "sac") == "sac":
            simulator = GymSimulator(found.env_spec)
            suited |= _for_hindsight_replay(simulator)
            compared = simulator.frames
            del simulator  # Some environments can be open only once.
        spec, settings = make_policy_spec(found.env_spec, SolveSettings, suited | values, "robustifier", warn, found)
        for notice in settings.notices(values):
            warn(notice)
        archive, searching = first_archive(env_spec, searching, warn, found=found)
    rule = SuccessRule(given=settings.success).in_environment(GymSimulator(env_spec))
    spec = spec.model_copy(update={"temperature": settings.temperature, "success": rule})
    frames = archive.counters.overhead_frames + frames_surveyed(env_spec) + compared
    notes = SolveNotes(frames=frames, most_frames=settings.search_frames)
    counters = {"policy": spec.model_dump(), "parts": archive.counters.parts, "frames": notes.frames}
    counters |= {"search_frames": 0, "episodes": 0, "success": None, "mean": None}
    stored = settings.model_dump() | {SEARCH: searching.model_dump()}
    with new.store("solve", env_spec.id, stored, counters, "torch"):
        start_training(new.directory, spec, settings, notes)


def _for_hindsight_replay(simulator: GymSimulator) -> dict[str, Any]:
    """Its defaults, if the environment can say what any goal would have paid."""
    if reward_of_goals(simulator) is None:
        return {}
    limits = [layer._max_episode_steps for layer in simulator.layers if isinstance(layer, TimeLimit)]
    return FOR_HINDSIGHT_REPLAY | {"gamma": gamma_for(min(limits, default=math.inf))}


def open_job(context: jobs.Context) -> jobs.Job:
    return Trainer(context, FoundDemos(context))


class FoundDemos(Backward):
    """Each solution is a demonstration of one stage, and both have its layout's id as their number."""

    NOTES = SolveNotes
    notes: SolveNotes
    settings: SolveSettings

    def __init__(self, context: jobs.Context) -> None:
        stored = context.record
        spec = PolicySpec.model_validate(stored.counters["policy"])
        spec = spec.with_env_spec(with_first_state(spec.eval_config.env_spec))
        super().__init__(context, spec, SolveSettings.of_stored(stored.settings))
        searching = ExploreSettings.of_stored(stored.settings[SEARCH])
        self._task = SolveTask(spec, searching, stored.counters["parts"], self.settings.start_points)
        self._solutions = ExampleBuffer(_SOLUTION_STEPS, self.settings.memory)
        self._own = ExampleBuffer(_OWN_STEPS, self.settings.memory)
        self._hindsight: Hindsight | None = None
        self._starts: dict[int, dict[int, Start]] = {}  # by layout and step. Whole solutions would take much memory.
        self._endings = deque[Ending](maxlen=_RECENT_SOLUTIONS)  # of solutions

    def collector(self) -> Callable[[], Collector]:
        return partial(SolveWorker, self._task, self.settings)

    def begin(self) -> dict[str, nn.Module]:
        parts: dict[str, nn.Module] = {"own": self._own}
        if self.spec.preprocessor.can_change_goals:
            parts["hindsight"] = self._hindsight = self._make_hindsight()
        self._layouts = Layouts(self.context, self.trainer.envs.pool, self.settings, self.notes)
        rule = self.rule.in_environment(GymSimulator(self.spec.eval_config.env_spec)).after(self._replay_solutions())
        self.judge_by(rule.model_copy(update={"given": self.settings.success}))
        return parts

    def prepare(self, rng: np.random.Generator) -> bool:
        """Training comes first and waits for nothing. The searches get their share of the frames beside it."""
        notes = self.notes
        layouts = self._layouts
        if notes.is_surveyed:
            self.require_success()
        allowance = self.context.allowance(notes.frames, overrun=-_LAST_SHARE)
        if allowance.is_spent() or not layouts.plan(self._wants_survey(), self._needs_survey()):
            return False
        guide = self.trainer.policy().to_bytes() if notes.layouts else None
        for request, finding in layouts.search(guide, self._search_aim(), allowance):
            demo = finding.demo
            rule = self.rule.after([demo.ending] if demo else [])
            is_survey = bool(request.patience) and not finding.is_cut_short
            self.judge_by(rule.model_copy(update={"is_searched": rule.is_searched or is_survey}))
            layout = layouts.add(request, finding, is_solved=bool(demo and self._search_aim().is_solution(demo)))
            if demo and layout.is_solved:
                layout.start = new_stage(layout.id, 0, demo.length, self.settings).start
                self._use(layout, demo)
                own = self._search_aim().usual_score if request.score is None else request.score
                notes.earnings.add_solution(demo.ending.score - own, finding.score_again - own, notes.frames)
        return True

    def par(self) -> Ending | None:
        endings = sorted(self._endings, key=lambda each: each.score)
        return endings[(len(endings) - 1) // 2] if endings else None

    def plan(self, envs: int, rng: np.random.Generator) -> BackwardPlan:
        """Only a solution says how long the task takes. Where luck matters, a careful policy takes longer."""
        earnings = self.notes.earnings
        stall_steps = math.inf
        if earnings.worth > 0.5 and (self._endings or not earnings.has_won_points):
            stall_steps = max(self.settings.spare_steps, median([each.steps for each in self._endings] or [0]))
        need = earnings.lead * (1 - self._share_reached)
        novelty_weight = self.settings.novelty_weight * need if need >= _LEAST_NEED else 0
        # Even a lucky solution leads to states that are worth meeting, until the policy gets there by itself.
        worth = earnings.worth if any(self.notes.recent) else earnings.lead
        return super().plan(envs, rng)._replace(worth=worth, stall_steps=stall_steps, novelty_weight=novelty_weight)

    def start_at(self, stage: int, step: int) -> Start:
        return self._starts[stage][step]

    def record(self, collected: Collected, rng: np.random.Generator) -> None:
        """A solution is mastered once an episode has kept up with it from its first step."""
        super().record(collected, rng)
        for number, stage in self.curriculum.stages.items():
            self._layouts.change(number, stage.start)
        for outcome in (each for each in collected.reports if isinstance(each, StageOutcome)):
            if outcome.succeeded and outcome.start == 0 and outcome.stage in self.courses:
                self._layouts.change(outcome.stage, NO_START)
                self._forget(outcome.stage)
        reports = [each for each in collected.reports if isinstance(each, EpisodeReport)]
        self._note_progress(reports, collected)
        for report in reports:
            self._note(report)
        self.judge_by(self.rule.after(each.ending for each in reports))
        self._layouts.fund(collected.frames)

    def samplers(self) -> list[Sampler]:
        """A search finds some way, and seldom the best. So it is imitated less as the policy comes to keep up."""
        weight = self.settings.imitation_weight * self.notes.earnings.worth
        need = 1 - self._share_reached
        sources = [
            (self._solutions, self._solutions.draw, weight * need),
            (self._own, self._own.draw, weight),
        ]
        if isinstance(self._hindsight, HindsightImitation):
            # Its quickest ways overshoot a goal, so it gives way as soon as rewards begin to teach.
            sources.append((self._hindsight.buffer, self._hindsight.draw, need**2))
        return [partial(draw, weight) for buffer, draw, weight in sources if buffer and weight >= _LEAST_WEIGHT]

    def validation(self, is_last: bool) -> ValidationPlan | None:
        """An evaluation takes its frames from training, so it is kept small until it may end the job."""
        notes = self.notes
        latest = notes.validations.latest
        # The saved policy is often there long before the mean of its noisier training episodes is.
        needs_proof = bool(latest and latest.is_partial and self._meets_goal(latest.mean, latest.success))
        is_promising = needs_proof or self._meets_goal(self._usual_score(), self._share_reached)
        is_due = notes.validations.is_due(notes.frames, 0 if needs_proof else self.settings.eval_frames, is_promising)
        if is_last and "success" in self.context.limits and not self.rule.source:
            self.context.observer.warn(str(no_success_defined(self.spec.env)))
        if not (is_due or is_last):
            return None
        most_frames = math.inf if is_promising else _EVALUATION_SHARE * notes.frames
        longest = max((each.steps for each in notes.endings), default=1)
        return ValidationPlan(self.settings.eval_episodes, most_frames=most_frames, episode_frames=2 * longest)

    def judge_by(self, rule: SuccessRule) -> None:
        """Solutions that have turned out to win a lesser prize are none."""
        super().judge_by(rule)
        mark = rule.mark if rule.source == "inferred" else None
        if mark is not None and (lesser := [each for each in self._layouts.solved if each.score < mark]):
            for layout in lesser:
                self._layouts.change(layout.id, NO_START, is_solved=False)
            self._own.clear()
            self._replay_solutions()

    def counters(self) -> dict[str, float | None]:
        latest = self.notes.validations.latest
        counts = self.notes.model_dump(include={"search_frames", "replayed_frames", "episodes"})
        return super().counters() | counts | {"mean": latest.mean if latest else None}

    def measures(self) -> Measures:
        endings = self.notes.endings
        return {
            "score/mean": fmean(each.score for each in endings) if endings else None,
            "score/episodes": self.notes.episodes,
            "score/success": self.rule.share(endings) if len(endings) >= _LEAST_EPISODES else None,
        }

    def status(self) -> jobs.Status:
        unsettled = ["success", "mean"] if self.notes.validations.is_unsettled else []
        if self._is_in_doubt():
            unsettled.append("success")
        return jobs.Status(self.counters() | {"layouts": len(self._layouts.solved)}, unsettled)

    def store(self, connection: Connection) -> None:
        super().store(connection)
        self._layouts.store(connection)

    def save(self) -> None:
        super().save()
        self._layouts.unsaved.clear()

    @property
    def _share_reached(self) -> float:
        """Of recent episodes from reset. Successes end sooner than failures, so the first few would flatter."""
        return sum(self.notes.recent) / max(len(self.notes.recent), _LEAST_EPISODES)

    def _make_hindsight(self) -> Hindsight:
        agent = self.trainer.agent
        seen = self.spec.preprocessor
        if not isinstance(agent.learner, SAC):
            return HindsightImitation(seen, agent.network)
        self._simulator = GymSimulator(self.spec.eval_config.env_spec)  # Its environment is open while this lives.
        if not (compute_reward := reward_of_goals(self._simulator)):
            return HindsightImitation(seen, agent.network)
        self.notes.frames += self._simulator.frames
        hindsight = HindsightReplay(seen, compute_reward, self.settings.gamma)
        agent.learner.replay_also(hindsight, RELABELLED_SHARE)
        return hindsight

    def _keep(self, episode: Examples) -> None:
        if self._hindsight is not None:
            self._hindsight.add(episode)

    def _meets_goal(self, mean: float | None, success: float | None) -> bool:
        limits = self.context.limits
        figures = {"mean": mean, "success": success}
        return any(value is not None and value >= limits.get(name, math.inf) for name, value in figures.items())

    def _usual_score(self) -> float | None:
        scores = [each.score for each in self.notes.endings if each.is_whole]
        return fmean(scores) if scores else None

    def _search_aim(self) -> SearchAim:
        return SearchAim(Aim(self.rule, self.par()), self._usual_score() or 0)

    def _is_in_doubt(self) -> bool:
        """What a success is rests on the endings, and no search has yet looked long for better ones."""
        return self.rule.source in ("inferred", None) and not self.notes.is_surveyed

    def _wants_survey(self) -> bool:
        """The policy mostly keeps up with the solutions, and there may be better ones."""
        aims_too_low = self.rule.mark is not None and Aim(self.rule, self.par()).least_score < self.rule.mark
        return self._share_reached > 0.5 and (self.rule.source in ("inferred", None) or aims_too_low)

    def _needs_survey(self) -> bool:
        """A limit on successes is about to end the job, or to be refused."""
        wanted = self.context.limits.get("success")
        if wanted is None or not self._is_in_doubt() or not self._layouts.solved:
            return False
        return not self.rule.source or self._share_reached >= wanted

    def _replay_solutions(self) -> list[Ending]:
        """Begin anew with the newest that fit in the buffer, and with those along which episodes still start."""
        self._solutions.clear()
        self._endings.clear()
        for number in list(self.courses):
            self._forget(number)
        solved = self._layouts.solved
        unmastered = [each for each in solved if each.start != NO_START][-_MOST_DEMOS:]
        later_steps = sum(each.length for each in solved)
        endings = []
        for layout in solved:
            later_steps -= layout.length
            if later_steps < _SOLUTION_STEPS or layout in unmastered:
                self._use(layout, self._layouts.replay(layout))
                endings.append(self._endings[-1])
        return endings

    def _use(self, layout: Layout, demo: Demo) -> None:
        if self.settings.normalise_rewards != "auto":
            self.notes.reward_unit = self.notes.reward_unit or peak_return([demo], self.settings.gamma)
            self.reward = RewardFunction(self.notes.reward_unit)
        examples = Examples.of_demo(demo)
        self._solutions.add(examples)
        self._endings.append(demo.ending)
        self._keep(examples)
        if layout.start != NO_START:
            self.courses[layout.id] = demo.course
            self._starts[layout.id] = {step: start_along(demo, layout.id, step) for step in demo.snapshots}
            self.curriculum.stages[layout.id] = Stage(demo=layout.id, first=0, goal=demo.length, start=layout.start)
        if len(self.courses) > _MOST_DEMOS:
            self._forget(min(self.courses))

    def _forget(self, number: int) -> None:
        del self.courses[number]
        del self._starts[number]
        del self.curriculum.stages[number]

    def _success_takes_points(self) -> bool:
        """One that is reported is presumed to, until a solution or an episode has shown what it pays."""
        if self.rule.source != "reported":
            return (self.rule.mark or 0) > 0
        par = self.par()
        return par.score > 0 if par else not any(self.notes.recent)

    def _note_progress(self, reports: list[EpisodeReport], collected: Collected) -> None:
        """Until an episode has ended, each environment's part of a rollout stands in for one."""
        earnings = self.notes.earnings
        failed = [each for each in reports if each.is_from_reset and not each.has_succeeded]
        earnings.has_won_points |= any(each.has_won_points for each in failed)
        earnings.has_won_points |= not (self.notes.episodes or reports) and bool(collected.batch.rewards.max() > 0)
        earnings.largest_loss = max([earnings.largest_loss, *(-each.ending.score for each in failed)])
        only_saves_costs = self._success_takes_points() and not earnings.has_won_points
        if self.settings.novelty_weight and (unit := self.trainer.agent.reward_unit):
            # A prize is worth the costs of looking for it. In a unit of their own size, those would drown the bonus.
            unit.expected_gain = earnings.largest_loss if only_saves_costs and not unit.largest_gain else 0
        if only_saves_costs:  # No saving adds up to a success.
            return
        scores = [each.ending.score for each in failed if each.ending.is_whole]
        if not self.notes.episodes and reports:
            earnings.failures.clear()
        elif not self.notes.episodes:
            scores = collected.batch.rewards.sum(axis=0).tolist()
        earnings.add_failures(scores, self.notes.frames)

    def _note(self, report: EpisodeReport) -> None:
        notes = self.notes
        notes.episodes += 1
        notes.replayed_frames += report.replayed_frames
        if report.is_from_reset:
            notes.recent = [*notes.recent, not report.failure][-RECENT_EPISODES:]
            notes.endings = [*notes.endings, report.ending][-RECENT_EPISODES:]
        if report.failure:
            self._layouts.failures.append(report.failure)
        if report.whole:
            self._keep(report.whole)
        if report.lean:
            self._own.add(report.lean)
