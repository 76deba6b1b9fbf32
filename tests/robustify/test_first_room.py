"""Both phases on the real game, with default settings."""

import goexplore
from goexplore.policies.evaluation import Evaluator


def test_a_policy_learns_to_fetch_montezumas_first_key(first_key_run, seed, tmp_path):
    """The way has ladders, a rope and a rolling skull, so an untrained policy does not find it."""

    def keys_fetched():
        evaluator = Evaluator((job / "policy.safetensors").read_bytes(), stall_steps=1000, enough=100)
        return sum(each.score >= 100 for each in evaluator.evaluate_together(range(10)))

    job = goexplore.robustify(first_key_run, out=tmp_path, frames=1, seed=seed, workers=0)
    assert keys_fetched() <= 2
    goexplore.resume(job, frames="3M", until="success=0.9", workers=0)
    assert keys_fetched() >= 5
