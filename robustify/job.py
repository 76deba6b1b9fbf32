"""The Phase 2 job: it prepares its demonstrations, and then trains a policy on them."""

import math
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from torch import nn

from archive.postgres.address import Address
from goexplore import jobs
from goexplore.agents.agent import Agent
from goexplore.agents.optimizer import Optimizer
from goexplore.demonstrations import Demonstration
from goexplore.envs.checks import has_many_layouts
from goexplore.envs.gym import GymSimulator
from goexplore.errors import GoExploreError
from goexplore.limits import EVALUATION_OVERRUN, ROLLOUT_OVERRUN, Limits
from goexplore.policies.env import PolicyEnv
from goexplore.policies.policy import LATEST_FILE, Policy, make_policy_spec
from goexplore.policies.success import no_success_defined
from goexplore.training import checkpoint
from goexplore.training.average import WeightAverage
from goexplore.training.collector import VecEnv
from goexplore.training.device import CPU, find_device
from goexplore.training.logger import Logger
from goexplore.training.saving import policy_of, read_policy, save_policies, warn_if_untrained
from robustify.curriculum import Curriculum, Stage, cut_into_stages
from robustify.demos.preparation import Preparation, check_and_trim, gym_eval_config, success_rule
from robustify.demos.prepared import PreparedDemo, StoredDemo
from robustify.env import EnvFactory
from robustify.imitation import Imitation
from robustify.privileged import opening_frames
from robustify.rewards import RewardFunction
from robustify.settings import RobustifySettings
from robustify.storage import Findings, Setup, put_progress
from robustify.validation import EvaluatingCollector, Validations, play_episodes, require_success

_ENVS_A_STAGE, _LEAST_ENVS, _MOST_ENVS = 8, 32, 64
_STARTS_AN_ENV = 2  # planned for each rollout
_MOST_TOGETHER = 4  # of a game's episodes in an evaluation
_BELIEF_LEARNING_RATE, _BELIEF_MINIBATCHES = 3e-3, 4  # for each rollout
_LEAST_SAVE_PERIOD = 10  # seconds, as each save adds a row for every stage


class Notes(BaseModel):
    """What a checkpoint holds beside the weights."""

    frames: int
    updates: int
    validations: Validations
    stages: list[Stage]


def create(
    directory: Path,
    server: Address | None,
    given: Sequence[Demonstration],
    settings: RobustifySettings,
    limits: Limits,
    warn: Callable[[str], None],
    start: Policy | None = None,
    needs_success: bool = True,
) -> None:
    """Store a job that has its own copy of the demonstrations, and of the policy to `start` from if there is one.

    If nothing defines a success, a limit on successes is refused, or dropped unless the job `needs_success`.
    """
    demos = check_and_trim(given)
    best = max(demos, key=lambda each: each.score)
    spec, settings = make_policy_spec(best.env_spec, RobustifySettings, settings.model_dump(), "robustifier")
    if settings.max_pool and not (best.env_spec.is_atari and settings.obs == "pixels"):
        raise GoExploreError("max_pool is for the screens of an Atari game, which --obs pixels chooses.")
    eval_config = spec.gym_eval_config and gym_eval_config(spec, settings)
    if (
        eval_config
        and len({each.seed for each in demos}) == 1
        and has_many_layouts(GymSimulator(eval_config.env_spec), spec.preprocessor.parts)
    ):
        warn(
            f"{spec.env} has another layout for each seed, and this policy is shown only that of seed {best.seed}. "
            "For one that succeeds in new layouts, use `goexplore solve`."
        )
    update = {
        "temperature": settings.temperature,
        "gym_eval_config": eval_config,
        "preprocessor": spec.preprocessor.model_copy(update={"max_pool": settings.max_pool}),
        "is_privileged": settings.is_privileged,
    }
    spec = spec.model_copy(update=update)
    spec = spec.starting_from(start.spec) if start else spec
    spec = spec.model_copy(update={"success": success_rule(spec, demos, settings.success)})
    if "success" in limits and not spec.success.source:
        if needs_success:
            raise no_success_defined(spec.env)
        limits = {name: limit for name, limit in limits.items() if name != "success"}
    agent = Agent(spec.spaces, settings, CPU)
    if start:
        agent.adopt(start.network)
    setup = Setup(spec, settings, [StoredDemo(each, []) for each in demos], Findings(is_pretrained=bool(start)))
    setup.tracking.make()  # which refuses cells that cannot be found
    counters = setup.counters() | dict.fromkeys(("steps_left", "success", "mean_score"))
    with jobs.create(directory, server, "robustify", spec.env, settings.model_dump(), limits, counters, "torch") as db:
        setup.put_demos(db)
        save_policies(directory, Policy(spec, agent.network))


