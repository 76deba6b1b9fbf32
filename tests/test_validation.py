from goexplore.policies.evaluation import EpisodeResult
from goexplore.policies.success import Ending, SuccessRule
from goexplore.training.validation import Validations


def played(*scores, is_over=True):
    return [EpisodeResult(Ending(each, 5, 0, False, is_over), 5, 20, is_over, False, False, 0) for each in scores]


def test_the_best_evaluation_is_the_latest_with_the_highest_mean():
    validations = Validations()
    for updates, scores in enumerate([(400, 100), (100, 400), (0, 400)]):
        validations.add(played(*scores), 2, updates, frames=100 * updates)
    validations.judge(SuccessRule(given=400))
    best = validations.best
    assert (best.frames, best.cost, best.mean, best.success, best.episodes) == (100, 40, 250, 0.5, 2)


def test_a_lucky_episode_of_an_evaluation_that_was_cut_short_does_not_outrank_a_whole_one():
    validations = Validations()
    validations.add(played(1), 2, 1, frames=20)
    assert validations.add(played(1, 0), 2, 2, frames=100) is validations.best


def test_episodes_count_only_up_to_the_first_that_was_not_played_out():
    validations = Validations()
    assert validations.add(played(-3, is_over=False), 3, 1, frames=20) is None
    assert not validations.is_due(frames=200, least_between=1)
    added = validations.add([*played(7), *played(2, is_over=False), *played(1)], 3, 2, frames=400)
    assert (added.mean, added.cost, added.is_partial) == (7, 60, True)


def test_a_short_best_evaluation_gives_way_only_to_one_that_beats_the_whole_ones():
    validations = Validations()
    validations.add(played(1, 1), 2, 1, frames=100)
    short = validations.add(played(2), 2, 2, frames=200)
    validations.add(played(0, 1), 2, 3, frames=300)
    assert validations.best is short
    assert validations.add(played(1, 1), 2, 4, frames=400) is validations.best
