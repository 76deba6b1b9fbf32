import signal
from collections import deque
from pathlib import Path

import numpy as np
import pytest

import goexplore
from archive.reader import open_reader
from goexplore import demonstrations
from goexplore.cells.montezuma_revenge import CLOCK, ENEMY_X, ROOM, X, Y
from goexplore.cells.ram import find_position
from goexplore.demonstrations import Demonstration
from goexplore.envs.simulator import make_simulator
from goexplore.search.shortening import cut_loops
from robustify.demos.probes import find_equal_actions, find_timers
from robustify.demos.worker import DemoWorker
from robustify.setup import Setup

pytestmark = pytest.mark.usefixtures("workers_in_process")

WANDERING = Path(__file__).parents[2] / "data/demonstrations/montezuma_revenge_wandering.json"
LEVEL_1 = WANDERING.with_name("montezuma_revenge_level_1.json")
LEFT, DOWN, RIGHT, UP = range(4)
WAY = [DOWN, DOWN, RIGHT, RIGHT, DOWN, RIGHT]
DETOURS = [UP, RIGHT, LEFT, DOWN, LEFT, *WAY[1:3], LEFT, RIGHT, *WAY[3:]]


def stored(job):
    with open_reader(job) as reader:
        return Setup.read(reader.connection)


def position_in(path, steps, stage_steps=40):
    demo = demonstrations.read(WANDERING.with_name(f"{path}.json"))
    position, _ = find_position(demo.env_spec, demo.actions[:steps], stage_steps)
    return position and ([axis.byte for axis in position.axes], position.room)


def test_montezumas_room_and_position_are_found_without_knowing_the_game():
    assert position_in(LEVEL_1.stem, 1200) == ([X, Y], ROOM)


def test_a_car_that_only_drives_across_has_a_position_and_that_is_not_its_speed():
    """Byte 90 is the speed, and byte 31 is shared by the streets that look alike."""
    assert position_in("private_eye", 2686) == ([63, 63], 92)


def test_the_position_is_the_players_and_not_that_of_its_arrow():
    assert position_in("venture", 1000) == ([85, 26], 19)


def test_a_ships_heading_is_not_taken_for_a_position():
    assert position_in("gravitar", 771) is None


def test_frequent_points_need_no_position():
    assert position_in(WANDERING.stem, None, stage_steps=400) is None


def prepared(source, out, settings):
    """A job that was stopped once it had found the player, and then given one more frame."""
    goexplore.robustify(source, out=out, frames=1, settings=settings)
    return goexplore.resume(out, frames=goexplore.inspect(out)["frames"] + 1)


def test_a_stored_job_keeps_the_stages_that_the_players_position_gave(tmp_path):
    run = prepared(
        WANDERING,
        tmp_path,
        {"knowledge": False, "imitation_weight": 0, "shortening": 0, "num_envs": 1, "eval_episodes": 1},
    )
    assert len(goexplore.inspect(run)["stages"]) > 2  # points alone would give two


def test_the_clock_and_the_skull_are_timers_and_the_player_is_not(to_the_key):
    [demo], seen = to_the_key.record_demos(), to_the_key.spec.preprocessor
    found = find_timers(make_simulator(to_the_key.env_spec), seen, list(demo.snapshots.values())[::4])
    timers = dict(zip(seen.ram_bytes, found, strict=False))
    assert [timers[CLOCK], timers[ENEMY_X], timers[X]] == [True, True, False]


def test_all_actions_are_equal_in_mid_jump_but_not_on_the_ground(to_the_key):
    [demo], every = to_the_key.record_demos(), 2**18 - 1
    steps = list(zip(demo.snapshots.values(), demo.actions.tolist(), strict=False))[::4]
    masks = find_equal_actions(make_simulator(to_the_key.env_spec), to_the_key.spec.preprocessor, steps)
    assert (np.array(masks) >> demo.actions[::4] & 1).all()
    assert every in masks and masks[0] != every


