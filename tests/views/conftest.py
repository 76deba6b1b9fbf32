"""Real jobs, and real Chromium to open their reports in."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import goexplore
from tests.views.marked_field import MARKUP

OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture(scope="session")
def field():
    return Path(__file__).with_name("marked_field.py")


@pytest.fixture(scope="session")
def walk(field, tmp_path_factory):
    """A healthy run, with markup in its name and its features. Tests only read it."""
    settings = {"seed": 3, "rollout_steps": 10, "batch_size": 4, "env.size": 7}
    out = tmp_path_factory.mktemp("runs") / MARKUP.replace("/", "")
    return goexplore.run(
        f"{field}:Field", cells=f"{field}:cell", out=out, until="score=1", workers=0, settings=settings
    )


@pytest.fixture(scope="session")
def phase_2(walk, tmp_path_factory):
    settings = {"warm_up": 0, "num_envs": 8, "eval_frames": 300, "eval_episodes": 2, "gamma": 0.98}
    settings |= {"window": 2, "move_after": 8, "move_threshold": 0.01}
    out = tmp_path_factory.mktemp("runs") / "policy"
    return goexplore.robustify(walk, out=out, frames=1000, workers=0, trust=True, settings=settings)


@pytest.fixture(scope="package")
def tab():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need `chromium` on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE.split()).new_page()


@pytest.fixture
def strict_tab(tab, tmp_path):
    """For `tmp_path`/report.html, which must raise no error, and ask for nothing outside itself."""
    faults = []

    def note_request(request):
        if not request.url.startswith(("data:", (tmp_path / "report.html").as_uri())):
            faults.append(request.url)

    listeners = {"pageerror": lambda error: faults.append(error), "console": lambda line: faults.append(line.text)}
    listeners["request"] = note_request
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


@pytest.fixture
def opened(strict_tab, tmp_path):
    """Writes a report and opens it."""

    def open_report(*directories, **options):
        strict_tab.goto(goexplore.report(*directories, out=tmp_path / "report.html", **options).as_uri())
        return strict_tab

    return open_report
