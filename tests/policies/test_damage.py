import json
import os

import pytest
import safetensors.torch
import torch

from goexplore import GoExploreError
from goexplore.agents.settings import AgentSettings
from goexplore.envs.spec import EnvSpec
from goexplore.policies.policy import Policy, make_policy_spec
from goexplore.policies.routes import Route
from goexplore.policies.tensor_files import load_tensors, pack_tensors, read_policy_file


@pytest.fixture
def policy():
    spec, _ = make_policy_spec(EnvSpec(id="CartPole-v1"), AgentSettings, {}, "alone")
    return Policy(spec, spec.network())


def with_notes(tensors, text):
    """A file as releases 1 and 2 wrote it, without a checksum."""
    return safetensors.torch.save(tensors | {"notes": torch.tensor(list(text.encode()), dtype=torch.uint8)})


def test_one_changed_bit_is_noticed_in_weights_and_in_notes(policy):
    saved = policy.to_bytes()
    for place in (len(saved) // 2, saved.index(b"CartPole")):
        changed = bytearray(saved)
        changed[place] ^= 1
        with pytest.raises(GoExploreError, match="is damaged: it has changed"):
            Policy.load(bytes(changed))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_weights_must_be_finite_with_or_without_a_checksum(policy, value):
    notes = json.dumps({"format": 1} | policy.spec.model_dump())
    assert Policy.load(with_notes(policy.network.state_dict(), notes)).spec == policy.spec
    policy.network.hidden.bias.data[3] = value
    for saved in (policy.to_bytes(), with_notes(policy.network.state_dict(), notes)):
        with pytest.raises(GoExploreError, match="is damaged"):
            Policy.load(saved)


def test_a_checkpoint_may_hold_infinities_and_tensors_of_any_kind():
    tensors = {"least": torch.tensor(-torch.inf), "none": torch.zeros(0, 3), "flags": torch.tensor([True])}
    loaded, notes = load_tensors(pack_tensors(tensors, {"by_step": {1: (2, 3)}}), "")
    assert loaded["least"] == -torch.inf
    assert notes == {"by_step": {"1": [2, 3]}}


@pytest.mark.parametrize("notes", ["[1]", "7", "[" * 100_000, '{"format": "x"}', '{"format": 1}'], ids=range(5))
def test_odd_notes_are_refused(notes):
    with pytest.raises(GoExploreError, match="is damaged"):
        Policy.load(with_notes({}, notes))


def test_an_empty_route_is_refused(policy):
    spec = policy.spec.model_copy(update={"route": Route(settings={"cells": "observation"}, parts=[])})
    with pytest.raises(GoExploreError, match="its route has no cells"):
        Policy.load(Policy(spec, spec.network()).to_bytes())


def test_a_file_is_judged_before_it_is_read(policy, tmp_path):
    path = tmp_path / "policy.safetensors"
    policy.save(path)
    assert read_policy_file(path) == policy.to_bytes()
    for size, refusal in ((10**7, "is damaged"), (3 * 10**9, "limit of 2 GB")):
        os.truncate(path, size)
        with pytest.raises(GoExploreError, match=refusal):
            read_policy_file(path)