def test_loops_and_wasted_steps_are_cut():
    lake = Demonstration("FrozenLake-v1", bytes(DETOURS), 1, "", {"is_slippery": False})
    assert list(deque(cut_loops(make_simulator(lake.env_spec), 0, lake.actions))[-1]) == WAY


@pytest.mark.parametrize(("settings", "steps"), [({}, 6), ({"shortening": 0}, 12), ({"method": "paper"}, 12)], ids=str)
def test_the_paper_neither_shortens_nor_shapes(settings, steps, saved, tmp_path):
    lake = saved("FrozenLake-v1", DETOURS, 1, env_kwargs={"is_slippery": False})
    summary = goexplore.inspect(
        goexplore.robustify(lake, out=tmp_path / "job", frames=1000, settings=settings | {"num_envs": 2, "warm_up": 1})
    )
    assert summary["demonstrations"][0]["length"] == steps
    assert (summary["settings"]["progress_reward"] == 0) == ("method" in settings)


@pytest.mark.parametrize("is_slippery", [False, True])
def test_only_a_way_over_slippery_ice_is_lucky_and_goes_unimitated(is_slippery, tmp_path):
    arguments = {"env.is_slippery": is_slippery}
    run = goexplore.run("FrozenLake-v1", out=tmp_path, until="score=1", robustify_frames=1, settings=arguments)
    setup = stored(run / "robustify")
    assert (setup.spec.success.mark, setup.spec.eval_config.new_seeds) == (0.7, True)
    assert (setup.settings.imitation_weight == 0) == is_slippery


def test_preparing_obeys_a_limit_on_time(tmp_path):
    summary = goexplore.inspect(goexplore.robustify(WANDERING, out=tmp_path, time=1))
    assert summary["frames"] < 50_000  # shortening it may take 466,000
    assert (summary["steps_left"], summary["stages"], summary["evaluations"]) == (None, [], [])
    assert goexplore.load_policy(tmp_path) and goexplore.report(tmp_path, out=tmp_path / "page.html")


def test_preparing_survives_ctrl_c_and_nothing_is_searched_or_probed_twice(first_key_run, monkeypatch, tmp_path):
    tasks = []

    def spied(name, interrupt_at):
        method = getattr(DemoWorker, name)

        def call(worker, *arguments):
            tasks.append(name)
            if tasks.count(name) == interrupt_at:
                signal.raise_signal(signal.SIGINT)
            return method(worker, *arguments)

        monkeypatch.setattr(DemoWorker, name, call)

    monkeypatch.setattr("robustify.demos.worker._FRAMES_A_TASK", 300)  # a short way needs only a few thousand
    spied("shorten", 2)
    spied("probe", 2)
    settings = {"shortening": 200, "num_envs": 1, "warm_up": 0, "eval_episodes": 1}
    with pytest.raises(KeyboardInterrupt):
        goexplore.robustify(first_key_run, out=tmp_path, frames="1M", settings=settings)
    [(whole, _)], [search] = stored(tmp_path).demos, stored(tmp_path).findings.searches
    assert search.budget == 200 * len(whole.actions)
    assert 2 * 300 <= search.frames <= 2 * (300 + 4 * (64 + 200 + 30))  # each of two tasks ends with a whole try

    with pytest.raises(KeyboardInterrupt):
        goexplore.resume(tmp_path)
    [(_, [shortcut])], searched = stored(tmp_path).demos, tasks.count("shorten")
    demonstrations.check(whole._replace(actions=shortcut.actions))
    assert len(shortcut.actions) < 0.9 * len(whole.actions)
    assert len(stored(tmp_path).findings.equal_actions) == 40

    while (summary := goexplore.inspect(tmp_path))["steps_left"] is None:
        goexplore.resume(tmp_path, frames=summary["frames"] + 1)
    goexplore.resume(tmp_path, frames=summary["frames"] + 1)
    assert (tasks.count("shorten"), tasks.count("probe")) == (searched, 1 + -(-len(shortcut.actions) // 40))
