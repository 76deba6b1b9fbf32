import csv
import io

from goexplore.views.progress import Progress, describe
from goexplore.views.tables import write_csv


def test_the_progress_line():
    standing = {"frames": 500_000, "seconds": 25, "cells": 1200, "rooms": 9, "level": None, "score": 2500}
    line = "0:25 | 500k frames | 20k/s | 1,200 cells | rooms 9 | best (not yet replayed) 2,500 | 1:15 left"
    assert describe(standing, {"frames": 2e6, "seconds": 600}, 20_000) == line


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
