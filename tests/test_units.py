import pytest

from goexplore import GoExploreError
from goexplore.limits import SEARCH_GOALS, extend, parse_limits, reached
from goexplore.settings import ExploreSettings
from goexplore.units import format_count, format_duration, parse_count, parse_duration
from robustify.settings import RobustifySettings


@pytest.mark.parametrize("text", ["2M", "2m", "2e6", "2_000_000", "2,000,000", " 2000k ", "0.002B", 2e6, 2_000_000])
def test_spellings_of_a_count_agree(text):
    assert parse_count(text, "frames") == 2_000_000


@pytest.mark.parametrize("text", ["", "0", "-5", "1.5", "two", "nan", "inf", "1e99", "2,5M", "2MM"])
def test_impossible_counts_are_refused(text):
    with pytest.raises(GoExploreError, match="frames must be a whole number"):
        parse_count(text, "frames")


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("90s", 90), ("10m", 600), ("1h30m", 5400), ("1.5H", 5400)])
def test_durations(text, seconds):
    assert parse_duration(text, "time") == seconds


def test_formats():
    assert [format_count(n) for n in (12, 1234, 999_999, 57_600_000)] == ["12", "1.23k", "1M", "57.6M"]
    assert [format_duration(n) for n in (5, 61, 3725)] == ["0:05", "1:01", "1:02:05"]


def test_a_goal_that_is_unknown_is_not_reached():
    limits = parse_limits("1k", None, ["score=-50", "rooms=2"], SEARCH_GOALS)
    assert reached(limits, {"frames": 999, "score": -50, "rooms": None}) == ["score"]


def test_new_limits_replace_those_reached_and_time_counts_from_now():
    stored, standing = {"score": 400, "frames": 1000}, {"score": 400, "frames": 500, "seconds": 7}
    assert extend(stored, {}, standing) == stored
    assert extend(stored, {"seconds": 60}, standing) == {"frames": 1000, "seconds": 67}


def test_every_setting_takes_counts_and_a_time_takes_durations():
    chosen = RobustifySettings.parse(
        {"eval_frames": "2m", "buffer_size": "100k", "worker_timeout": "2m", "warm_up": "0"}
    )
    assert (chosen.eval_frames, chosen.buffer_size, chosen.worker_timeout, chosen.warm_up) == (2e6, 1e5, 120, 0)
    assert ExploreSettings.parse({"snapshot_memory": "1.5GB", "seed": str(2**63 - 1)}).seed == 2**63 - 1
    assert parse_limits(None, None, "score=-2.5k", SEARCH_GOALS) == {"score": -2500}
    with pytest.raises(GoExploreError, match="valid integer"):
        ExploreSettings.parse({"batch_size": "0.0015k"})
