"""Runs and comparisons on a cluster whose nodes come and go."""

import importlib
import json
import os
import shutil
from functools import partial
from pathlib import Path

import ale_py
import pytest

import goexplore
from benchmarks import ray_speed
from goexplore import GoExploreError
from goexplore.workers.cluster.connection import joining
from tests.cluster.postgres_server import PASSWORD
from tests.cluster.ray_cluster import ROOT, running_cluster
from tests.cluster.runs import FRAMES, WALK, outcome, read_until
from tests.waiting import frames_in, wait_for

FIELD = """
import os, gymnasium
from helpers.sizes import SIDE

class Field(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(SIDE**2), gymnasium.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        self.at = 0
        return self.at, {}

    def step(self, action):
        self.at = (self.at + (1, -1, SIDE, -SIDE)[action]) % SIDE**2
        return self.at, 0.0, False, False, {}

def cell(state):
    if "NODE_DIARY" in os.environ:
        open(os.environ["NODE_DIARY"], "a").close()
    if "NODE_FAULT" in os.environ:
        raise ValueError("no way")
    return {"x": state.observation % SIDE, "y": state.observation // SIDE}
"""


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as nodes:
        yield nodes


@pytest.fixture
def nodes(cluster):
    yield cluster
    cluster.kill_all()


@pytest.fixture
def field(tmp_path):
    """A user's environment and cells, which import a neighbour."""
    (tmp_path / "code/helpers").mkdir(parents=True)
    (tmp_path / "code/helpers/sizes.py").write_text("SIDE = 300")
    (tmp_path / "code/field.py").write_text(FIELD)
    return tmp_path / "code/field.py"


def test_nodes_that_join_and_die_and_have_none_of_the_users_files_change_nothing(nodes, field, spawn, tmp_path):
    run, cells = tmp_path / "run", f"{field}:cell"
    first = nodes.add()
    process = spawn("run", f"{field}:Field", "--cells", cells, "--out", run, "--ray", nodes.address)
    wait_for(lambda: frames_in(run) > 0)
    field.parent.rename(tmp_path / "hidden")
    nodes.add(NODE_DIARY=str(tmp_path / "second"))
    wait_for((tmp_path / "second").exists)
    nodes.kill(first)
    wait_for(lambda: goexplore.inspect(run)["redone_rollouts"])
    process.terminate()
    assert "To continue" in process.communicate()[1]
    (tmp_path / "hidden").rename(field.parent)
    local = spawn("run", f"{field}:Field", "--cells", cells, "--out", tmp_path / "local", "--frames", frames_in(run))
    assert local.wait() == 0
    assert outcome(run) == outcome(tmp_path / "local")


