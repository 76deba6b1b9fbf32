import csv
import io

from goexplore.views.progress import Progress, describe
from goexplore.views.tables import write_csv


def test_the_progress_line():
    standing = {"frames": 500_000, "seconds": 25, "cells": 1200, "rooms": 9, "level": None, "score": 2500}
    line = "0:25 | 500k frames | 20k/s | 1,200 cells | rooms 9 | best (not yet replayed) 2,500 | 1:15 left"
    assert describe(standing, {"frames": 2e6, "seconds": 600}, 20_000) == line


def test_the_progress_line_of_a_policy_has_points_the_latest_evaluation_and_the_use_of_frames():
    standing = {"frames": 50_000, "seconds": 5, "training_frames": 35_000, "search_frames": 10_000}
    standing |= {"evaluation_frames": 4000, "evaluated_at": 42_000, "evaluation/mean_score": -97.5}
    standing |= {"score/mean": -120, "return/extrinsic": -0.6}
    assert describe(standing, {}, 10_000).split(" | ") == [
        "0:05",
        "50k frames (70% training, 20% search, 8% evaluation, 2% other)",
        "10k/s",
        "mean score -120 in training",
        "evaluated at 42k frames: mean -97.5",
    ]


def test_a_message_does_not_make_the_speed_zero(capsys):
    with Progress() as progress:
        progress.update({"frames": 0, "seconds": 0}, {})
        progress.say("An evaluation has ended.")
        progress.update({"frames": 1_000_000, "seconds": 1}, {})
    assert "| 0/s" not in capsys.readouterr().err.splitlines()[-1]


def test_a_line_end_in_a_value_starts_no_row_of_csv():
    values, out = [["a\r=1+1"], ["a\n=1+1"], ["a\r\n"]], io.StringIO(newline="")
    write_csv(["name"], values, out)
    assert out.getvalue().startswith("name\n")
    assert list(csv.reader(io.StringIO(out.getvalue(), newline=""))) == [["name"], *values]
