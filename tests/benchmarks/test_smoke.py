"""Each benchmark, on a tiny budget. That of Ray is with the cluster's tests."""

import json
import shutil
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks import families, robustify, search, shipped
from benchmarks.harness import SMOKE_FRAMES
from goexplore.settings import ExploreSettings
from robustify.settings import RobustifySettings

ROOT = Path(__file__).parents[2]
BENCHMARKS = [path.stem for path in ROOT.glob("benchmarks/*.py") if "\nmain = command(" in path.read_text()]


def is_drawn(picture):
    return len(np.unique(Image.open(picture).convert("L"))) > 10


def test_every_benchmark_has_a_smoke_run():
    assert {name for name in BENCHMARKS if f"test_{name}" not in globals()} == {"ray_speed"}


@pytest.mark.parametrize(
    "section",
    ["search", "robustify", "solving", "families", "race", "throughput", "returning", "my_way_home", "shipped"],
)
def test_every_recorded_result_has_a_trial_that_makes_it(section):
    folder = ROOT / "data" / section
    recorded = {path.relative_to(folder).with_suffix("").as_posix() for path in folder.rglob("*.json")}
    assert set() < recorded <= import_module(f"benchmarks.{section}").TRIALS.keys()


@pytest.mark.parametrize(("benchmark", "model"), [(search, ExploreSettings), (robustify, RobustifySettings)])
def test_the_settings_of_the_long_trials_are_accepted(benchmark, model):
    for row in benchmark.ROWS.values():
        for trial in row.values():
            assert model.parse(trial.settings).seed == trial.settings.get("seed", 0)


def test_search(smoke):
    result = smoke("search", "games/ms_pacman-default-seed0")["search/games/ms_pacman-default-seed0"]
    rivals = [json.loads(path.read_text())["best_score"] for path in ROOT.glob("data/search/games/ms_pacman-paper-*")]
    assert result["trial"]["goals"] == [f"score={sorted(rivals)[1] + 1}"]
    assert result["best_score"] == result["curve"][-1][-1] > 0
    assert result["lives"] == 3
    assert not result["verify"]["mismatches"]


def test_grid_worlds(smoke):
    (layout,) = smoke("grid_worlds")["grid_worlds"]["DoorKey-5x5"]["layouts"]
    assert layout["best_score"] > 0
    assert 5 < layout["shortest"] <= layout["best_length"]


def test_explorers(smoke):
    result = smoke("explorers", "rnd")["agents/explorers/rnd"]["seed0"]
    assert result["cells"] > 1
    assert (result["rooms"], result["mismatches"]) == (1, [])


def test_robustify(smoke):
    result = smoke("robustify", "room/seed1")["robustify/room/seed1"]
    assert result["settings"]["seed"] == 1
    assert result["demonstrations"][0]["score"] == 1
    assert len(result["scores"]) == 1


def test_solving(smoke):
    results = smoke("solving", "mountain-car/*-seed2", "mountain-car/random")
    assert len(results) == 4
    assert all(-200 <= result["mean"] < 0 for result in results.values())
    assert results["solving/mountain-car/solve-seed2"]["search_frames"] > 0


def test_families(smoke):
    results = smoke("families", "go-to-local/solve-seed0", "go-to-local/rnd-seed0")
    assert all((result["mean"] > 0) == result["success"] for result in results.values())
    assert results["families/go-to-local/solve-seed0"]["search_frames"] > 0


def test_crafters_score():
    assert families.crafter_score([0, 0.99]) == pytest.approx(9)


def test_race(smoke):
    results = smoke("race", "acrobot/*-seed0")
    assert [result["seconds"] for result in results.values()] == [None, None]
    assert results["race/acrobot/sb3-seed0"]["frames"] > 0


def test_throughput(smoke):
    result = smoke("throughput", "one-thread/tiny", in_process=True)["throughput/one-thread/tiny"]
    assert result["python"].keys() == result["command_line"].keys() == {"train", "solve", "run", "evaluate"}
    assert 0 < result["command_line"]["train"] < result["bare"]
    assert result["stable_baselines3"] > 0


def test_returning(smoke):
    results = smoke("returning", "two-arms/seed1", "montezuma/count")
    assert results["returning/two-arms/seed1"]["cells"] > 5
    assert results["returning/two-arms/seed1"]["furthest"]
    assert results["returning/montezuma/count"]["rooms"] == 1


