"""Agents and their rollouts, without a job around them."""

from functools import partial

import torch

from goexplore.agents.agent import Agent
from goexplore.api.plans import plan_training
from goexplore.training.collector import Collector
from goexplore.training.job import make_env


def agent_for(env, values):
    """Its policy's description, its settings, and itself."""
    spec, settings = plan_training(env, values, "cpu", warn=lambda notice: None)
    return spec, settings, Agent(spec.spaces, settings, torch.device("cpu"))


def rollouts(spec, settings, agent, make=None):
    """One after another, each by the agent as it then is."""
    collector = Collector(spec, make or partial(make_env, spec, settings))
    while True:
        params = agent.actor_params()
        yield collector.collect(params, range(settings.num_envs), settings.num_steps, None, [params.noise_seed]).batch