class RobustifyJob(jobs.Job):
    def __init__(self, context: jobs.Context) -> None:
        self._context, self._setup = context, context.writer.transact(Setup.read)
        self._setup.check_environment()
        self._update_rule()
        self._part = (
            Training(context, self._setup, self._setup.survey())
            if self._setup.findings.is_complete
            else Preparation(context, self._setup)
        )

    def _update_rule(self) -> None:
        """`resume` may give a score, and a job of an earlier release has no rule yet."""
        setup = self._setup
        rule = setup.spec.success.model_copy(update={"given": setup.settings.success})
        if not rule.is_searched and rule.demonstrated is None:
            rule = success_rule(setup.spec, [each.demonstration for each in setup.demos], rule.given)
            if not rule.source and "frames" in self._context.limits:  # `run --robustify` has set both limits.
                self._context.limits.pop("success", None)
        setup.spec = setup.spec.model_copy(update={"success": rule})
        if rule.source:
            self._context.observer.say(f"An episode succeeds if it {rule.describe()}.")

    def advance(self) -> None:
        require_success(self, self._context, self._setup.spec)
        self._part.advance()
        if isinstance(self._part, Preparation) and self._part.demos:
            self._part.save()
            self._part = Training(self._context, self._setup, self._part.demos)
            self.save()

    def status(self) -> jobs.Status:
        return self._part.status()

    def save(self) -> None:
        self._part.save()
        self.save_period = self._part.save_period

    def finish(self) -> None:
        self._part.finish()


