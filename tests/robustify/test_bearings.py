from pathlib import Path

import pytest

import goexplore
from goexplore import demonstrations
from goexplore.cells.montezuma_revenge import ROOM, X, Y
from robustify.demos.probes import take_bearings

pytestmark = pytest.mark.usefixtures("workers_in_process")

WANDERING = Path(__file__).parents[2] / "data/demonstrations/montezuma_revenge_wandering.json"
LEVEL_1 = WANDERING.with_name("montezuma_revenge_level_1.json")
FIRST_ROOM = 1


def test_montezumas_room_and_position_are_found_without_knowing_the_game():
    whole = demonstrations.read(LEVEL_1)
    bearings, _ = take_bearings([whole._replace(actions=whole.actions[:1200])], stage_steps=40)
    assert bearings.room_byte == ROOM
    assert [axis.byte for axis in bearings.axes[FIRST_ROOM]] == [X, Y]


def test_frequent_points_need_no_bearings():
    assert take_bearings([demonstrations.read(WANDERING)], stage_steps=400)[0] is None


def test_a_stored_job_keeps_the_stages_that_its_bearings_gave(tmp_path):
    settings = {"knowledge": False, "games": 4, "timing_blind": False}
    run = goexplore.robustify(WANDERING, out=tmp_path, frames=1, workers=1, settings=settings)
    assert len(goexplore.inspect(run)["stages"]) > 2  # points alone would give two
