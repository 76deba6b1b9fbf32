import tracemalloc

import av
import numpy as np
import pytest

import goexplore
from goexplore import demonstrations
from goexplore.envs.traits import ATARI, Traits
from goexplore.views.video import Shot, write_video

pytestmark = pytest.mark.usefixtures("workers_in_process")


def pictures(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def picture_count(path):
    with av.open(str(path)) as container:
        return container.streams.video[0].frames


def test_an_mp4_is_h264_at_true_speed_and_starts_before_it_has_loaded(crossing, command, tmp_path):
    out = tmp_path / "une vidéo: 1.mp4"
    assert command("replay", crossing, "-o", out).stdout == f"{out}\n"
    with av.open(str(out)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert container.duration / av.time_base == pytest.approx(51 * 4 / 60, abs=0.01)  # one more, to show the points
    assert out.read_bytes().index(b"moov") < out.read_bytes().index(b"mdat")


def test_a_gif_has_the_games_own_pixels_at_true_speed(crossing, tmp_path):
    time, picture = pictures(goexplore.replay(crossing, tmp_path / "a.GIF"))[-1]
    *_, (game, _) = demonstrations.play(demonstrations.read(crossing), shows=True)
    game.step(0)
    assert (picture[:420] == game.rgb.repeat(2, axis=0).repeat(4, axis=1)).all()
    assert time == pytest.approx(50 * 4 / 60, abs=0.01)


def test_an_mp4_keeps_its_colours(tmp_path):
    write_video(tmp_path / "a.mp4", [Shot(np.full((9, 9, 3), (200, 90, 20), np.uint8), "", 0, 0, Traits())])
    [(_, picture)] = pictures(tmp_path / "a.mp4")
    assert picture[300, 300].tolist() == pytest.approx([200, 90, 20], abs=4)


def test_the_caption_follows_score_and_frame():
    screen = np.zeros((210, 160, 3), np.uint8)
    assert len({Shot(screen, "", score, step, ATARI).captioned().tobytes() for score in (0, 1) for step in (1, 2)}) == 4


def test_a_cell_and_the_top_cells(first_key_run, tmp_path):
    _, top = goexplore.query(first_key_run, "SELECT id, length FROM cells ORDER BY score DESC, length, id LIMIT 2")
    assert picture_count(goexplore.replay(first_key_run, tmp_path / "a.mp4", cell=1)) == 2
    assert picture_count(goexplore.replay(first_key_run, tmp_path / "b.mp4", top=2)) == top[0][1] + top[1][1] + 2


def test_pictures_are_not_kept(tmp_path):
    tracemalloc.start()
    write_video(tmp_path / "a.mp4", (Shot(np.full((210, 160, 3), n, np.uint8), "", 0, n, ATARI) for n in range(60)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000  # All 60 pictures would take 50 MB.


def test_a_failed_replay_leaves_the_old_video(crossing, refusal, tmp_path):
    untrue, out = tmp_path / "untrue.json", tmp_path / "old.mp4"
    untrue.write_text(crossing.read_text().replace('"score": 1', '"score": 2'))
    write_video(out, [Shot(np.zeros((9, 9, 3), np.uint8), "", 0, 0, Traits())])
    old = out.read_bytes()
    assert "claims a score of 2" in refusal("replay", untrue, "-o", out)
    assert "must end in .mp4 or .gif" in refusal("replay", crossing, "-o", tmp_path / "a.avi")
    assert out.read_bytes() == old
    assert sorted(tmp_path.iterdir()) == [out, untrue]
