import pytest

from goexplore.cells.base import Description
from goexplore.search.heuristics.twins import STUCK_AFTER
from goexplore.search.merge import DOOMED_AFTER
from goexplore.search.rollouts import RolloutResult, RolloutVisit
from tests.search.scripted import merge, rooted_archive, search_of


@pytest.fixture
def archive():
    return rooted_archive()


@pytest.fixture
def screens(archive):
    """The first cell's area has a look, as those of downscaled cells have."""
    archive.looks["start"] = 0
    return archive


def roll(archive, step, points=0, *, death=None, origin=b"root", key=b"a", atoms=0, **visit):
    """A rollout of 30 steps, or until its death, that enters one cell."""
    visits = [RolloutVisit(step, points, 0, Description(key, None, "", 0, atoms), **visit)] if step else []
    result = RolloutResult(bytes(death or 30), visits, [death] if death else [])
    merge(search_of(archive, safe_steps=5), archive.cells[origin], result)
    return archive.cells.get(key)


def test_a_higher_score_wins_and_then_fewer_steps(archive):
    assert roll(archive, 10).state.length == 11
    assert roll(archive, 12).state.length == 11
    assert roll(archive, 8).state.length == 9
    assert roll(archive, 20, points=1).state.length == 21
    assert roll(archive, 2).state.length == 21


def test_a_shorter_way_that_dies_does_not_displace_a_safe_one(archive):
    assert roll(archive, 10).safe
    assert roll(archive, 3, death=8).state.length == 11
    assert roll(archive, 3, death=9).state.length == 4


def test_a_doomed_cell_yields_to_a_safe_one_with_a_lower_score(archive):
    roll(archive, 3, points=100, death=4)
    assert roll(archive, 10).state.score == 100
    for _ in range(DOOMED_AFTER):
        roll(archive, 0, death=1, origin=b"a")
    assert roll(archive, 10).state.score == 0


def test_a_screen_is_kept_only_if_it_shows_a_new_atom(screens):
    assert roll(screens, 1, key=b"a", atoms=0b0101)
    assert roll(screens, 2, key=b"b", atoms=0b1010)
    assert not roll(screens, 3, key=b"c", atoms=0b0110)


def test_a_screen_counts_as_seeing_the_cell_whose_atom_it_repeats(screens):
    first, second = roll(screens, 1, key=b"a", atoms=0b001), roll(screens, 1, key=b"b", atoms=0b010)
    roll(screens, 1, key=b"c", atoms=0b101)
    assert (first.seen, second.seen) == (2, 1)


def test_more_lives_win_whatever_the_score(archive):
    assert roll(archive, 10, points=100, lives=1).state.score == 100
    assert roll(archive, 20, lives=2).state.score == 0
    assert roll(archive, 5, points=500, lives=1).state.score == 0


def test_only_a_refined_region_tells_details_apart(archive):
    region = roll(archive, 2).region
    roll(archive, 3, detail=b"higher")
    assert len(archive.cells) == 2
    region.is_refined = True
    roll(archive, 3, detail=b"higher")
    assert archive.cells[b"ahigher"].state.length == 4


@pytest.mark.parametrize("lacking", ["idle", "is_deadly", "chosen"])
def test_other_timings_are_kept_only_for_a_seldom_seen_cell_of_a_stuck_and_deadly_region(lacking, archive):
    region = roll(archive, 2).region
    needed = {"idle": STUCK_AFTER, "is_deadly": True, "chosen": 100}
    for name in needed.keys() - {lacking}:
        setattr(region, name, needed[name])
    roll(archive, 20)
    assert len(archive.cells) == 2
    setattr(region, lacking, needed[lacking])
    for step in (20, 18, 22, 10):
        roll(archive, step)
    assert [cell.state.length for cell in archive.cells.values()] == [1, 3, 19, 11]
    assert region.idle == STUCK_AFTER


@pytest.mark.parametrize(("idle", "lengths"), [(499, [1, 3]), (500, [1, 3, 21])])
def test_a_region_that_stays_stuck_keeps_other_timings_for_its_trodden_cells_too(idle, lengths, archive):
    region = roll(archive, 2).region
    region.idle, region.is_deadly = idle, True
    roll(archive, 20)
    assert [cell.state.length for cell in archive.cells.values()] == lengths
