"""Switching heuristics, and what earlier releases stored of them."""

from dataclasses import asdict
from types import SimpleNamespace

import pytest

from archive.memory import Counters
from archive.upgrade.search import rollout_plan, search_settings
from goexplore import GoExploreError
from goexplore.cells.downscale import Axis
from goexplore.cells.ram import no_evidence
from goexplore.envs.spec import EnvSpec
from goexplore.search.heuristics.tuners import CellTuner, tune_cells
from goexplore.search.job import resolve
from goexplore.settings import HEURISTICS, ExploreSettings
from tests.search.scripted import rooted_archive, search_of

USUAL = {name for name, is_on in HEURISTICS.items() if is_on}


def in_use(settings):
    return set(filter(settings.uses, HEURISTICS))


@pytest.mark.parametrize(
    ("game", "values", "expected"),
    [
        ("montezuma_revenge", {}, USUAL | {"last_room"}),
        ("montezuma_revenge", {"heuristics": "-last_room, -routes"}, USUAL - {"routes"}),
        ("montezuma_revenge", {"cells": "ram"}, USUAL),
        ("pitfall", {}, USUAL | {"tours"}),
        ("pong", {"method": "paper"}, set()),
        ("pong", {"method": "paper", "heuristics": "+lives"}, {"lives"}),
    ],
)
def test_the_method_the_games_cells_and_then_the_user_decide(game, values, expected):
    assert in_use(resolve(ExploreSettings.parse(values), EnvSpec.of(game))) == expected


@pytest.mark.parametrize("text", ["routes", "-route", "-"])
def test_a_switch_needs_a_sign_and_a_known_name(text):
    with pytest.raises(GoExploreError, match=r"Put - or \+ before each of: stopping"):
        ExploreSettings.parse({"heuristics": text})


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({"tours": True, "last_room_rollouts": 512, "stuck_after": 0}, USUAL - {"twins"} | {"tours", "last_room"}),
        ({"method": "paper", "stop_at_death": True, "tours": False, "sweep_rollouts": 0}, {"stopping"}),
    ],
)
def test_a_stored_run_keeps_its_heuristics(stored, expected):
    upgraded = search_settings(stored)
    assert in_use(ExploreSettings.parse(upgraded)) == expected
    assert search_settings(upgraded) == upgraded


def test_stored_counters_become_the_states_of_the_heuristics():
    tour = {"stops": [["00", ["room=1"]]], "furthest": 9, "failures": 1, "setbacks": {"a>b": 2}, "next_at": 3}
    stored = {
        "frames": 7,
        "resolution": [4, 4, 4],
        "player_axes": [[1, 1]],
        "room_evidence": no_evidence(),
        "tour": tour,
    }
    stored |= {"horizon": 50, "deaths_at_horizon": 8, "step_limit": 50, "swept": 5, "room_byte_at_cuts": 60}
    stored |= {"last_room": ["room=1", 0, ""], "last_room_rollouts": 2}
    stored |= {"tuned_at_frames": 4, "tuned_at_cells": 2, "probed_at_frames": 6}
    archive = rooted_archive()
    archive.counters = Counters.of_stored(stored)
    search_of(archive, heuristics="+tours,+last_room", retune=True)
    states = archive.counters.heuristics
    assert states["tours"] == tour | {"horizon": 50, "deaths_at_horizon": 8, "step_limit": 50}
    assert states["last_room"] == {"region": ["room=1", 0, ""], "rollouts": 2}
    assert (states["sweeps"], states["retune"]) == ({"rollouts": 5}, {"frames": 4, "cells": 2})
    assert Counters.of_stored(asdict(archive.counters)) == archive.counters


@pytest.mark.parametrize(("plan", "patience"), [({"attempt": 1}, 200), ({"attempt": 3, "tours": True}, 3600)])
def test_a_stored_attempt_keeps_its_patience(plan, patience):
    assert rollout_plan(SimpleNamespace(plan=plan))["patience"] == patience


def test_tuners_that_are_due_together_re_key_the_archive_once(monkeypatch):
    monkeypatch.setattr("goexplore.cells.ram.room_byte", lambda *_: 7)
    monkeypatch.setattr("goexplore.search.heuristics.tuners._CELLS_PROBED", 1)
    answers = {"probe": ((Axis(3, 1), Axis(4, 1)), 10), "rekey": ([b"new"], 100)}
    pool = SimpleNamespace(submit=lambda method, *_: method, result=answers.get)
    archive = rooted_archive()
    archive.counters = Counters(frames=50_000, resolution=[4, 4, 4], player_axes=[[1, 1], [2, 1]])
    due = [each for each in search_of(archive, pool).heuristics if isinstance(each, CellTuner) and each.is_due()]
    tune_cells(due, archive, pool)
    counters = archive.counters
    assert (counters.room_byte, len(counters.player_axes), list(archive.cells)) == (7, 4, [b"new"])
    assert counters.frames == 50_110
