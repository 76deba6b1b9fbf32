"""The table and the curves, from outcomes that are made up so that they can be summed by hand."""

import csv
from pathlib import Path

import pytest

from goexplore.comparison import folder
from goexplore.comparison import table as page
from goexplore.comparison.definition import define
from goexplore.comparison.plan import plan
from goexplore.comparison.results import ALL_GAMES, sum_up


def summed(outcomes, **given):
    jobs = list(plan(define(None, {"frames": 1000} | given, {}), Path("out")))
    return sum_up(jobs, {job.folder: outcome for job, outcome in zip(jobs, outcomes, strict=True)}, Path("out"))


def test_only_solved_seeds_time_the_goal_and_failed_ones_are_counted_apart():
    outcomes = [
        {"solved": True, "frames": 100, "episodes": 10, "policy_scores": [0, 2]},
        {"solved": True, "frames": 300, "episodes": 40, "policy_scores": [2, 2]},
        {"solved": False, "frames": 1000, "episodes": 90, "policy_scores": [6, 6]},
        {"error": "no"},
    ]
    [row] = summed(outcomes, environments=["CartPole-v1"], methods=["ppo"], seeds=4, goal=1)["table"]
    assert (row["seeds"], row["failed"], row["solved"]) == (3, 1, 2)
    assert (row["frames_to_goal"], row["episodes_to_goal"]) == (200, 25)
    assert dict(page._texts(row))["Frames to goal"] == "200 (100 to 300)"
    assert (row["policy_score"], row["policy_normalised"], row["trajectory_score"]) == (3, None, None)


def test_atari_scores_are_normalised_by_kind_and_pooled_over_games():
    freeway = [{"trajectory_score": 29.6, "policy_scores": [7.4]}] * 2 + [{"policy_scores": [14.8]}] * 2
    boxing = [{"trajectory_score": 24.1, "policy_scores": [0.1]}] * 2 + [{"error": "no"}] * 2
    methods = ["go-explore robustify_frames=1k", "ppo"]
    table = summed(freeway + boxing, environments=["freeway", "boxing"], methods=methods, seeds=2)["table"]
    assert [(row["restores"], row["trajectory_normalised"], row["policy_normalised"]) for row in table] == [
        (True, 100, 25),
        (False, None, 50),
        (True, 200, 0),
        (False, None, None),
        (True, 150, 12.5),
        (False, None, None),  # Freeway alone would flatter it
    ]
    assert [row["environment"] for row in table[-2:]] == [ALL_GAMES] * 2


def test_seeds_without_a_score_do_not_leave_the_others_to_speak_for_them():
    outcomes = [{"training_score": 5, "curves": {"training": [[1, 5]]}}, {"training_score": None}]
    results = summed(outcomes, environments=["CartPole-v1"], methods=["ppo"], seeds=2)
    assert (results["table"][0]["training_score"], results["curves"]) == (None, [])


def test_one_chart_has_every_method_against_all_its_frames_and_the_goal(tmp_path):
    curves = {"trajectory": [[0, 0], [137, 5], [900, 5]], "policy": [[50, 3]]}
    outcomes = [{"frames": 900, "curves": curves}, {"frames": 800, "curves": {"training": [[800, 2]]}}]
    methods = [{"name": "both", "use": "go-explore", "robustify_frames": 50}, "ppo"]
    results = summed(outcomes, environments=["CartPole-v1"], methods=methods, seeds=1, goal=4)
    page.write_report(tmp_path / "report.html", "", results | {"versions": {}})
    _, *rows = csv.reader((tmp_path / "report_charts/cartpole-v1-all-methods.csv").read_text().splitlines())
    assert [row[:3] for row in rows] == [
        *(["both (restores): best trajectory", *point] for point in (("0", "0"), ("137", "5"), ("900", "5"))),
        ["both (restores): policy's mean", "950", "3"],
        ["ppo: mean in training", "800", "2"],
    ]
    assert (tmp_path / "report.html").read_text().count('class="goal"') == 1


def test_a_curve_holds_each_seeds_last_score():
    outcomes = [{"curves": {"training": points}} for points in ([[0, 0], [2, 4]], [[1, 2], [3, 6], [4, 8]])]
    [curve] = summed(outcomes, environments=["CartPole-v1"], methods=["ppo"], seeds=2)["curves"]
    assert (curve["frames"], curve["score"]) == ([1, 2, 3, 4], [1, 3, 5, 6])
    assert (curve["low"], curve["high"]) == ([0, 2, 4, 4], [2, 4, 6, 8])


@pytest.mark.parametrize("outcome", [{"training_score": 1, "curves": {"training": [[5, 1]]}}, {"error": "<script>"}])
def test_a_name_stays_text(outcome, tmp_path):
    name = "=1+1</td><script>"
    methods = [{"name": name, "use": "ppo"}]
    results = summed([outcome], environments=[{"name": name, "id": "CartPole-v1"}], methods=methods, seeds=1)
    folder.write_results(tmp_path, results)
    page.write_report(tmp_path / "report.html", name, results | {"versions": {}})
    html = (tmp_path / "report.html").read_text()
    assert "<script>" not in html
    assert ">=1+1&lt;/td&gt;&lt;script&gt;</td>" in html
    for file in ("table.csv", "jobs.csv"):
        [row] = csv.DictReader((tmp_path / file).read_text().splitlines())
        assert row["method"] == row["environment"] == f"'{name}"
