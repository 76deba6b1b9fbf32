"""Which part of a job each setting reaches, and the settings that would repeat a job."""

import pytest

import goexplore
from archive.reader import open_reader
from goexplore.api.kinds import KINDS, settings_to_repeat
from goexplore.api.run import combine

CHAIN = "goexplore/Chain-4-v0"


@pytest.mark.parametrize(
    ("kind", "name", "parts"),
    [
        ("explore", "batch_size", {"search"}),
        ("explore", "gamma", {"search"}),  # which refuses it
        ("explore", "agent.batch_size", {"agent"}),
        ("explore", "robustify.batch_size", {"phase_2"}),
        ("explore", "seed", {"search", "agent", "phase_2"}),
        ("explore", "method", {"search", "phase_2"}),
        ("returning", "rollout_steps", {"search"}),
        ("returning", "gamma", {"agent"}),
        ("returning", "worker_timeout", {"search", "agent"}),
        ("solve", "batch_size", {"search"}),
        ("solve", "solve.batch_size", {"agent"}),
        ("solve", "robustify.batch_size", {"agent"}),
        ("solve", "gamma", {"agent"}),
        ("solve", "seed", {"search", "agent"}),
        ("robustify", "agent.gamma", {"agent"}),
        ("train", "robustify.gamma", {"agent"}),
        ("train", "env.gamma", {"env"}),
    ],
)
def test_a_setting_reaches_its_parts(kind, name, parts):
    routed = KINDS[kind].route({name: 7})._asdict()
    assert {part for part, values in routed.items() if values.get(name.rpartition(".")[2]) == 7} == parts


@pytest.mark.parametrize("kind", ["train", "robustify", "solve"])
def test_flags_win_over_a_file_and_within_a_file_a_prefix_wins(kind):
    in_file = {"robustify.gamma": 1, "gamma": 2}
    assert KINDS[kind].route(combine(in_file, None)).agent["gamma"] == 1
    assert KINDS[kind].route(combine(in_file, {"gamma": 3})).agent["gamma"] == 3
    assert KINDS[kind].route(combine(in_file, {"robustify.gamma": 3}, gamma=4)).agent["gamma"] == 4


def test_robustify_passes_over_what_a_file_has_for_phase_1(tmp_path):
    config = tmp_path / "both.toml"
    config.write_text(
        "seed = 3\nrollout_steps = 5\n[env]\nsize = 4\n[agent]\nn_epochs = 9\n[robustify]\nwarm_up = 0\nnum_envs = 1"
    )
    run = goexplore.run(CHAIN, out=tmp_path / "run", until="score=5", workers=0)
    job = goexplore.robustify(run, out=tmp_path / "job", config=config, frames=300, workers=0)
    settings = goexplore.inspect(job)["settings"]
    assert (settings["seed"], settings["warm_up"], settings["n_epochs"] == 9) == (3, 0, False)
    with pytest.raises(goexplore.GoExploreError, match="Unknown setting 'rollout_steps'"):
        goexplore.robustify(run, out=tmp_path / "none", settings={"rollout_steps": 5})
    with pytest.raises(goexplore.GoExploreError, match=r"env\.size cannot be given here"):
        goexplore.robustify(run, out=tmp_path / "none", frames=1, settings={"env.size": 5})


@pytest.mark.filterwarnings("ignore:.*before any training")
@pytest.mark.parametrize(
    ("start", "settings"),
    [
        (goexplore.run, {"seed": 2, "batch_size": 1, "explorer": "count", "agent.gamma": 0.5}),
        (goexplore.run, {"returning": "policy", "rollout_steps": 3, "num_envs": 2, "worker_timeout": 50}),
        (goexplore.solve, {"agent": "dqn", "seed": 2, "batch_size": 1, "solve.batch_size": 8, "lag": 1}),
        (goexplore.train, {"agent": "dqn", "batch_size": 8, "env.size": 4}),
    ],
    ids=["run", "returning", "solve", "train"],
)
def test_the_settings_that_repeat_a_job_give_the_same_stored_ones(start, settings, tmp_path):
    first = start(CHAIN, out=tmp_path / "first", frames=1, workers=0, settings=settings)
    with open_reader(first) as reader:
        chosen = settings_to_repeat(reader.job)
    assert chosen.items() >= settings.items()
    second = start(CHAIN, out=tmp_path / "second", frames=1, workers=0, settings=chosen)
    assert goexplore.inspect(second)["settings"] == goexplore.inspect(first)["settings"]
