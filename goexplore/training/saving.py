"""A job's two policy files: the latest, and the best that it has evaluated."""

from pathlib import Path

from goexplore.agents.agent import Agent
from goexplore.agents.networks import Network
from goexplore.jobs import Context
from goexplore.policies.policy import BEST_FILE, LATEST_FILE, Policy, PolicySpec, read_policy_file


def policy_of(spec: PolicySpec, agent: Agent, network: Network) -> Policy:
    """`network` is the agent's own, or its average."""
    return Policy(spec.model_copy(update={"is_trained": True}) if agent.steps else spec, network)


def read_policy(path: Path) -> Policy:
    return Policy.load(read_policy_file(path), str(path))


def save_policies(directory: Path, latest: Policy, is_best: bool = True) -> None:
    """An earlier best policy is judged by the same rule as the latest, so it follows any change in that."""
    if is_best:
        latest.save(directory / LATEST_FILE, directory / BEST_FILE)
        return
    latest.save(directory / LATEST_FILE)
    best = read_policy(directory / BEST_FILE)
    if best.spec.success.describe() != latest.spec.success.describe():
        best.spec = best.spec.model_copy(update={"success": latest.spec.success})
        best.save(directory / BEST_FILE)


def warn_if_untrained(context: Context, spec: PolicySpec, steps: int) -> None:
    """For a job that has reached a limit, after its agent has learnt from so many steps."""
    if not steps and not spec.is_trained:
        context.observer.warn("The limit was reached before any training, so there is no policy to evaluate yet.")
