from goexplore.cells.base import Description
from goexplore.search.novelty import Screener

HALL, CELLAR = (2**50 - 1) << 10, (2**50 - 1) << 60


def admitted(*screens):
    start, *others = (Description(b"", None, area, None, atoms) for area, atoms in screens)
    return list(map(Screener(start).admits, others))


def test_a_screen_with_nothing_new_is_passed_over():
    assert admitted(*(("", HALL | sprite) for sprite in (1, 1, 2, 3, 4))) == [True, True, False, True]


def test_the_screens_between_two_rooms_are_passed_over():
    assert admitted(("1", HALL), ("2", HALL | 1), ("2", CELLAR), ("2", CELLAR | 1)) == [False, False, True]


def test_a_game_that_flickers_all_the_time_still_has_cells():
    assert admitted(*[("", HALL), ("", CELLAR)] * 2) == [False, False, True]
