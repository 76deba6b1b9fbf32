import gymnasium
import numpy as np
import pytest

import goexplore

pytest.importorskip("vizdoom")

FORWARD, LEFT, RIGHT, NOTHING = range(4)


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = []
    yield lambda name: made.append(gymnasium.make(f"goexplore/MyWayHome-{name}-v0")) or made[-1]
    for env in made:
        env.close()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "start"), [("Sparse", (240, -176, 0)), ("VerySparse", (544, -672, 180))])
def test_a_sparse_task_starts_at_the_papers_place_whatever_the_seed(make, name, start):
    env = make(name)
    (first, info), (second, _) = env.reset(seed=0), env.reset(seed=1)
    assert tuple(info.values()) == pytest.approx(start, abs=1e-3)
    assert first.shape == (42, 42, 1) and np.array_equal(first, second) and first.std() > 5


def test_the_dense_task_starts_where_its_seed_says(make):
    env = make("Dense")
    places = [env.reset(seed=seed)[1]["x"] for seed in (0, 1, 2, 3, 0)]
    assert places[0] == places[-1] and len(set(places)) > 2


def test_the_actions_and_the_time_limit(make):
    env = make("Sparse")
    env.reset(seed=0)
    still, left, right, ahead = (env.step(action)[4] for action in (NOTHING, LEFT, RIGHT, FORWARD))
    assert still["heading"] < 1 < left["heading"] < 45 and right["heading"] != left["heading"]
    assert right["x"] == 240 < ahead["x"]
    steps = [env.step(NOTHING)[1:4] for _ in range(521)]
    assert steps[0] == (pytest.approx(-0.0004), False, False)
    assert [step[1:] for step in steps[-2:]] == [(False, False), (False, True)]


def test_it_can_be_explored(tmp_path, monkeypatch):
    monkeypatch.setattr("goexplore.envs.determinism._GYM_STEPS", 50)
    monkeypatch.setattr("goexplore.envs.observations._SAMPLED_STEPS", 50)
    run = goexplore.run("goexplore/MyWayHome-Sparse-v0", out=tmp_path, frames=300, workers=0)
    assert goexplore.inspect(run)["cells"] > 5 and not goexplore.verify(run, sample=3)["mismatches"]
