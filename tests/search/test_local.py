import pytest

from archive.memory import Archive, Counters
from archive.trajectories import State
from goexplore.api.scope import using_code
from goexplore.envs.spec import EnvSpec
from goexplore.search.local import LocalSearch
from goexplore.settings import ExploreSettings
from tests.search.conftest import WORLDS
from tests.search.worlds import RIGHT


@pytest.mark.parametrize("heuristics", ["", "-expansions"])
def test_a_search_goes_on_from_given_actions_until_it_arrives(heuristics):
    with using_code(True):
        env_spec = EnvSpec.of(f"{WORLDS}:Hall")
        settings = ExploreSettings.parse_for(env_spec, {"cells": f"{WORLDS}:tile", "heuristics": heuristics})
        archive = Archive(Counters(restoring=env_spec.restoring))
        search = LocalSearch(archive, env_spec, settings, has_arrived=lambda simulator: simulator.env.x == 12)
        search.start_from([State.after([RIGHT] * 10)])
        assert (len(archive.cells), archive.counters.frames) == (11, 0)
        for _ in range(10):
            search.advance()
        assert archive.records["arrival"].actions() == bytes([RIGHT] * 12)
        assert search.simulator.frames == archive.counters.frames + archive.counters.overhead_frames
