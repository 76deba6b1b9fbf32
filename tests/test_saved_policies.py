"""Whatever the job and the encoder, the saved file is the network that was trained, and a resume loses nothing."""

import json
import shutil

import pytest
import torch

import goexplore
from goexplore.agents.agent import Agent
from goexplore.agents.networks import as_tensors
from goexplore.agents.spaces import tree_map
from goexplore.policies.tensor_files import load_tensors, pack_tensors
from goexplore.training.average import WeightAverage
from tests.corridors import CORRIDOR, RIGHT, arguments

SMALL = {"num_envs": 2, "num_steps": 8}
LATEST = SMALL | {"averaging": 1}  # so that the average is the network itself
PHASE_2 = LATEST | {"warm_up": 1, "eval_episodes": 1, "shortening": 0, "imitation_weight": 0, "find_player": False}
ENCODERS = {"vector": "Vector", "symbols": "Ram", "grid": "Section", "image": "Pixel"}
IN_A_GAME = {"Ram": {"obs": "ram"}, "Pixel": {"obs": "pixels", "encoder": "cnn"}, "Sparse": {"obs": "pixels"}}


@pytest.fixture
def trained_last(monkeypatch):
    """The agent that learnt last, and the observations that it learnt from."""
    seen, learn = {}, Agent.learn

    def noting(agent, batch, *others):
        seen.update(agent=agent, obs=as_tensors(tree_map(lambda field: field[0], batch.obs)))
        learn(agent, batch, *others)

    monkeypatch.setattr(Agent, "learn", noting)
    return seen


def start(kind, env, settings, folder, demonstration):
    """With a limit that is reached before much is done."""
    common = {"out": folder, "frames": 1, "workers": 0, "device": "cpu"}
    if kind == "train":
        return goexplore.train(env, settings=SMALL | settings, **common)
    if kind == "solve":
        return goexplore.solve(env, settings=LATEST | settings | {"eval_episodes": 1}, **common)
    if kind == "returning":
        return goexplore.run(env, returning="policy", settings=LATEST | settings, **common)
    if kind == "explorer":
        return goexplore.run(env, explorer="count", settings={"batch_size": 2} | settings, **common)
    agent = {name: value for name, value in settings.items() if not name.startswith("env.")}
    return goexplore.robustify(demonstration, settings=PHASE_2 | agent, trust=True, **common)


def play_on(job, frames):
    goexplore.resume(job, frames=goexplore.inspect(job)["frames"] + frames, workers=0, device="cpu", trust=True)


def tensors_in(path):
    return load_tensors(path.read_bytes(), "")[0]


def assert_contract(job, folder, encoder, trained_last, frames):
    for _ in range(2):
        trained_last.clear()
        while not trained_last:
            play_on(job, frames)
        saved, network = goexplore.load_policy(folder, latest=folder == job).network, trained_last["agent"].network
        assert type(saved.encoder).__name__ == f"{encoder}Encoder"
        with torch.no_grad():
            torch.testing.assert_close(saved(trained_last["obs"]), network(trained_last["obs"]))


@pytest.mark.filterwarnings("ignore:The limit was reached")
@pytest.mark.parametrize("seen", ENCODERS)
@pytest.mark.parametrize("kind", ["train", "solve", "returning", "explorer", "robustify"])
def test_the_saved_file_acts_as_the_trained_network(kind, seen, trained_last, tmp_path):
    demonstration = tmp_path / "demo.json"
    content = {"env": CORRIDOR, "env_kwargs": {"seen": seen}, "actions": [RIGHT] * 8, "score": 10}
    demonstration.write_text(json.dumps(content))
    job = start(kind, CORRIDOR, arguments(seen=seen), tmp_path / "job", demonstration)
    assert_contract(job, job / "explorer" if kind == "explorer" else job, ENCODERS[seen], trained_last, frames=60)


@pytest.mark.filterwarnings("ignore:The limit was reached")
@pytest.mark.parametrize(
    ("kind", "encoder"), [("train", "Sparse"), ("returning", "Ram"), *(("robustify", each) for each in IN_A_GAME)]
)
def test_so_does_that_of_a_game(kind, encoder, crossing, trained_last, tmp_path):
    job = start(kind, "pitfall" if kind == "returning" else "freeway", IN_A_GAME[encoder], tmp_path, crossing)
    assert_contract(job, job, encoder, trained_last, frames=200)


