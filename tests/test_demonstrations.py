import json

import pytest

from goexplore import GoExploreError, demonstrations

GOOD = {"env": "ALE/Freeway-v5", "actions": [1] * 50, "score": 1}


def test_a_file_as_editors_save_it_reads_the_same(crossing, tmp_path):
    path = tmp_path / "edited.json"
    text = json.dumps(GOOD | {"score": 1.0, "note": "mine", "env_kwargs": {"frameskip": 4}}, indent=2)
    text = text.replace('"env"', '"Env"').replace("ALE/Freeway", "ale/freeway")
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert demonstrations.read(path)[:3] == demonstrations.read(crossing)[:3]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[1, 2]", "needs an object"),
        (json.dumps(GOOD).encode("utf-16"), "not UTF-8"),
        (b" " * 50_000_001, "larger than the limit of 50 MB"),
        ({"env": "Freeway", "score": 1}, "actions: field required"),
        (GOOD | {"actions": [1, "up"]}, "action 'up' at step 1"),
        (GOOD | {"actions": [0] * 27_001}, "at most 27000"),
        (GOOD | {"actions": [1, 5]}, "action 5 at step 1"),
        (GOOD | {"actions": [0] * 3000}, "ends after 2048"),
        (GOOD | {"score": 7}, "claims a score of 7, but its actions give 1"),
        (GOOD | {"env": "Freewai"}, "Did you mean freeway"),
        (GOOD | {"SCORE": 1}, "twice"),
        (GOOD | {"format": 2}, "newer goexplore"),
        (GOOD | {"env_kwargs": {"frameskip": 3}}, "needs frameskip=3"),
        (GOOD | {"env_kwargs": {"mode": 33}}, "has no mode 33"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_file_is_refused_with_its_cause(content, cause, tmp_path):
    path = tmp_path / "demo.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(GoExploreError, match=cause):
        demonstrations.check(demonstrations.read(path))
