import math
import re

import numpy as np
import pytest

from goexplore.views.report.charts import Chart, Series
from goexplore.views.report.film import encode_picture
from goexplore.views.report.room_map import ATLASES
from tests.views.pages import decoded


def points(chart, tag):
    return [tuple(map(float, each.split(","))) for each in re.search(f'<{tag} points="(.*?)"', chart)[1].split()]


def test_a_curve_and_its_band_meet_their_ticks():
    series = Series("a", [(0, -10, -20, 0), (1000, math.nan, 0, 0), (2000, 20, 10, 30)])
    chart = Chart("t", "x", "y", [series]).__html__()
    x = {label: float(at) for at, label in re.findall(r'tick x" x="(.*?)".*?>(.*?)<', chart)}
    y = {label: float(at) for at, label in re.findall(r'tick y".*? y="(.*?)">(.*?)<', chart)}
    assert points(chart, "polyline") == [(x["0"], y["-10"]), (x["2k"], y["20"])]
    assert points(chart, "polygon") == [(x["0"], y["-20"]), (x["2k"], y["10"]), (x["2k"], y["30"]), (x["0"], y["0"])]


def test_a_long_curve_is_thinned_but_keeps_its_end():
    series = Series("a", list(enumerate([0] * 9999 + [1])))
    drawn = points(Chart("t", "x", "y", [series]).__html__(), "polyline")
    assert len(drawn) < 500
    assert drawn[-1][1] < drawn[0][1]


@pytest.mark.parametrize(("colours", "is_exact"), [(256, True), (257, False)])
def test_a_picture_is_exact_while_its_colours_fit_a_palette(colours, is_exact):
    numbers = np.arange(30 * 50).reshape(30, 50) * colours // (30 * 50)
    screen = np.dstack([numbers // 2, numbers % 2, np.full_like(numbers, 200)]).astype(np.uint8)
    address = encode_picture(screen)
    error = np.abs(decoded(address).astype(int) - screen).max()
    assert address.startswith("data:image/webp;base64,")
    assert error <= 12 and (error == 0) == is_exact


def test_the_jungle_goes_on_to_the_left_of_the_start():
    layout = ATLASES["ALE/Pitfall-v5"].lay_out({196, 137, 113})
    assert layout == {113: (0, 0), 226: (0, 1), 196: (0, 2), 137: (0, 3)}
    assert len(ATLASES["ALE/Pitfall-v5"].lay_out(range(1, 256))) == 255