class Training(jobs.Job):
    def __init__(self, context: jobs.Context, setup: Setup, demos: Sequence[PreparedDemo]) -> None:
        self._context, self._setup, self._settings, self._demos = context, setup, setup.settings, demos
        settings, stages = setup.settings, cut_into_stages(demos, setup.settings)
        envs = settings.num_envs or min(max(_ENVS_A_STAGE * len(stages), _LEAST_ENVS), _MOST_ENVS)
        reward = RewardFunction(demos, settings)
        factory = EnvFactory(setup.spec, demos, setup.tracking, reward, round(envs * settings.reset_share))
        self._envs = VecEnv(context, partial(EvaluatingCollector, factory), settings, envs)

        self._agent = Agent(setup.spec.spaces, settings, find_device(context.device))
        if setup.findings.is_pretrained:
            self._agent.adopt(read_policy(context.directory / LATEST_FILE).network)
            for stage in stages:  # those that it does not know will move forward
                stage.start = stage.first
        else:
            self._agent.adapt(torch.from_numpy(np.concatenate([demo.frames for demo in demos])))
        self._average = WeightAverage(self._agent.network, settings.averaging)
        self._learnt = nn.ModuleDict({"agent": self._agent, "average": self._average.module})
        if belief := self._agent.network.belief:
            self._learnt["belief"] = self._belief_optimizer = Optimizer(belief, _BELIEF_LEARNING_RATE)
        notes = Notes(frames=0, updates=0, validations=Validations(), stages=stages)
        if context.record.counters["steps_left"] is not None:  # it has been saved
            saved = checkpoint.Checkpoint(context.directory, context.record)
            saved.restore(self._learnt)
            notes = saved.notes(Notes)
        if belief and setup.findings.clock:
            stock = PolicyEnv(setup.spec.eval_config, setup.spec.preprocessor, stock=True)
            belief.openings.copy_(torch.from_numpy(opening_frames(stock, setup.findings.clock)))
        self._average.resume(self._agent.network, notes.updates)
        notes.frames = max(notes.frames, setup.findings.frames)
        notes.validations.judge(setup.spec.success)
        self._notes, stages = notes, notes.stages
        self._curriculum = Curriculum(stages, settings)
        self._imitation = Imitation(self._agent.network, setup, demos, stages, reward)
        if settings.imitation_weight:
            self._agent.learner.keep_demonstration(self._imitation.as_rollout)
        self._logger = Logger(context, context.directory, notes.frames, self._agent.measures)
        self._stalled: set[int] = set()

    def advance(self) -> None:
        settings, agent, curriculum, notes = self._settings, self._agent, self._curriculum, self._notes
        rng = np.random.default_rng([settings.seed, notes.updates])
        imitation = partial(self._imitation.loss, rng)
        allowance = self._context.allowance(notes.frames, ROLLOUT_OVERRUN)
        while not notes.updates and agent.learner.optimizer.updates < settings.warm_up and not allowance.is_spent():
            agent.learner.optimizer.step(imitation())

        batch, reports, frames = self._envs.collect(
            agent.actor_params(), notes.frames, lambda envs: curriculum.plan(_STARTS_AN_ENV * envs, rng)
        )
        curriculum.record(reports)
        share = max(math.sqrt(curriculum.failure_rate), settings.anneal_to)
        agent.learner.optimizer.set_rate(share * settings.learning_rate)
        agent.learn(batch, imitation if settings.imitation_weight else None)
        if belief := agent.network.belief:
            seen = rng.permutation(np.concatenate(batch.next_frames))
            for frames_seen in np.array_split(seen, min(_BELIEF_MINIBATCHES, len(seen))):
                self._belief_optimizer.step(belief.loss(frames_seen))
        self._average.update_parameters(agent.network)
        notes.frames += frames
        notes.updates += 1
        self._logger.record_if_due(notes.frames)
        if curriculum.starts_from_reset and notes.validations.is_due(notes.frames, settings.eval_frames):
            self._validate()

    def status(self) -> jobs.Status:
        unsettled = ["success"] if self._notes.validations.is_unsettled else []
        return jobs.Status(self._counters() | self._agent.measures(), unsettled, self._describe_stages())

    def save(self) -> None:
        """Policies first, so that a checkpoint never names a best one that was not written. The database may lag."""
        context, notes, validations = self._context, self._notes, self._notes.validations
        save_policies(context.directory, self._policy(), validations.is_best(notes.updates, notes.frames))
        checkpoint.save(context.directory, self._learnt, notes, context.record)
        self._logger.save(notes.frames)
        context.commit(
            lambda db: put_progress(db, notes.frames, context.seconds, notes.stages, validations.done),
            self._counters() | validations.counters | {"policy": self._setup.spec.model_dump()},
        )
        self.save_period = max(checkpoint.save_period(context.directory), _LEAST_SAVE_PERIOD)
        for number, stage in enumerate(notes.stages, start=1):
            self._report(number, stage)

    def finish(self) -> None:
        """Without a last evaluation, the last of the training could never give the best policy."""
        warn_if_untrained(self._context, self._setup.spec, int(self._agent.steps))
        if self._notes.updates and not self._notes.validations.is_up_to_date(self._notes.updates):
            self._validate()

    def _validate(self) -> None:
        self.save()
        setup, notes, validations, pool = self._setup, self._notes, self._notes.validations, self._envs.pool
        seeds = validations.seeds(self._settings.eval_episodes)
        allowance = self._context.allowance(notes.frames, EVALUATION_OVERRUN)
        # Episodes that are played together are quicker, but none of them counts if the allowance runs out.
        usual_frames = max(demo.length for demo in self._demos) * setup.spec.eval_config.env_spec.frames_a_step
        affordable = min(len(seeds), allowance.frames / (_MOST_TOGETHER * usual_frames))
        together = max(min(int(affordable) // pool.size, _MOST_TOGETHER), 1)
        results = play_episodes(pool, self._policy(), seeds, together, allowance)
        notes.frames += sum(result.frames for result in results)
        if validation := validations.add(results, len(seeds), notes.updates, notes.frames):
            setup.spec = setup.spec.model_copy(update={"success": setup.spec.success.after(validation.endings)})
            validations.judge(setup.spec.success)
            self.save()
            self._logger.plot(notes.frames, validation.curves)
            self._context.observer.say(f"{validations.describe_latest()}\nStages {' | '.join(self._describe_stages())}")

    def _policy(self) -> Policy:
        return policy_of(self._setup.spec, self._agent, self._average.module)

    def _counters(self) -> dict[str, float | None]:
        latest = self._notes.validations.latest
        return {
            "frames": self._notes.frames,
            "steps_left": self._curriculum.steps_left,
            "success": latest.success if latest else None,
            "mean_score": latest.mean if latest else None,
        }

    def _describe_stages(self) -> list[str]:
        """Such as "3: 110→144 85%": the stage, its start point, its goal and its success rate."""
        return [
            f"{number}: {stage.start}→{stage.goal}"
            + ("" if stage.success_rate is None else f" {stage.success_rate:.0%}")
            for number, stage in enumerate(self._curriculum.stages, start=1)
        ]

    def _report(self, number: int, stage: Stage) -> None:
        curves = {f"start_point/{number:03}": stage.start, f"success_rate/{number:03}": stage.success_rate}
        self._logger.plot(self._notes.frames, curves)
        if stage.setbacks < self._settings.stall_after:
            self._stalled.discard(number)
        elif number not in self._stalled:
            self._stalled.add(number)
            area = self._demos[stage.demo].areas[stage.start]
            self._context.observer.say(
                f"Stage {number} has stalled at step {stage.start}{f' ({area})' if area else ''}: "
                f"its last {stage.setbacks:,} episodes have got it no further. To watch some:\n"
                f"  goexplore replay {shlex.quote(str(self._context.directory))} --stage {number} -o stall.mp4"
            )