def test_a_killed_coordinator_frees_the_cluster_and_the_server(nodes, calm, db, spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    run = tmp_path / "run"
    nodes.add()
    process = spawn("run", WALK, "--out", run, "--db", db, "--ray", nodes.address)
    wait_for(lambda: frames_in(run) > 0)
    process.kill()
    process.wait()
    frames = max(FRAMES, frames_in(run)) + 500
    goexplore.resume(run, frames=frames, ray=nodes.address)
    undisturbed = goexplore.resume(goexplore.copy(calm, tmp_path / "calm"), frames=frames, workers=1)
    assert outcome(run) == outcome(undisturbed)


def test_nodes_with_another_ale_py_or_rom_are_refused_by_name(nodes, spawn, tmp_path):
    (tmp_path / "ale_py-0.1.dist-info").mkdir()
    (tmp_path / "ale_py-0.1.dist-info/METADATA").write_text("Name: ale-py\nVersion: 0.1\n")
    shutil.copy(Path(ale_py.roms.__file__).with_name("pong.bin"), tmp_path / "pitfall.bin")
    outdated = nodes.add(PYTHONPATH=os.pathsep.join(map(str, (tmp_path, ROOT))))
    run = tmp_path / "run"
    with pytest.raises(GoExploreError, match=rf"No node.*\n.*id {outdated.node_id[:8]}\): its ale-py is 0\.1, and"):
        goexplore.run("pitfall", out=run, frames="5k", ray=nodes.address)

    nodes.kill(outdated)
    other_rom, _ = nodes.add(ALE_ROMS_DIR=str(tmp_path)), nodes.add()
    process = spawn("resume", run, "--ray", nodes.address)
    assert f"id {other_rom.node_id[:8]}): its ROM of pitfall" in read_until(process, "Refused")
    assert process.wait() == 0, process.stderr.read()
    assert outcome(run) == outcome(goexplore.run("pitfall", out=tmp_path / "local", frames="5k", workers=1))


def test_a_rollout_that_always_fails_ends_the_run_with_the_users_own_lines(nodes, field, spawn, tmp_path):
    nodes.add(NODE_FAULT="1")
    process = spawn("run", f"{field}:Field", "--cells", f"{field}:cell", "--out", tmp_path, "--ray", nodes.address)
    errors = process.communicate()[1]
    assert process.returncode == 1
    assert f'"{field}", line 20' in errors
    assert "ValueError: no way" in errors


def test_a_comparison_gives_the_same_figures(nodes, tmp_path, monkeypatch):
    def figures(**where):
        results = goexplore.compare(environments=[WALK], methods=["go-explore"], seeds=2, frames=300, **where)
        return [(job["error"], job["frames"], job["cells"], job["trajectory_score"]) for job in results["jobs"]]

    nodes.add()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with monkeypatch.context() as patch:
        patch.delattr("goexplore.workers.pool.Pool.__init__")  # so that no job can run here
        spread = figures(out="spread", ray=nodes.address)
    assert spread == figures(out="local", workers=1)
    assert [error for error, *_ in spread] == [None, None]


def test_jobs_see_no_gpu_unless_they_ask_and_then_each_sees_its_own(nodes, tmp_path, monkeypatch):
    """Ray only counts these GPUs, so they need not exist."""
    nodes.add(cpus=2, gpus=2)
    monkeypatch.chdir(tmp_path)

    def seen(device):
        with joining(nodes.address, None) as cluster:
            start = cluster.workers_for([], [], 1, print, uses_gpu=device == "cuda")
            build = partial(importlib.import_module, "os")
            with start(build, 60) as one, start(build, 60) as other:
                return sorted(pool.result(pool.submit("getenv", "CUDA_VISIBLE_DEVICES")) for pool in (one, other))

    assert (seen(None), seen("cuda")) == (["", ""], ["0", "1"])


def test_the_benchmark_of_rays_speed_runs(nodes, tmp_path):
    nodes.add()
    ray_speed.main([nodes.address, "--workers", "1", "--smoke", str(tmp_path)], standalone_mode=False)
    result = json.loads((tmp_path / "data/ray_speed.json").read_text())
    assert result["frames_a_second"]["ray"][0] > 0  # it has also compared the two fingerprints


def test_a_wrong_address_or_token_is_refused_before_a_folder_is_made(nodes, refusal, spawn, tmp_path):
    line = "run", WALK, "--out", tmp_path / "run", "--frames", 1, "--ray"
    for address in ("local", "auto", "", f"ray://{nodes.address}"):
        assert "HOST:PORT" in refusal(*line, address)
    assert "No Ray cluster answers" in refusal(*line, "127.0.0.1:1")
    process = spawn(*line, nodes.address, env=os.environ | {"RAY_AUTH_TOKEN": "another"})
    assert "needs its token" in process.communicate()[1]
    assert list(tmp_path.iterdir()) == []


def test_a_plain_run_imports_neither_ray_nor_psycopg(spawn, tmp_path):
    profiled = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    process = spawn("run", WALK, "--out", tmp_path, "--frames", 1, "--workers", 1, env=profiled)
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0
    assert imported & {"gymnasium", "ray", "psycopg"} == {"gymnasium"}