@pytest.fixture(scope="module", params=["solve", "returning"])
def averaged(request, tmp_path_factory):
    """A job with the usual averaging, whose encoder has a buffer."""
    common = {"out": tmp_path_factory.mktemp("averaged"), "workers": 0}
    settings = arguments(seen="symbols", length=12, limit=60) | {"num_envs": 8}
    if request.param == "solve":
        return goexplore.solve(CORRIDOR, frames="14k", settings=settings | {"eval_episodes": 5}, **common)
    return goexplore.run(CORRIDOR, returning="policy", frames="4k", settings=settings, **common)


def test_a_resume_that_trains_no_more_changes_nothing_that_was_learnt(averaged, tmp_path):
    job = shutil.copytree(averaged, tmp_path / "job")
    goexplore.resume(job, workers=0, trust=True)
    for name in ("policy", "latest", "checkpoint"):
        before, after = (tensors_in(each / f"{name}.safetensors") for each in (averaged, job))
        torch.testing.assert_close(after, before, rtol=0, atol=0)
    examples = [tensor for name, tensor in after.items() if name.endswith("/actions")]
    assert len(examples) == 1 and len(examples[0]) > 0


def test_resuming_repairs_a_policy_that_release_2_saved_without_its_buffers(averaged, tmp_path):
    job, is_solve = shutil.copytree(averaged, tmp_path / "job"), goexplore.inspect(averaged)["kind"] == "solve"
    for path in job.glob("*.safetensors"):
        tensors, notes = load_tensors(path.read_bytes(), "")
        tensors.get("encoder.usual", tensors.get("average.encoder.usual")).zero_()
        if path.stem == "checkpoint" and not is_solve:  # That held the agent alone.
            tensors = {name.removeprefix("agent."): each for name, each in tensors.items() if name.startswith("agent.")}
            notes = {"policy": {}}
        path.write_bytes(pack_tensors({name: each for name, each in tensors.items() if "own." not in name}, notes))
    goexplore.resume(job, workers=0, trust=True)
    whole = tensors_in(averaged / "latest.safetensors")
    assert whole["encoder.usual"].any()
    for name in ("policy", "latest"):
        torch.testing.assert_close(tensors_in(job / f"{name}.safetensors"), whole, rtol=0, atol=0)


def test_the_checkpoint_alone_gives_back_the_latest_policy_of_solve(tmp_path):
    job = goexplore.solve(CORRIDOR, out=tmp_path, frames="8k", workers=0, settings={"eval_episodes": 1})
    before = tensors_in(job / "latest.safetensors")
    (job / "latest.safetensors").unlink()
    goexplore.resume(job, workers=0, trust=True)
    torch.testing.assert_close(tensors_in(job / "latest.safetensors"), before, rtol=0, atol=0)


def test_another_jobs_checkpoint_is_refused(averaged, refusal, tmp_path):
    settings = arguments(seen="symbols", length=12, limit=60) | {"num_envs": 8}
    other = goexplore.run(CORRIDOR, out=tmp_path, returning="policy", seed=1, frames=1, workers=0, settings=settings)
    shutil.copy(averaged / "checkpoint.safetensors", other)
    assert "from another job" in refusal("resume", other, "--trust")


def test_a_checkpoint_that_lacks_a_note_is_refused(averaged, refusal, tmp_path):
    path = shutil.copytree(averaged, tmp_path / "job") / "checkpoint.safetensors"
    path.write_bytes(pack_tensors(tensors_in(path), {}))
    assert "does not fit" in refusal("resume", path.parent, "--trust")


def test_an_untrained_network_is_not_scored(refusal, tmp_path):
    with pytest.warns(UserWarning, match="before any training"):
        goexplore.solve(CORRIDOR, out=tmp_path, frames=1, workers=0)
    assert "not been trained" in refusal("evaluate", tmp_path, "--trust")


@pytest.mark.parametrize(("stored", "is_lost"), [(0, True), (5, False)])
def test_only_an_empty_buffer_of_the_average_counts_as_lost(stored, is_lost):
    """One that merely differs, as after an upgrade, must not cost a job its best policy."""
    network = torch.nn.Linear(1, 1)
    network.register_buffer("usual", torch.tensor([3.0]))
    average = WeightAverage(network, 10)
    average.module.usual.fill_(stored)
    assert (average.resume(network, 7), average.module.usual.item()) == (is_lost, 3)
