import pytest

import goexplore

pytestmark = pytest.mark.usefixtures("workers_in_process")

SETTINGS = {"rollout_steps": 300, "heuristics": "-stopping", "batch_size": 4}


@pytest.mark.slow
def test_a_sweep_begins_once_the_game_has_ended_and_goes_on_alike_after_a_pause(tmp_path, monkeypatch):
    monkeypatch.setattr("goexplore.search.heuristics.sweeps.ROLLOUTS_A_MOMENT", 2)

    def explore(name, frames, **changes):
        return goexplore.run("breakout", out=tmp_path / name, frames=frames, workers=2, settings=SETTINGS | changes)

    def fingerprint(run):
        return goexplore.inspect(run)["fingerprint"]

    calm, unswept, paused = (
        explore("calm", "20k"),
        explore("unswept", "20k", heuristics="-stopping,-sweeps"),
        explore("paused", "10k"),
    )
    assert goexplore.query(paused, "SELECT 1 FROM best WHERE name = 'finished'")[1]
    assert fingerprint(goexplore.resume(paused, frames="20k")) == fingerprint(calm) != fingerprint(unswept)
