"""The `solve` job. It searches the layouts that its policy fails, and trains that policy on all that it has found."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from pydantic import Field
from sqlalchemy import Connection
from torch import nn

from archive.postgres.address import Address
from archive.writer import refuse_existing
from goexplore import jobs
from goexplore.agents.agent import RECENT_EPISODES, Agent
from goexplore.agents.learners.base import ImitationLoss
from goexplore.crashes import saving_crashes
from goexplore.envs.checks import examine
from goexplore.envs.determinism import with_first_state
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import bins_for
from goexplore.envs.spec import EnvSpec
from goexplore.limits import EVALUATION_OVERRUN, Limits
from goexplore.policies.policy import Policy, PolicySpec, make_policy_spec
from goexplore.policies.success import Ending, SuccessRule, no_success_defined
from goexplore.search.job import first_archive
from goexplore.settings import ExploreSettings
from goexplore.training import checkpoint
from goexplore.training.average import WeightAverage
from goexplore.training.collector import TRAINING_SEEDS, VecEnv
from goexplore.training.device import CPU, find_device, torch_threads
from goexplore.training.logger import Logger, Measures
from goexplore.training.saving import policy_of, save_policies, warn_if_untrained
from robustify.rewards import discounted_returns
from robustify.solving.episodes import Aim, Recording
from robustify.solving.examples import ImitationBuffer, imitation_loss
from robustify.solving.hindsight import Hindsight
from robustify.solving.layouts import draw_starts
from robustify.solving.search import Task
from robustify.solving.searches import Searches, SearchNotes
from robustify.solving.settings import SEARCH, SolveSettings, defaults_for
from robustify.solving.worker import Outcome, Plan, SolveWorker
from robustify.storage import put_validations
from robustify.validation import FIRST_SEED, Validations, play_episodes, require_success

_SEEDS_SURVEYED = 20
_SOLUTION_STEPS, _OWN_STEPS = 100_000, 5000  # kept to imitate
_EPISODES_A_TASK, _LEAST_EPISODES = 5, 30
_EVALUATION_SHARE = 0.15  # of the job's frames, or twice that for the first, until an evaluation is given up
_LAST_SHARE = 0.1  # of a limit, in which nothing is searched: there would be no time left to learn a solution
_LEAST_SAVE_PERIOD = 10  # seconds


class Notes(SearchNotes):
    """What a checkpoint holds beside the weights."""

    episodes: int = 0  # of training
    updates: int = 0
    reward_unit: float | None = None  # in points, for an agent that does not scale its rewards itself
    # Of the latest training episodes on new seeds: whether they reached the aim, and how they ended.
    recent: list[bool] = Field(default_factory=list)
    endings: list[Ending] = Field(default_factory=list)
    validations: Validations = Validations()


def create(
    directory: Path,
    server: Address | None,
    env_spec: EnvSpec,
    searching: ExploreSettings,
    values: dict[str, Any],
    limits: Limits,
    warn: Callable[[str], None],
) -> None:
    """Checks the environment, once for all of its seeds."""
    refuse_existing(directory)
    with saving_crashes(env_spec, directory):
        seeds = range(TRAINING_SEEDS[0], TRAINING_SEEDS[0] + _SEEDS_SURVEYED)
        found = examine(env_spec, warn, returns=True, seeds=seeds)
        if found.free_numbers and not searching.bins:
            searching = searching.model_copy(update={"bins": bins_for(found.free_numbers)})
        spec, settings = make_policy_spec(
            found.env_spec, SolveSettings, defaults_for(found) | values, "robustifier", warn, found
        )
        for notice in settings.notices(values):
            warn(notice)
        archive, searching = first_archive(env_spec, searching, warn, found=found)
    rule = SuccessRule(given=settings.success).in_environment(GymSimulator(env_spec))
    spec = spec.model_copy(update={"temperature": settings.temperature, "success": rule})
    notes = Notes(frames=archive.counters.overhead_frames, most_frames=settings.search_frames)
    counters = {"policy": spec.model_dump(), "parts": archive.counters.parts, "frames": notes.frames}
    counters |= {"search_frames": 0, "episodes": 0, "success": None, "mean": None}
    stored = settings.model_dump() | {SEARCH: searching.model_dump()}
    with jobs.create(directory, server, "solve", env_spec.id, stored, limits, counters, "torch"):
        agent = Agent(spec.spaces, settings, CPU)
        save_policies(directory, Policy(spec, agent.network))
        average = WeightAverage(agent.network, settings.averaging)
        checkpoint.save(directory, nn.ModuleDict({"agent": agent, "average": average.module}), notes)


class SolveJob(jobs.Job):
    def __init__(self, context: jobs.Context) -> None:
        self._context = context
        record = context.record
        settings = self._settings = SolveSettings.of_stored(record.settings)
        spec = PolicySpec.model_validate(record.counters["policy"])
        self._spec = spec.with_env_spec(with_first_state(spec.eval_config.env_spec))
        task = Task(self._spec, ExploreSettings.of_stored(record.settings[SEARCH]), record.counters["parts"])
        self._envs = VecEnv(context, partial(SolveWorker, task, settings), settings, settings.num_envs)
        if settings.obs != "pixels":  # threads would only wait for one another
            context.enter_context(torch_threads(1))
        self._agent = Agent(self._spec.spaces, settings, find_device(context.device))
        self._average = WeightAverage(self._agent.network, settings.averaging)
        self._solved, self._own = ImitationBuffer(_SOLUTION_STEPS), ImitationBuffer(_OWN_STEPS)
        self._learnt = nn.ModuleDict({"agent": self._agent, "average": self._average.module, "own": self._own})
        goal = self._spec.preprocessor.goal if settings.hindsight_weight else None
        self._hindsight = Hindsight(self._agent.network, goal[1], settings) if goal else None
        if self._hindsight:
            self._learnt["hindsight"] = self._hindsight
        saved = checkpoint.Checkpoint(context.directory, record)
        notes = self._notes = saved.notes(Notes)
        self._searches = Searches(context, self._envs.pool, settings, notes, self._keep)
        endings = self._searches.replay_solutions(_SOLUTION_STEPS)
        saved.restore(self._learnt, optional=("own", "hindsight"))
        if self._average.resume(self._agent.network, notes.updates):
            notes.validations.best_frames = None  # They were all of a network that had lost its buffers.
        rule = self._rule.in_environment(GymSimulator(spec.eval_config.env_spec)).after(endings)
        self._announced: str | None = None
        self._judge_by(rule.model_copy(update={"given": settings.success}))
        self._logger = Logger(context, context.directory, notes.frames, self._measures)

    def advance(self) -> None:
        """Training comes first and waits for nothing. The searches get their share of the frames beside it."""
        notes, searches = self._notes, self._searches
        if notes.is_surveyed:
            require_success(self, self._context, self._spec)
        allowance = self._context.allowance(notes.frames, overrun=-_LAST_SHARE)
        if notes.updates and not allowance.is_spent() and searches.plan(self._wants_survey(), self._needs_survey()):
            guide = self._policy().to_bytes() if searches.solved else None
            self._judge_by(searches.advance(guide, self._aim(), allowance))
        else:
            self._train()
            if self._validation_is_due():
                self._validate()
        self._logger.record_if_due(notes.frames)

    def status(self) -> jobs.Status:
        unsettled = ["success", "mean"] if self._notes.validations.is_unsettled else []
        if self._is_in_doubt():
            unsettled.append("success")
        return jobs.Status({**self._counters(), "layouts": len(self._searches.solved), **self._measures()}, unsettled)

    def save(self) -> None:
        """The layouts come first and the checkpoint last, so that it names nothing that was not written."""
        context, notes = self._context, self._notes

        def store(connection: Connection) -> None:
            self._searches.store(connection)
            put_validations(connection, notes.validations.done)

        context.commit(store, self._counters() | notes.validations.counters | {"policy": self._spec.model_dump()})
        self._searches.unsaved.clear()
        save_policies(context.directory, self._policy(), notes.validations.is_best(notes.updates, notes.frames))
        checkpoint.save(context.directory, self._learnt, notes, context.record)
        self._logger.save(notes.frames)
        self.save_period = max(checkpoint.save_period(context.directory), _LEAST_SAVE_PERIOD)

    def finish(self) -> None:
        notes = self._notes
        warn_if_untrained(self._context, self._spec, int(self._agent.steps))
        if notes.updates and not notes.validations.is_up_to_date(notes.updates):
            self._validate()
        if "success" in self._context.limits and not self._rule.source:
            self._context.observer.warn(str(no_success_defined(self._spec.env)))

    @property
    def _rule(self) -> SuccessRule:
        return self._spec.success

    def _judge_by(self, rule: SuccessRule) -> None:
        self._spec = self._spec.model_copy(update={"success": rule})
        self._notes.validations.judge(rule)
        if rule.source == "inferred" and self._searches.drop_below(rule.mark or 0):
            self._solved.clear()
            self._own.clear()
            self._searches.replay_solutions(_SOLUTION_STEPS)
        # An inferred mark creeps up with every quicker win, which is no news.
        news = rule.source and f"{rule.source} {rule.prizes.lesser if rule.source == 'inferred' else ''}"
        if news != self._announced:
            self._announced = news
            self._context.observer.say(
                f"An episode succeeds if it {rule.describe()}." if news else "The endings no longer show one prize."
            )

    def _aim(self) -> Aim:
        scores = [each.score for each in self._notes.endings if each.is_whole]
        return Aim(self._rule, self._searches.par, fmean(scores) if scores else None)

    def _is_in_doubt(self) -> bool:
        """What a success is rests on the endings, and no search has yet looked long for better ones."""
        return self._rule.source in ("inferred", None) and not self._notes.is_surveyed

    def _wants_survey(self) -> bool:
        """The policy mostly keeps up with the solutions, and there may be better ones."""
        source, par = self._rule.source, self._searches.par
        aims_too_low = source in ("given", "threshold") and par is not None and par.score < (self._rule.mark or 0)
        return self._share_reached > 0.5 and (source in ("inferred", None) or aims_too_low)

    def _needs_survey(self) -> bool:
        """A limit on successes is about to end the job, or to be refused."""
        wanted = self._context.limits.get("success")
        if wanted is None or not self._is_in_doubt() or not self._searches.solved:
            return False
        return not self._rule.source or self._share_reached >= wanted

    def _keep(self, recording: Recording) -> None:
        self._solved.add(recording.examples)
        if self._hindsight:
            self._hindsight.buffer.add(recording.examples)
        if self._notes.reward_unit is None and self._settings.normalise_rewards != "auto":
            returns = discounted_returns(np.array(recording.rewards), self._settings.gamma)
            self._notes.reward_unit = float(np.abs(returns).max()) or 1

    def _train(self) -> None:
        notes, settings, agent, searches = self._notes, self._settings, self._agent, self._searches
        rng = np.random.default_rng([settings.seed, notes.updates])
        # Without a solution nothing says how long the task takes. Where luck matters, a careful policy takes longer.
        is_patient = notes.is_lucky or not searches.solved
        stall_steps = math.inf if is_patient else max(settings.spare_steps, searches.usual_length)
        aim, unit = self._aim(), notes.reward_unit or 1
        batch, outcomes, frames = self._envs.collect(
            agent.actor_params(),
            notes.frames,
            lambda envs: Plan(aim, unit, stall_steps, draw_starts(searches.layouts, 2 * envs, rng)),
        )
        for outcome in outcomes:
            self._note(outcome)
        self._judge_by(self._rule.after(outcome.ending for outcome in outcomes))
        if notes.is_lucky:  # much of a long return is chance, so the critic is trusted sooner
            agent.learner.retune(gae_lambda=settings.lucky_lambda)
        agent.learn(batch, self._imitation(rng))
        self._average.update_parameters(agent.network)
        notes.frames += frames
        notes.updates += 1

    def _imitation(self, rng: np.random.Generator) -> ImitationLoss:
        """A search finds some way, and seldom the best. So it is imitated less as the policy comes to keep up."""
        settings, network = self._settings, self._agent.network
        shares = (self._solved, 1 - self._share_reached), (self._own, settings.self_imitation)
        weighted = [(buffer, settings.imitation_weight * share) for buffer, share in shares if buffer and share]
        losses = [partial(self._hindsight.loss, network)] if self._hindsight and self._hindsight.buffer else []
        if weighted and settings.imitation_weight and not self._notes.is_lucky:
            losses.append(partial(imitation_loss, network, weighted, settings.margin))
        return (lambda: torch.stack([loss(rng) for loss in losses]).sum()) if losses else None

    @property
    def _share_reached(self) -> float:
        """Of recent episodes on new seeds. Successes end sooner than failures, so the first few would flatter."""
        return sum(self._notes.recent) / max(len(self._notes.recent), _LEAST_EPISODES)

    def _note(self, outcome: Outcome) -> None:
        notes, searches = self._notes, self._searches
        notes.episodes += 1
        if outcome.start:
            layout, step = outcome.start
            searches.layouts[layout - 1].move(step, outcome.has_reached)
            searches.unsaved.add(layout)
        else:
            notes.recent = [*notes.recent, outcome.has_reached][-RECENT_EPISODES:]
            notes.endings = [*notes.endings, outcome.ending][-RECENT_EPISODES:]
        if outcome.attempt:
            searches.failures.append(outcome.attempt)
        if outcome.whole and self._hindsight:
            self._hindsight.buffer.add(outcome.whole)
        if outcome.examples:
            self._own.add(outcome.examples)

    def _validation_is_due(self) -> bool:
        """A policy that fails plays long episodes, and is not worth them. One that may end the job is, and sooner."""
        notes, limits = self._notes, self._context.limits
        usual_score = self._aim().usual_score
        has_mean = usual_score is not None and usual_score >= limits.get("mean", math.inf)
        is_promising = has_mean or self._share_reached >= limits.get("success", math.inf)
        is_worthwhile = self._share_reached > 0.5 or ("mean" in limits and usual_score is not None)
        return is_worthwhile and notes.validations.is_due(notes.frames, self._settings.eval_frames, is_promising)

    def _validate(self) -> None:
        """Always on the same seeds, so that two policies are compared on equal terms."""
        notes, validations = self._notes, self._notes.validations
        seeds = range(FIRST_SEED, FIRST_SEED + self._settings.eval_episodes)
        allowance = self._context.allowance(notes.frames, EVALUATION_OVERRUN)
        allowance = allowance.at_most(_EVALUATION_SHARE * notes.frames * (1 if validations.done else 2))
        results = play_episodes(self._envs.pool, self._policy(), seeds, _EPISODES_A_TASK, allowance)
        notes.frames += sum(result.frames for result in results)
        if validation := validations.add(results, len(seeds), notes.updates, notes.frames):
            self._judge_by(self._rule.after(validation.endings))
            self.save()
            self._logger.plot(notes.frames, validation.curves)
            self._context.observer.say(validations.describe_latest())

    def _policy(self) -> Policy:
        return policy_of(self._spec, self._agent, self._average.module)

    def _counters(self) -> dict[str, float | None]:
        notes = self._notes
        latest = notes.validations.latest
        counts = notes.model_dump(include={"frames", "search_frames", "episodes"})
        return counts | {"success": latest.success if latest else None, "mean": latest.mean if latest else None}

    def _measures(self) -> Measures:
        endings = self._notes.endings
        success = self._rule.share(endings) if len(endings) >= _LEAST_EPISODES else None
        return self._agent.measures() | {"score/success": success}
