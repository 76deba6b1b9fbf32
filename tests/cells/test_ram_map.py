import json
from types import SimpleNamespace

import numpy as np
import pytest

import goexplore
from archive.upgrade.search import ram_maps
from goexplore.cells.ram import Sighting, find_room, grounded_values, items_byte
from goexplore.cells.ram_map import RamMap

pytestmark = pytest.mark.usefixtures("workers_in_process")


def rams(**columns):
    """`b5=[1, 2]` is byte 5 in two states."""
    found = np.zeros((len(next(iter(columns.values()))), 128), int)
    for name, values in columns.items():
        found[:, int(name[1:])] = values
    return found


def test_the_room_is_neither_its_colour_nor_its_object():
    x, room = np.tile(np.arange(0, 150, 5), 4), np.repeat([0, 1, 2, 3], 30)
    thing = np.repeat([9, 4, 5, 6, 7], [15, 15, 30, 30, 30])  # it is taken in the middle of the first room
    states = rams(b0=x, b2=room % 2, b3=thing, b4=room)
    way = [Sighting(bytes(ram.tolist()), atoms=0) for ram in states]
    doors = np.diff(room, prepend=0)
    assert find_room(way, doors, states) == 4
    assert find_room(way[:30], doors[:30], states) is None


def test_without_doors_the_room_is_what_changes_with_the_scene():
    scene = np.repeat([0, 1, 0, 2], 10)
    states = rams(b1=np.arange(40), b2=scene > 0, b3=scene)
    way = [Sighting(bytes(ram.tolist()), (2**100 - 1) << 100 * int(ram[3])) for ram in states]
    assert find_room(way, np.zeros(40, int), states) == 3


OLD_MAP = {"x": 0, "y": 1, "room": 2, "items": None, "grounded": [[3, 3]]}
OLD_AXES = {"7": [[0, 4], [1, 5]], "8": [[1, 2], [0, 2]]}


@pytest.mark.parametrize(
    ("name", "stored", "places"),
    [
        ("ram_map", OLD_MAP, [(5, 2)] * 3),
        ("position", {"room_byte": 2, "axes": {}, "ram_map": OLD_MAP}, [(5, 2)] * 3),
        ("position", {"room_byte": 2, "axes": OLD_AXES, "ram_map": None}, [(10, 7), (17, 20), None]),
        ("position", {"room_byte": 2, "axes": OLD_AXES}, [(10, 7), (17, 20), None]),
    ],
)
def test_the_bytes_that_earlier_releases_found_give_the_same_cells(name, stored, places):
    ram_map = RamMap(**ram_maps({name: stored})[name])
    for room, place in zip((7, 8, 9), places, strict=True):
        found = ram_map.cells().identify(SimpleNamespace(ram=bytes([40, 35, room, 3])))
        assert found == (place and (("room", room), ("x", place[0]), ("y", place[1])))
    again = json.loads(ram_map.model_dump_json())
    assert RamMap(**ram_maps({name: again})[name]) == ram_map


def test_the_items_go_back_as_one_is_spent_and_are_not_the_score_or_a_picture():
    scores = np.repeat([0, 50, 100], 4)
    decoys = {"b2": np.repeat([0, 0x50, 0], 4), "b3": np.repeat([0, 0x77, 0], 4), "b4": np.repeat([3, 2, 0], 4)}
    assert items_byte(rams(b9=np.repeat([0, 2, 0], 4), **decoys), scores) == 9
    assert items_byte(rams(b2=decoys["b2"], b4=decoys["b4"]), scores) is None


def test_jumps_and_falls_may_each_have_their_own_byte():
    found = rams(b5=[255] * 4 + [1, 2, 3, 255], b6=[0] * 7 + [4], b7=[0, 1, 0, 1, 1, 1, 1, 1])
    assert grounded_values(found, np.arange(8) >= 4) == {5: 255, 6: 0}


def test_progress_counts_the_items_found_and_prefers_those_still_held():
    class State:
        ram = bytes(128)

    cells, state = RamMap(axes=((0, 8), (1, 16)), room=2, items=3, grounded=((4, 0),)).cells(), State()
    cells.last, seen = dict(cells.identify(state)), []
    for room, items, in_the_air in [(7, 2, 0), (7, 2, 1), (8, 0, 0), (10, 4, 0)]:
        state.ram = bytes([0, 0, room, items, in_the_air]) + bytes(123)
        found = dict(cells.identify(state) or ())
        seen.append((found.get("progress"), found.get("key_rooms")))
    assert seen == [(1.125, "7"), (None, None), (1, "7"), (2.125, "7 10")]


def test_pitfalls_bytes_are_found_and_the_run_goes_on_alike_after_a_pause(tmp_path, command):
    result = command(
        "run", "pitfall", "--cells", "ram", "--set", "probe_frames=12k", "--frames", 1, "--out", tmp_path / "a"
    )
    assert "x in 97, y in 105, the room in 1, mid-air in 103" in result.stderr
    first = goexplore.inspect(tmp_path / "a")["frames"]
    assert first > 12_000
    calm = goexplore.resume(goexplore.copy(tmp_path / "a", tmp_path / "b"), frames=first + 4000)
    goexplore.resume(tmp_path / "a", frames=first + 1500)
    paused = goexplore.resume(tmp_path / "a", frames=first + 4000)
    assert goexplore.inspect(paused)["fingerprint"] == goexplore.inspect(calm)["fingerprint"]
    assert json.loads(goexplore.query(calm, "SELECT features FROM cells WHERE id = 1")[1][0][0])["room"] == 196
    assert not goexplore.verify(calm, sample=10)["mismatches"]


def test_a_game_whose_player_only_goes_up_and_down_is_refused(tmp_path, refusal):
    message = refusal("run", "freeway", "--cells", "ram", "--set", "probe_frames=1", "--out", tmp_path / "run")
    assert "Use --cells downscale" in message
    assert not (tmp_path / "run").exists()
