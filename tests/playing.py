"""Agents and their rollouts, without a job around them."""

from functools import partial

import torch

from goexplore.agents.agent import Agent
from goexplore.agents.settings import TrainSettings
from goexplore.api.plans import Request
from goexplore.envs.spec import EnvSpec
from goexplore.training.collector import Collector
from goexplore.training.job import make_env
from goexplore.views.progress import Progress


def agent_for(env, values, is_released=False):
    """Its policy's description, its settings, and itself."""
    spec, settings = Request("train", env, {}, Progress(False), device="cpu").settle(
        EnvSpec.of(env), TrainSettings, values, "alone"
    )
    seen = spec.preprocessor.but(has_full_gru=True, has_channels=False) if is_released else spec.preprocessor
    spec = spec.model_copy(update={"preprocessor": seen})
    return spec, settings, Agent(spec.spaces, settings, torch.device("cpu"))


def rollouts(spec, settings, agent, make=None):
    """One after another, each by the agent as it then is."""
    collector = Collector(spec, make or partial(make_env, spec, settings))
    while True:
        params = agent.actor_params()
        yield collector.collect(params, range(settings.num_envs), settings.num_steps, None, [params.noise_seed]).batch
