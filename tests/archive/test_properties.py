"""Whatever rollouts report, the archive holds true trajectories, stores no waste, and survives a reload."""

import json
import tempfile
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from archive.memory import Archive
from archive.persistence import load_archive, save_archive
from archive.reader import open_reader
from archive.trajectories import Segment, State
from archive.writer import create_job
from goexplore.cells.base import Description
from goexplore.search.merge import find_region
from goexplore.search.rollouts import RolloutResult, RolloutVisit
from goexplore.search.selectors import SELECTORS
from tests.search.scripted import merge, search_of

JOB = {"kind": "explore", "env": "toy", "settings": {}, "limits": {}, "versions": {}, "counters": {}}

rollout = st.tuples(st.lists(st.integers(0, 5), min_size=1, max_size=8), st.booleans(), st.booleans())


def toy_key(actions):
    return bytes([sum(actions) % 31])


def toy_score(actions):
    return float(actions.count(5) - actions.count(4))


def by_position(key):
    room, x = key[0] % 3, key[0] // 3
    return Description(key, json.dumps({"room": room, "x": x}), f"room={room}", None, x=x)


def by_screen(key):
    """Three backgrounds of 50 atoms, and two sprites."""
    return Description(key, None, "", None, (2**50 - 1) << (50 + key[0] % 3 * 50) | 1 << key[0] % 7 | 256 << key[0] % 5)


def play(describe, before, actions, dies):
    visits = []
    for step in range(1, len(actions) + 1):
        key, points = toy_key(before + actions[:step]), toy_score(actions[:step])
        visits.append(RolloutVisit(step, points, max(points, 0), describe(key), b"s"))
    peak = max(visits, key=lambda visit: visit.points)
    return RolloutResult(actions, visits, [len(actions)] if dies else [], peak)


def contents(archive):
    cells = [
        (c.id, c.key, asdict(c.region), c.state.actions(), c.safe, c.chosen, c.seen, c.atom)
        for c in archive.cells.values()
    ]
    members = {region.id: {cell.id for cell in cells} for region, cells in archive.cells_in.items()}
    return cells, members, archive.looks, archive.counters


@patch("goexplore.search.heuristics.twins.STUCK_AFTER", 1)
@settings(max_examples=20, deadline=None, derandomize=True, phases=[Phase.generate])
@given(st.lists(rollout, min_size=20), st.sampled_from(sorted(SELECTORS)), st.sampled_from([by_position, by_screen]))
def test_the_archive_stays_true(rollouts, selector_name, describe):
    archive = Archive()
    root = describe(toy_key(b""))
    archive.add_cell(root.key, root.features, find_region(archive, root, 0), State(Segment(0, None, 0, b""), 0, 0))
    search = search_of(archive, selector=selector_name, safe_steps=2)
    selector = search.selector
    with tempfile.TemporaryDirectory() as folder:
        with create_job(Path(folder), **JOB) as connection:
            for number, (actions, dies, commits) in enumerate(rollouts):
                cell = selector.choose(np.random.default_rng(number))
                assert SELECTORS[selector_name](archive).choose(np.random.default_rng(number)) is cell
                outcome = play(describe, cell.state.actions(), bytes(actions), dies)
                selector.update(merge(search, cell, outcome))
                if commits:
                    save_archive(connection, archive)
                    archive.mark_stored()
            save_archive(connection, archive)

        with open_reader(Path(folder)) as reader:
            assert contents(load_archive(reader.connection)) == contents(archive)
            for cell in archive.cells.values():
                actions, score = reader.cell_trajectory(cell.id)
                assert (toy_key(actions), toy_score(actions)) == (cell.key[:1], score)
            assert not reader.rows(
                """SELECT id FROM t_segments EXCEPT SELECT parent_id FROM t_segments
                EXCEPT SELECT segment_id FROM t_cells EXCEPT SELECT segment_id FROM t_records"""
            )
