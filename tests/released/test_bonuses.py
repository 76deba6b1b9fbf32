from pathlib import Path

import pytest

import goexplore

BONUSES = Path(__file__).with_name("bonuses.py")


@pytest.mark.parametrize(("name", "paid"), [("FirstVisit", 4 * 0.1 / 64), ("FromSettings", 13 * 0.1 * 0.99 * 2)])
def test_a_released_bonus_pays_what_it_did_and_resumes(name, paid, tmp_path):
    job = goexplore.train("goexplore/Chain-4-v0", out=tmp_path, frames=1024, settings={"bonus": f"{BONUSES}:{name}"})
    assert goexplore.query(job, "SELECT value FROM measures WHERE name = 'return/intrinsic'")[1] == [
        (pytest.approx(paid),)
    ]
    assert goexplore.inspect(goexplore.resume(job, frames="2k", trust=True))["frames"] == 2048
