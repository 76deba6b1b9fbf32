import re
import shlex
import shutil
from pathlib import Path

import av
import pytest

import goexplore

pytestmark = pytest.mark.usefixtures("workers_in_process")

ROOT = Path(__file__).parents[2]


def test_the_tutorial_works_as_written(command, tmp_path, monkeypatch, seed):
    page = (ROOT / "docs/guide/tutorial.md").read_text()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    printed = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        name, *words = shlex.split(line)[1:]
        result = command(name, *words, *["--seed", seed] * (name == "solve"))
        assert result.exit_code == 0, (line, result.stderr)
        printed[name] = result.stdout
    assert float(re.search(r"Mean score +(\S+)", printed["evaluate"])[1]) >= 0.8
    with av.open("heist.gif") as video:
        assert len(list(video.decode())) > 15

    cell_function, script = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert cell_function in (ROOT / "examples/heist.py").read_text()
    exec(script, variables := {})
    assert goexplore.inspect(variables["folder"])["success"] >= 0.9
