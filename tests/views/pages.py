"""Reading a report that is open in the browser, and editing a job to see what its report says then."""

import base64
import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np

import goexplore


def decoded(address):
    content = base64.b64decode(address.partition(",")[2])
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


def shown_picture(page):
    return decoded(page.get_attribute(".portrait img", "src"))


def shown_cell(page, run):
    return goexplore.inspect(run, cell=int(page.input_value(".cell-id")))


def video_seconds(page):
    play = "async video => { await video.play(); video.pause(); return video.videoWidth && video.duration }"
    return page.eval_on_selector("video", play)


def warnings(page):
    return page.locator(".caution > b").all_inner_texts()


def edited(job, tmp_path, script):
    copy = shutil.copytree(job, tmp_path / "edited")
    with closing(sqlite3.connect(copy / "archive.db")) as database:
        database.executescript(script)
    return copy
