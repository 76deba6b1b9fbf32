"""Signs that a job is going badly, each with what to change, and the place where Phase 2 most often fails."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import select

from archive import schema
from archive.reader import Reader
from archive.trajectories import Action
from goexplore.cells.catalogue import OBSERVING
from goexplore.envs.observations import Part, automatic_bins
from goexplore.envs.traits import traits_of
from goexplore.errors import GoExploreError
from goexplore.playback import play_all
from goexplore.units import format_count
from goexplore.views.report.curves import StageHistory
from goexplore.views.report.film import encode_picture
from goexplore.views.report.subject import Subject
from goexplore.views.tables import counted

_COARSE_CELLS = 500  # Cells are too coarse if there are at most so many,
_COARSE_RETURNS = 30  # and each has been returned to so often on average.
_FINE_CELLS = 1000  # They are too fine if there are at least so many,
_FINE_SHARE = 0.2  # and this share of recent steps found a new one.
_BARREN_ROLLOUTS = 200  # A search is stuck after so many rollouts without a new cell, if they are half of the run.
_STALLED_EPISODES = 1000  # A stage has stalled after the steps of so many episodes without a gain,
_STALLED_SHARE = 0.25  # if they are this share of the training.
_MOST_STAGES_NAMED = 8
_RANGES = {"bins": (2, 10_000), "cell_fraction": (0, 1), "width": (1, 160), "height": (1, 210), "levels": (2, 256)}
_COUNT_CELLS = "SELECT count(*), max(found_at), count(*) FILTER (WHERE 2 * found_at >= {frames}) FROM cells"


class Caution(NamedTuple):
    title: str
    evidence: str
    remedy: str  # `Backticks` mark code. It never holds a user's text.
    command: str


def of_search(subject: Subject) -> Iterator[Caution]:
    job = subject.reader.job
    frames = job.counters["frames"]
    rollouts = job.counters["rollouts"]
    [(cells, last_found_at, found_lately)] = subject.reader.query(_COUNT_CELLS.format(frames=int(frames)))[1]
    parts = [Part(**part) for part in job.counters["parts"]] if job.settings["cells"] in OBSERVING else []
    knobs = _knobs_of_cells(subject.reader, parts)
    is_exact = parts and not knobs  # Every observation is a cell of its own.
    if cells <= _COARSE_CELLS and rollouts >= _COARSE_RETURNS * cells and not is_exact:
        yield Caution(
            "The cells may be too coarse",
            f"{rollouts:,} rollouts have found only {counted(cells, 'cell')}. Unless the "
            "environment has no more states, different places are sharing a cell, and progress within it is lost.",
            *_to_change_cells(subject, knobs, 2, "one more feature, such as an item held, or finer positions"),
        )
    recent_steps = frames / 2 / traits_of(job.env).frames_a_step
    if frames and cells >= _FINE_CELLS and found_lately >= _FINE_SHARE * recent_steps:
        yield Caution(
            "The cells may be too fine",
            f"In the later half of the run, {min(found_lately / recent_steps, 1):.0%} of steps found a new cell. "
            "That can be so at first. If it lasts, the search spreads over more cells than it can return to, "
            "and does not go deeper.",
            *_to_change_cells(subject, knobs, 0.5, "coarser features, and none that follows a clock or an enemy"),
        )
    barren_frames = frames - last_found_at
    if barren_frames > frames / 2 and rollouts * barren_frames / frames >= _BARREN_ROLLOUTS:
        longer = 2 * job.settings["rollout_steps"]
        yield Caution(
            "No new cell for a long time",
            f"The last was found at frame {last_found_at:,}, and {format_count(barren_frames)} frames have passed "
            f"since: {barren_frames / frames:.0%} of the run. Either all has been found, or the search is stuck.",
            "Finer cells can help, if the way on needs something that these cannot tell apart. "
            f"To look further from each cell, go on from this archive with `--set rollout_steps={longer}`:",
            subject.command_to_go_on({"rollout_steps": longer}),
        )


def _knobs_of_cells(reader: Reader, parts: Sequence[Part]) -> dict[str, float]:
    """The settings that decide how fine the cells are, with their values."""
    settings = reader.job.settings
    is_downscaled = reader.job.counters["resolution"]
    knobs = {}
    if any(part.is_binned(settings["bins"]) for part in parts):
        knobs["bins"] = settings["bins"] or automatic_bins(parts)
    if is_downscaled and settings["retune"]:
        knobs["cell_fraction"] = settings["cell_fraction"]
    elif is_downscaled or any(part.kind == "image" for part in parts):
        knobs |= {name: settings[name] for name in ("width", "height", "levels")}
    return knobs


def _to_change_cells(subject: Subject, knobs: dict[str, float], factor: float, advice: str) -> tuple[str, str]:
    """A remedy and its command. The advice is for a cell function, which is needed if no setting can go further."""
    changes = {}
    for name, value in knobs.items():
        least, most = _RANGES[name]
        wanted = min(max(type(value)(factor * value), least), most)
        if wanted != value:
            changes[name] = wanted
    if changes:
        flags = " ".join(f"--set {name}={value:g}" for name, value in changes.items())
        return f"Go on from this archive with `{flags}`:", subject.command_to_go_on(changes)
    return f"Give `--cells FILE.py:NAME` a function with {advice}:", subject.command_to_go_on({"cells": "FILE.py:NAME"})


def of_curriculum(subject: Subject, stages: Sequence[StageHistory]) -> Iterator[Caution]:
    job = subject.reader.job
    settings = job.settings
    stalled = []
    for saves in stages:
        # An episode from a start point lasts a window or more.
        least_frames = _STALLED_EPISODES * settings["window"] * traits_of(job.env).frames_a_step
        wait = _frames_without_gain(saves, settings["move_threshold"])
        if wait >= max(least_frames, _STALLED_SHARE * job.counters["frames"]):
            stalled.append((saves[0].stage, min(save.start for save in saves), wait))
    if not stalled:
        return
    (number, start, wait), *others = stalled
    evidence = (
        f"Stage {number} has got no further back than step {start:,} for {format_count(wait)} frames, "
        "as too few of its episodes succeed."
    )
    if others:
        named = ", ".join(str(other) for other, *_ in others[:_MOST_STAGES_NAMED])
        evidence += f" Also stalled: {named}{' and more' * (len(others) > _MOST_STAGES_NAMED)}."
    yield Caution(
        "The curriculum has stalled",
        evidence,
        f"Train again with `--set spare_steps={3 * settings['spare_steps'] or 40}` if episodes run out of time, or "
        f"with `--set imitation_weight={3 * settings['imitation_weight'] or 0.1:g}` if they stray from the "
        "demonstration. To see which, watch some:",
        subject.command("replay", "--stage", number, "-o", "stall.mp4"),
    )


def _frames_without_gain(saves: StageHistory, threshold: float) -> int:
    """Since its start point was furthest back for the first time, or was home with enough successes."""
    since = min(saves, key=lambda save: save.start).frames
    for save in saves:
        if save.success_rate is None or (save.start == save.first and save.success_rate >= threshold):
            since = max(since, save.frames)
    return int(saves[-1].frames - since)


def hardest_place(subject: Subject, stages: Sequence[StageHistory]) -> dict[str, Any] | None:
    """The step at which most training episodes have failed, with its stage and a picture."""
    reader = subject.reader
    worst = reader.query("SELECT demonstration, step FROM failures ORDER BY episodes DESC, 1, 2 LIMIT 1")[1]
    if not (worst and stages):
        return None
    [(number, step)] = worst
    stage = max(save.stage for save, *_ in stages if save.demonstration == number and save.first <= step)
    demonstration = reader.connection.execute(select(schema.demonstrations).filter_by(id=number)).one()
    try:
        simulator = subject.make_simulator()
        simulator.reset(demonstration.seed)
        play_all(simulator, _actions_to(reader, demonstration, max(step, simulator.env_spec.traits.screen_lags)))
        picture = encode_picture(simulator.rgb)
    except GoExploreError:  # The policy's card says why.
        picture = None
    return {"step": step, "stage": stage, "picture": picture}


def _actions_to(reader: Reader, demonstration: Any, step: int) -> list[Action]:
    """That step of the shortened demonstration. Each shortcut begins at a state of the original."""
    shortcuts = select(schema.shortcuts).filter_by(demonstration_id=demonstration.id).order_by("first")
    for shortcut in reader.connection.execute(shortcuts):
        if step <= shortcut.first:
            break
        if step <= shortcut.first + len(shortcut.actions):
            return [*demonstration.actions[: shortcut.first], *shortcut.actions[: step - shortcut.first]]
        step += shortcut.last - shortcut.first - len(shortcut.actions)
    return list(demonstration.actions[:step])
