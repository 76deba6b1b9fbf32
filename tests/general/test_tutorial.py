import re
import shlex
import shutil
from pathlib import Path

import av
import pytest

import goexplore

pytestmark = pytest.mark.usefixtures("workers_in_process")

ROOT = Path(__file__).parents[2]


def test_the_tutorial_works_as_written(command, tmp_path, monkeypatch):
    page = (ROOT / "docs/guide/tutorial.md").read_text()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "").splitlines():
        result = command(*shlex.split(line)[1:], *["--workers", 1] * line.startswith(("goexplore ro", "goexplore ev")))
        assert result.exit_code == 0, (line, result.stderr)
    assert "sticky actions 0.25" in result.stdout
    assert float(re.search(r"Mean score +(\S+)", result.stdout)[1]) >= 0.7
    with av.open("vault.gif") as video:
        assert len(list(video.decode())) == goexplore.inspect("runs/vault")["best_length"] + 1 > 2 * 23

    cell_function, script = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert cell_function in (ROOT / "examples/vault.py").read_text()
    exec(script, variables := {})
    assert set(variables["cells"]["has_key"]) == {0, 1}
