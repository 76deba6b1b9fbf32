import base64
import math
import re

import cv2
import numpy as np
import pytest

from goexplore.views.report.charts import Series, curve_chart
from goexplore.views.report.pictures import encode_picture
from goexplore.views.report.room_map import ATLASES


def points(chart, tag):
    return [tuple(map(float, each.split(","))) for each in re.search(f'<{tag} points="(.*?)"', chart)[1].split()]


def test_a_curve_and_its_band_meet_their_ticks():
    series = Series("a", [0, 1000, 2000], [-10, math.nan, 20], [-20, 0, 10], [0, 0, 30])
    chart = curve_chart("t", [series], "x", "y").__html__()
    x = {label: float(at) for at, label in re.findall(r'tick x" x="(.*?)".*?>(.*?)<', chart)}
    y = {label: float(at) for at, label in re.findall(r'tick y".*? y="(.*?)">(.*?)<', chart)}
    assert points(chart, "polyline") == [(x["0"], y["-10"]), (x["2k"], y["20"])]
    assert points(chart, "polygon") == [(x["0"], y["-20"]), (x["2k"], y["10"]), (x["2k"], y["30"]), (x["0"], y["0"])]


def test_a_long_curve_is_thinned_but_keeps_its_end():
    drawn = points(curve_chart("t", [Series("a", range(100_000), [0] * 99_999 + [1])], "x", "y").__html__(), "polyline")
    assert len(drawn) < 500
    assert drawn[-1][1] < drawn[0][1]


@pytest.mark.parametrize(("colours", "kind"), [(256, "png"), (257, "jpeg")])
def test_a_picture_is_exact_while_its_colours_fit_a_palette(colours, kind):
    numbers = np.arange(30 * 50).reshape(30, 50) * colours // (30 * 50)
    screen = np.dstack([numbers // 2, numbers % 2, np.full_like(numbers, 200)]).astype(np.uint8)
    header, _, content = encode_picture(screen).partition(",")
    decoded = cv2.imdecode(np.frombuffer(base64.b64decode(content), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    assert header == f"data:image/{kind};base64"
    assert np.abs(decoded.astype(int) - screen).max() <= (0 if kind == "png" else 12)


def test_the_jungle_goes_on_to_the_left_of_the_start():
    layout = ATLASES["ALE/Pitfall-v5"].lay_out({196, 137, 113})
    assert layout == {113: (0, 0), 226: (0, 1), 196: (0, 2), 137: (0, 3)}
    assert len(ATLASES["ALE/Pitfall-v5"].lay_out(range(1, 256))) == 255
