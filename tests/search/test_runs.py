import pytest

import goexplore

RETUNED = {"cells": "downscale", "retune": True, "cell_fraction": 1}


@pytest.mark.parametrize(
    ("game", "settings", "workers"),
    [("pitfall", {}, 2), ("qbert", {}, 0), ("ms_pacman", RETUNED, 0), ("montezuma_revenge", {"method": "paper"}, 0)],
    ids=["domain", "downscaled", "re-tuned", "paper"],
)
def test_a_run_verifies_and_depends_on_neither_workers_nor_pauses(game, settings, workers, tmp_path, monkeypatch):
    monkeypatch.setattr("goexplore.search.heuristics.tuners.FIRST_TUNING", 1000)
    monkeypatch.setattr("goexplore.cells.downscale._PAPERS_PROPOSALS", 30)
    settings = settings | {"batch_size": 4}
    calm = goexplore.run(game, out=tmp_path / "calm", frames="3k", workers=0, settings=settings)
    paused = goexplore.run(game, out=tmp_path / "paused", frames="1k", workers=workers, settings=settings)
    early = goexplore.inspect(paused)["fingerprint"]
    goexplore.resume(paused, frames="3k", workers=0)
    summary = goexplore.inspect(calm)
    assert goexplore.inspect(paused)["fingerprint"] == summary["fingerprint"] != early
    assert goexplore.verify(paused) == {"cells": summary["cells"], "mismatches": []}
    assert summary["cells"] > 10
    if "retune" in settings:
        assert summary["resolution"] != [20, 21, 8]


@pytest.mark.usefixtures("workers_in_process")
def test_another_seed_gives_another_run(tmp_path):
    runs = [
        goexplore.run("CartPole-v1", out=tmp_path / str(n), frames=1, workers=1, settings={"seed": n}) for n in (0, 1)
    ]
    assert len({goexplore.inspect(run)["fingerprint"] for run in runs}) == 2


@pytest.mark.usefixtures("workers_in_process")
def test_where_every_step_costs_points_the_best_is_a_finished_episode(tmp_path):
    settings = {"rollout_steps": 5000, "batch_size": 1, "lag": 0}
    run = goexplore.run("skiing", out=tmp_path, frames=1, workers=2, settings=settings)
    summary = goexplore.inspect(run)
    assert summary["best_score"] < -3000
    assert summary["best_length"] > 400


@pytest.mark.usefixtures("workers_in_process")
@pytest.mark.slow
def test_a_room_byte_is_found_and_the_run_goes_on_alike_after_a_pause(tmp_path):
    settings = {"rollout_steps": 60}
    calm = goexplore.run("private_eye", out=tmp_path / "calm", frames="50k", workers=2, settings=settings)
    paused = goexplore.run("private_eye", out=tmp_path / "paused", frames="15k", workers=2, settings=settings)
    goexplore.resume(paused, frames="50k")
    assert goexplore.inspect(paused)["fingerprint"] == goexplore.inspect(calm)["fingerprint"]
    assert goexplore.query(paused, "SELECT 1 FROM regions WHERE area LIKE 'ram[%'")[1]
    assert not goexplore.verify(paused, sample=20)["mismatches"]