def test_shipped(smoke, monkeypatch, tmp_path):
    """One episode of any shipped policy takes seconds, so a small one stands in."""
    assert {path.name for path in ROOT.glob("data/policies/*")} == shipped.TRIALS.keys()
    small = shutil.copytree(ROOT / "tests/released/format_1/alone", tmp_path / "small")
    monkeypatch.setitem(shipped.TRIALS, "small", partial(shipped.measure, small))
    result = smoke("shipped", "small")["shipped/small"]
    assert result.keys() >= json.loads((ROOT / "data/shipped/pitfall.json").read_text()).keys()
    assert result["scores"] == [result["mean"]]


def test_agents(smoke):
    results = smoke("agents", "maze/count", "curiosity")
    assert results["agents/maze/count"]["seed0"]["frames"] >= SMOKE_FRAMES
    curious = results["agents/curiosity/icm"]["seed0"]
    assert curious["tiles"]["icm"]["in_all"] > 1
    assert curious["fine_tuned"]["frames"] >= SMOKE_FRAMES


def test_compare(smoke):
    jobs = smoke("compare", "deep_sea_30")["comparisons/deep_sea_30"]["jobs"]
    assert {(job["method"], job["error"]) for job in jobs} == {("go-explore", None), ("psrl", None), ("ucrl", None)}
    assert all(job["frames"] < 10 * SMOKE_FRAMES for job in jobs)


def test_detachment(smoke, tmp_path):
    result = smoke("detachment")["comparisons/detachment"]
    for method in ("ppo", "go-explore"):
        assert sum(result[f"{method}/seed0"]["visits"]) == SMOKE_FRAMES
    assert is_drawn(tmp_path / "docs/images/detachment.png")


@pytest.mark.skipif(not find_spec("vizdoom"), reason="ViZDoom is not installed")
def test_my_way_home(smoke):
    results = smoke("my_way_home", "sparse/position*", "sparse/ppo*")
    assert results["my_way_home/sparse/position-seed0"]["search"]["cells"] > 1
    assert results["my_way_home/sparse/ppo-seed0"]["vests"] == 0


def test_speed(smoke):
    result = smoke("speed")["speed"]
    assert result["help_seconds"] > 0
    assert result["domain"]["cells"] > 1
    assert result["domain"]["frames_a_second"] > 0


def test_scale(smoke):
    result = smoke("scale", in_process=True)["scale"]["500"]
    assert result["selection_microseconds"].keys() == {"frontier", "paper"}
    assert 100 < result["bytes_a_cell"] < 2000


def test_simulators(smoke):
    result = smoke("simulators")["simulators"]
    assert result["point_maze"][0]["bare_on_one_core"] > 0
    assert result["hallway"]["cells"] > 5
    assert result["hallway"]["peak_mb"] > 20


def test_training_speed(smoke):
    result = smoke("training_speed", in_process=True)["training_speed"]
    assert result["pixels"] > 0
    assert result["stable_baselines3"]["DummyVecEnv"] > 0


def test_agent_speed(smoke):
    result = smoke("agent_speed")["agents/speed"]
    for learner in ("ppo", "dqn"):
        assert min(result[learner]["own"], result[learner]["DummyVecEnv"]) > 0
    assert result["microseconds_pixels"]["count"] > 0


def test_ensembles(smoke):
    times = smoke("ensembles")["agents/ensembles"]["randomized-prior, Chain-50"]
    assert min(times["1"], times["10"]) > 0


def test_devices(smoke):
    assert smoke("devices", in_process=True)["devices"]["sac"]["cpu"] > 0


def test_report(smoke):
    result = smoke("report", in_process=True)["report"]["montezuma_revenge_level_1"]
    assert (result["cells"], result["cells_listed"], result["best_steps"]) == (50, 50, 20)


def test_soak(smoke):
    result = smoke("soak")["soak"]
    assert len(result["lives"]) == 2
    assert result["frames"] >= SMOKE_FRAMES
    assert result["verified_cells"] >= 3


def test_curves(smoke, tmp_path):
    assert smoke("curves") == {}
    assert is_drawn(tmp_path / "docs/images/curves.png")
    assert is_drawn(tmp_path / "docs/images/learning.png")


def test_figures(smoke, tmp_path):
    smoke("figures")
    drawn = {picture.name for picture in tmp_path.glob("docs/algorithms/*") if is_drawn(picture)}
    assert drawn == {picture.name for picture in ROOT.glob("docs/algorithms/*.png")}
